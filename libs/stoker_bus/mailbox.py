"""The side of a consumer that a service sees, the same for both transports."""

import asyncio
from contextlib import suppress

from stoker_bus.messages import Message


class Mailbox:
    """Holds what a transport has delivered until the service polls."""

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
        self._handed_over()
        return messages

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._available.set()

    def deliver(self, message: Message) -> None:
        self._messages.append(message)
        self._available.set()

    def _handed_over(self) -> None:
        """All that was delivered has now been polled."""
