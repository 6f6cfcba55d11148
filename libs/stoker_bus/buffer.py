"""The part of a consumer that both transports share: buffering, polling and pausing."""

import asyncio
from contextlib import suppress

from stoker_bus.messages import Message


class MessageBuffer:
    """Holds the messages that a transport has delivered until the service polls."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self._paused = False
        self._available = asyncio.Event()

    async def poll(self, timeout: float | None = None) -> list[Message]:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._paused or not self._messages:
                    self._available.clear()
                    await self._available.wait()
        if self._paused:
            return []
        messages, self._messages = self._messages, []
        self._on_polled()
        return messages

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._available.set()

    def deliver(self, message: Message) -> None:
        self._messages.append(message)
        self._available.set()

    def _on_polled(self) -> None:
        """Tell a subclass that `poll` has taken every delivered message."""
