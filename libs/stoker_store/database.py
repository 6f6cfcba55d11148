"""Connections to PostgreSQL, and what counts as its being away."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Final, TypeAlias

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from stoker_store.vault import Vault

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

_SESSION: Final = {
    "jit": "off",
    # A frozen or cut-off process must not keep its row locks.
    "idle_in_transaction_session_timeout": "10s",
}
_BY_KEY: Final = {
    # Queue tables swing between empty and huge faster than their statistics follow, and a plan that was
    # cached for an empty table reads all of a full one. The services' statements all go by key.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "enable_material": "off",
    "max_parallel_workers_per_gather": "0",
}


def keyed(table: str, *key: str) -> str:
    """Joins a table to a batch `g` by its primary key, in a way that leaves one plan: a look-up for each row.

    With a plain `=` the planner may instead scan the index of a table that it believes empty, and compare
    each row with the whole batch. Under `_BY_KEY`, `ANY` takes that choice away.
    """
    first, *rest = key
    return " AND ".join([f"{table}.{first} = ANY(ARRAY[g.{first}])", *(f"{table}.{c} = g.{c}" for c in rest)])


class Database:
    """A pool of connections, with the keys to what they read."""

    def __init__(self, pool: Pool, vault: Vault) -> None:
        self.pool = pool
        self.vault = vault

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Each statement commits by itself."""
        async with self.pool.acquire(timeout=2 * CONNECT_SECONDS) as connection:
            try:
                yield connection
            except (TimeoutError, asyncio.CancelledError):
                # Releasing would wait for the server to confirm the cancel, over the same stalled link.
                _drop(connection)
                raise

    @asynccontextmanager
    async def transaction(self, *, snapshot: bool = False) -> AsyncIterator[Connection]:
        """With `snapshot`, it is read-only and all its statements see one moment."""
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
                    _drop(connection)
                raise
            await connection.execute("COMMIT")

    async def close(self) -> None:
        self.pool.terminate()


class Line(Database):
    """One of a pool's connections, kept by a loop that uses it one call at a time.

    Each trip to the pool costs several turns of the event loop, which a chain pays at every link.
    """

    def __init__(self, database: Database) -> None:
        super().__init__(database.pool, database.vault)
        self._kept: Connection | None = None

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        connection = self._kept or await self.pool.acquire(timeout=2 * CONNECT_SECONDS)
        self._kept = None
        try:
            yield connection
        except BaseException:
            _drop(connection)
            raise
        self._kept = connection


async def open_connection(url: str, name: str, timeout: float) -> Connection:
    """One that no pool shares. `timeout` bounds the connecting, and each statement."""
    session = {"application_name": f"stoker-{name}", **_SESSION}
    return await asyncpg.connect(url, timeout=timeout, command_timeout=timeout, server_settings=session)


async def open_database(
    url: str, vault: Vault, *, name: str, size: int = 4, timeout: float = 30, by_key: bool = False
) -> Database:
    """Raises `SchemaError` unless the schema is this version's. `timeout` bounds each statement."""
    from stoker_store.migrate import check_schema

    pool = await asyncpg.create_pool(
        url,
        min_size=1,
        max_size=size,
        timeout=CONNECT_SECONDS,
        command_timeout=timeout,
        max_queries=2**62,
        max_cached_statement_lifetime=0,
        reset=_keep_session,
        server_settings={"application_name": f"stoker-{name}", **_SESSION, **(_BY_KEY if by_key else {})},
    )
    database = Database(pool, vault)
    try:
        async with database.connection() as connection:
            await check_schema(connection)
    except BaseException:
        await database.close()
        raise
    return database


async def _keep_session(connection: object) -> None:
    """Nothing leaves state in a pooled session, so the usual reset would be a wasted round trip."""


def _drop(connection: Connection) -> None:
    try:
        connection.terminate()
    except asyncpg.InterfaceError:  # The pool has already taken a closed connection back.
        return
