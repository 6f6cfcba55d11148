"""Opens a service's pool, and checks that this release can run on the database."""

import asyncio

import asyncpg

from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import wait_for
from stoker_store.core.database import (
    CONNECT_SECONDS,
    LOOKUP_SETTINGS,
    SESSION_SETTINGS,
    UNAVAILABLE,
    Database,
)
from stoker_store.core.outages import RETRY_SECONDS, log_outage
from stoker_store.core.schema import check_schema
from stoker_store.core.vault import Vault
from stoker_store.core.write_format import read_write_format


async def open_database(
    url: str, vault: Vault, *, name: str, size: int = 4, timeout: float = 30, lookups_only: bool = False
) -> Database:
    """Open a pool, and tell the vault the write format. `timeout` bounds each statement.

    Raises `SchemaError` if this release cannot run on the database.
    """
    session = {"application_name": f"stoker-{name}", **SESSION_SETTINGS}
    pool = await asyncpg.create_pool(
        url,
        min_size=1,
        max_size=size,
        timeout=CONNECT_SECONDS,
        command_timeout=timeout,
        max_queries=2**62,
        max_cached_statement_lifetime=0,
        reset=_skip_reset,
        server_settings=session | LOOKUP_SETTINGS if lookups_only else session,
    )
    database = Database(pool, vault)
    try:
        async with database.connection() as connection:
            await check_schema(connection)
            vault.observe_format(await read_write_format(connection))
    except BaseException:
        await database.close()
        raise
    return database


async def connect(settings: Settings, name: str, size: int, stop: asyncio.Event) -> Database | None:
    """Open the pool of a planner, executor or reaper once the database is up. None if `stop` came first."""
    settings.require("database_url", "encryption_keys")
    vault, logged = Vault(settings.encryption_keys), False
    while True:
        try:
            timeout = settings.database_timeout_seconds
            return await open_database(
                settings.database_url, vault, name=name, size=size, timeout=timeout, lookups_only=True
            )
        except UNAVAILABLE as error:
            if not logged:
                log_outage("start", error)
            logged = True
        if await wait_for(stop, RETRY_SECONDS):
            return None


async def _skip_reset(connection: object) -> None:
    """Do nothing. No code leaves state in a pooled session, so a reset would be a wasted round trip."""
