"""The journal on PostgreSQL. Whatever piles up during one commit goes into the next."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Generic, TypeVar

from stoker_bus.bus import Bus
from stoker_bus.tasks import ended_messages
from stoker_executor.heartbeat import Heartbeat
from stoker_executor.journal import Fenced
from stoker_resources.contract import Checkpoint
from stoker_store import attempts
from stoker_store.database import Database, Line
from stoker_store.outages import persist
from stoker_store.work import Attempt, Ending, Kept, Key

log = logging.getLogger(__name__)
T = TypeVar("T")

_BATCH_ROWS = 2000
_LONGEST_REMINDER_SECONDS = 30
"""Work that is due sooner is also timed here, more exactly than the reaper does it."""


class _Queue(Generic[T]):
    """Writes of one kind. `write` returns the keys that passed the fence."""

    def __init__(self, write: Callable[[list[T]], Awaitable[Collection[Key]]]) -> None:
        self.entries: list[tuple[Key, T, asyncio.Future[bool]]] = []
        self._write = write

    async def flush(self) -> None:
        batch = self.entries[:_BATCH_ROWS]
        await self._store(batch)
        del self.entries[: len(batch)]  # Only now, so that a flush which is cancelled loses nothing.

    async def _store(self, batch: list[tuple[Key, T, asyncio.Future[bool]]]) -> None:
        try:
            stored = await persist("store results", lambda: self._write([item for _, item, _ in batch]))
        except Exception as error:
            if len(batch) > 1:  # One bad row must not sink the others.
                await self._store(batch[: len(batch) // 2])
                await self._store(batch[len(batch) // 2 :])
                return
            log.error("a write was refused: %s", type(error).__name__, extra={"root_id": batch[0][0][0]})
            stored = ()
        for key, _, answer in batch:
            if not answer.done():
                answer.set_result(key in stored)


class Writer:
    def __init__(
        self,
        database: Database,
        line: Line,
        bus: Bus,
        heartbeat: Heartbeat,
        remind: Callable[[Attempt, float], None],
    ) -> None:
        self._database, self._vault, self._bus = database, database.vault, bus
        self._heartbeat, self._lease = heartbeat, heartbeat.lease
        self._line, self._remind = line, remind
        self._ends, self._saves = _Queue(self._write_ends), _Queue(self._write_saves)
        self._parks, self._strays = _Queue(self._write_parks), _Queue(self._write_strays)
        self._accusations = _Queue(self._write_accusations)
        self._pending = asyncio.Event()

    async def serve(self) -> None:
        while True:
            await self._pending.wait()
            self._pending.clear()
            await self.flush()

    async def flush(self) -> None:
        every: tuple[_Queue[Any], ...] = (
            self._ends,
            self._saves,
            self._parks,
            self._strays,
            self._accusations,
        )
        while queues := [queue for queue in every if queue.entries]:
            for queue in queues:
                await queue.flush()

    def check(self) -> None:
        if self._heartbeat.lost:
            raise Fenced

    async def save(self, attempt: Attempt, checkpoint: Checkpoint) -> None:
        if not await self._queue(self._saves, attempt.key, (attempt, checkpoint)):
            raise Fenced

    async def park(self, attempt: Attempt, checkpoint: Checkpoint) -> None:
        if not await self._queue(self._parks, attempt.key, (attempt, checkpoint)):
            raise Fenced

    async def end(self, ending: Ending) -> None:
        if not await self._queue(self._ends, ending.attempt.key, ending):
            raise Fenced

    def stray(self, attempt: Attempt) -> None:
        self._queue(self._strays, attempt.key, attempt)

    async def accuse(self, suspect: Key | None) -> None:
        await self._queue(self._accusations, suspect or ("", 0), suspect)

    async def kept(self, attempt: Attempt) -> Kept:
        async def read() -> Kept:
            async with self._database.connection() as connection:
                return await attempts.kept(connection, self._vault, attempt)

        return await persist("read a create's outcome", read)

    def _queue(self, queue: _Queue[T], key: Key, item: T) -> asyncio.Future[bool]:
        answer: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        queue.entries.append((key, item, answer))
        self._pending.set()
        return answer

    async def _write_ends(self, endings: list[Ending]) -> Collection[Key]:
        async with self._line.connection() as connection:
            stored = await attempts.end(connection, self._vault, self._lease, endings)
            self._bus.publish(*ended_messages(e.attempt.key for e in endings if not e.attempt.task.detached))
        for ending in endings:
            if ending.next is not None:
                self._soon(ending.attempt, ending.delay)
        return stored

    async def _write_saves(self, saves: list[tuple[Attempt, Checkpoint]]) -> Collection[Key]:
        async with self._line.connection() as connection:
            return await attempts.save(connection, self._vault, self._lease, saves)

    async def _write_parks(self, parks: list[tuple[Attempt, Checkpoint]]) -> Collection[Key]:
        async with self._line.connection() as connection:
            due = await attempts.park(connection, self._vault, self._lease, parks)
        for attempt, _ in parks:
            if attempt.key in due:
                self._soon(attempt, due[attempt.key])
        return due

    async def _write_strays(self, strays: list[Attempt]) -> Collection[Key]:
        async with self._line.connection() as connection:
            await attempts.add_strays(connection, self._vault, strays)
        return ()

    async def _write_accusations(self, suspects: list[Key | None]) -> Collection[Key]:
        async with self._line.connection() as connection:
            await attempts.accuse(connection, self._lease, suspects[-1])
        return ()

    def _soon(self, attempt: Attempt, seconds: float) -> None:
        if seconds <= _LONGEST_REMINDER_SECONDS:
            self._remind(attempt, max(seconds, 0))
