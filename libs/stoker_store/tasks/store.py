"""Everything that an executor's loops ask of the database, with the connection that each call needs."""

from collections.abc import Collection, Sequence

from asyncpg import Record

from stoker_resources.contract import Checkpoint
from stoker_store.core import leases
from stoker_store.core.database import Database, PinnedConnection
from stoker_store.tasks import attempts, orphans, resync
from stoker_store.tasks.model import Attempt, AttemptEnd, AttemptKey, KeptObjects, TaskHint


class ExecutorStore:
    """The executor's calls to PostgreSQL. The functions that they run describe them.

    Claims keep one connection and writes keep another, so make one call of each kind at a time. The
    simulator has a model with the same methods, and a contract suite holds the two equal.
    """

    def __init__(self, database: Database) -> None:
        self.vault = database.vault
        self._database = database
        self._claims, self._writes = PinnedConnection(database), PinnedConnection(database)

    # Claims

    async def claim(self, lease: int, keys: Sequence[AttemptKey]) -> list[Record]:
        async with self._claims.connection() as connection:
            return await attempts.claim(connection, lease, keys)

    async def release(self, lease: int, keeping: Collection[AttemptKey]) -> list[TaskHint]:
        async with self._database.connection() as connection:
            return await attempts.release(connection, lease, keeping)

    async def end_lease(self, lease: int) -> list[TaskHint]:
        """End the lease, queue its attempts again, and return them."""
        async with self._database.transaction() as connection:
            await leases.end_lease(connection, lease)
            await leases.notify_executors(connection)
            return await attempts.release(connection, lease)

    # Writes

    async def save(self, lease: int, saves: Sequence[tuple[Attempt, Checkpoint]]) -> set[AttemptKey]:
        async with self._writes.connection() as connection:
            return await attempts.save(connection, self.vault, lease, saves)

    async def park(self, lease: int, parks: Sequence[tuple[Attempt, Checkpoint]]) -> dict[AttemptKey, float]:
        async with self._writes.connection() as connection:
            return await attempts.park(connection, self.vault, lease, parks)

    async def end(self, lease: int | None, endings: Sequence[AttemptEnd]) -> set[AttemptKey]:
        async with self._writes.connection() as connection:
            return await attempts.end(connection, self.vault, lease, endings)

    async def queue_sweeps(self, creates: Sequence[Attempt]) -> None:
        async with self._writes.connection() as connection:
            await orphans.queue_sweeps(connection, self.vault, creates)

    async def set_suspect(self, lease: int, suspect: AttemptKey | None) -> None:
        async with self._writes.connection() as connection:
            await attempts.set_suspect(connection, lease, suspect)

    # Reads

    async def kept_objects(self, sweep: Attempt) -> KeptObjects:
        async with self._database.connection() as connection:
            return await orphans.kept_objects(connection, self.vault, sweep)

    async def count_peers(self, pools: Sequence[str]) -> int:
        async with self._database.connection() as connection:
            return await leases.count_peers(connection, pools)

    async def cancelled(self, lease: int, pools: Sequence[str]) -> tuple[set[AttemptKey], list[TaskHint]]:
        async with self._database.connection() as connection:
            return await resync.cancelled(connection, lease, pools)

    async def deadlines(self, keys: Sequence[AttemptKey]) -> dict[AttemptKey, float]:
        async with self._database.connection() as connection:
            return await resync.deadlines(connection, keys)

    async def overdue(
        self, pools: Sequence[str], patience: float, saturated: tuple[list[str], list[str]], limit: int
    ) -> list[TaskHint]:
        async with self._database.connection() as connection:
            return await resync.overdue(connection, pools, patience, saturated, limit)
