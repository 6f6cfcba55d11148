"""Runs the statements that may have to wait for a locked row, so that no other work waits with them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import asyncpg

from stoker_store.core.database import Connection, Database

T = TypeVar("T")

ROOT_IS_UNLOCKED = "AND EXISTS (SELECT FROM roots WHERE id = g.id FOR NO KEY UPDATE SKIP LOCKED)"
"""A condition that leaves the roots with a locked row out of a batch `g`."""

_CONNECTIONS = 2
_TURN_MILLISECONDS = 100


class LockWaiter:
    """Lets any number of transactions wait for row locks, in short turns on a few connections."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turns = asyncio.Semaphore(_CONNECTIONS)

    async def run(self, statements: Callable[[Connection], Awaitable[T]]) -> T:
        """Run the statements in one transaction, and start again whenever a lock is not granted in time."""
        while True:
            async with self._turns, self._database.transaction() as connection:
                await connection.execute(f"SET LOCAL lock_timeout = {_TURN_MILLISECONDS}")
                with suppress(asyncpg.LockNotAvailableError):  # The commit then rolls the transaction back.
                    return await statements(connection)
