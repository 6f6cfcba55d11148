"""Wakes event streams when their tree has new events."""

import asyncio
from contextlib import suppress
from typing import Final

from stoker_store.api.events import last_sequences
from stoker_store.core.database import UNAVAILABLE, Database

_POLL_SECONDS: Final = 0.05


class EventWatcher:
    """Polls the database for all waiting streams with one query.

    Each stream then reads its own events, so nothing is buffered for a slow client.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Event, tuple[str, int]] = {}
        """For each waiting stream: its root's id, and the last sequence number that it has seen."""
        self._has_waiters = asyncio.Event()
        self.closed = False

    async def wait_for_event(self, root_id: str, *, after: int, timeout: float) -> bool:
        """Wait for an event after the sequence number `after`. Return False on a timeout."""
        woken = asyncio.Event()
        self._waiting[woken] = (root_id, after)
        self._has_waiters.set()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), 0 if self.closed else timeout)
            return woken.is_set()
        finally:
            del self._waiting[woken]

    async def run(self) -> None:
        """Poll while any stream is waiting, until the task is cancelled."""
        while await self._has_waiters.wait():
            await asyncio.sleep(_POLL_SECONDS)
            if not self._waiting:
                self._has_waiters.clear()
                continue
            with suppress(*UNAVAILABLE):
                async with self._database.connection() as connection:
                    last = await last_sequences(connection, {root for root, _ in self._waiting.values()})
                for woken, (root_id, sequence) in self._waiting.items():
                    if last.get(root_id, 0) > sequence:
                        woken.set()

    def close(self) -> None:
        """Wake all streams, so that they end before the server stops."""
        self.closed = True
        for woken in self._waiting:
            woken.set()
