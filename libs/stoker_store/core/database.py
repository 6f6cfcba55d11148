"""Connections to PostgreSQL, and the errors that mean it is unavailable."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Final, TypeAlias

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from stoker_store.core.vault import Vault

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record] | PoolConnectionProxy[asyncpg.Record]
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
else:
    Connection, Pool = asyncpg.Connection, asyncpg.Pool

UNAVAILABLE: Final = (
    OSError,  # Timeouts too.
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.TransactionRollbackError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.LockNotAvailableError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)
"""Errors after which the same request may succeed. A commit that raised one may have happened."""

CONNECT_SECONDS: Final = 5.0

SESSION_SETTINGS: Final = {
    "jit": "off",
    # A frozen or cut-off process must not keep its row locks.
    "idle_in_transaction_session_timeout": "10s",
}
LOOKUP_SETTINGS: Final = {
    # Queue tables swing between empty and huge faster than their statistics follow, and a plan that was
    # cached for an empty table reads all of a full one. So these settings allow only index look-ups.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "max_parallel_workers_per_gather": "0",
}


class Database:
    """A pool of connections, and the vault that encrypts and decrypts their blobs."""

    def __init__(self, pool: Pool, vault: Vault) -> None:
        self.pool = pool
        self.vault = vault

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Lend a connection on which each statement commits by itself."""
        async with self.pool.acquire(timeout=2 * CONNECT_SECONDS) as connection:
            try:
                yield connection
            except (TimeoutError, asyncio.CancelledError):
                # Releasing would wait for the server to confirm the cancel, over the same stalled link.
                _terminate(connection)
                raise

    @asynccontextmanager
    async def transaction(self, *, snapshot: bool = False) -> AsyncIterator[Connection]:
        """Lend a connection in a transaction. With `snapshot`, it is read-only and sees one moment."""
        async with self.connection() as connection:
            await connection.execute(
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if snapshot else "BEGIN"
            )
            try:
                yield connection
            except BaseException as error:
                if isinstance(error, Exception) and not isinstance(error, UNAVAILABLE):
                    await connection.execute("ROLLBACK")
                else:
                    _terminate(connection)
                raise
            await connection.execute("COMMIT")

    async def close(self) -> None:
        self.pool.terminate()


class PinnedConnection(Database):
    """Keeps one of the pool's connections for a loop that makes one call at a time.

    Each trip to the pool costs several turns of the event loop, which a chain of resources pays at each link.
    """

    def __init__(self, database: Database) -> None:
        super().__init__(database.pool, database.vault)
        self._pinned: Connection | None = None

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        connection = self._pinned or await self.pool.acquire(timeout=2 * CONNECT_SECONDS)
        self._pinned = None
        try:
            yield connection
        except BaseException:
            _terminate(connection)
            raise
        self._pinned = connection


async def open_connection(url: str, name: str, timeout: float) -> Connection:
    """Open a connection outside the pool. `timeout` bounds the connecting, and each statement."""
    session = {"application_name": f"stoker-{name}", **SESSION_SETTINGS}
    return await asyncpg.connect(url, timeout=timeout, command_timeout=timeout, server_settings=session)


def _terminate(connection: Connection) -> None:
    try:
        connection.terminate()
    except asyncpg.InterfaceError:  # The pool has already taken a closed connection back.
        return
