"""Tells event streams when their tree has moved on, with one query for all of them."""

import asyncio
from contextlib import suppress
from typing import Final

from stoker_store.api.events import last_sequences
from stoker_store.core.database import UNAVAILABLE, Database

_EVERY_SECONDS: Final = 0.05


class EventWatcher:
    """Each stream reads its own events from the database, so nothing queues up for a slow one."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[asyncio.Event, tuple[str, int]] = {}
        self._wanted = asyncio.Event()
        self.closed = False

    async def wait_for_event(self, root_id: str, *, after: int, timeout: float) -> bool:
        """Waits for an event after `sequence`. False if none came in time."""
        woken = asyncio.Event()
        self._waiting[woken] = (root_id, after)
        self._wanted.set()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), 0 if self.closed else timeout)
            return woken.is_set()
        finally:
            del self._waiting[woken]

    async def run(self) -> None:
        while await self._wanted.wait():
            await asyncio.sleep(_EVERY_SECONDS)
            if not self._waiting:
                self._wanted.clear()
                continue
            with suppress(*UNAVAILABLE):
                async with self._database.connection() as connection:
                    last = await last_sequences(connection, {root for root, _ in self._waiting.values()})
                for woken, (root_id, sequence) in self._waiting.items():
                    if last.get(root_id, 0) > sequence:
                        woken.set()

    def close(self) -> None:
        self.closed = True
        for woken in self._waiting:
            woken.set()
