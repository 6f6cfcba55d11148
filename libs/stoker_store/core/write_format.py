"""The storage format that the whole cluster writes.

An old planner that ignored a new field would erase it. So a new release goes on writing the old format
until no service that cannot read the new one is left. Each lease states the newest format of its service.
"""

import asyncio
import logging
from collections.abc import Iterable

from stoker_hot.schema import TypeSchema
from stoker_store.core.database import Connection, Database
from stoker_store.core.outages import retry_while_unavailable
from stoker_store.formats.versions import CURRENT_FORMAT

log = logging.getLogger(__name__)

_FIRST_FORMAT_WITH_SCHEMA_VERSIONS = 2
_WAKE_EVERY_TREE = """
    UPDATE roots SET wake_at = least(wake_at, epoch() + position * 0.05)
    FROM (SELECT id, row_number() OVER () AS position FROM roots WHERE deleted_at IS NULL) AS queue
    WHERE roots.id = queue.id
"""
"""Makes planners load each tree, 20 in a second, and so derive the marks that format 1 could not store."""


async def read_write_format(connection: Connection) -> int:
    return int(await connection.fetchval("SELECT write_format FROM storage"))


async def raise_write_format(connection: Connection, quiet_seconds: float) -> int:
    """Raise the write format as far as every service allows, and return it. Call this in a transaction.

    A service that was seen in the last `quiet_seconds` still counts, because it may only be restarting.
    The lock makes a service that is opening its lease either count here, or see the new format.
    """
    current: int = await connection.fetchval("SELECT write_format FROM storage FOR UPDATE")
    readable: int = await connection.fetchval(
        "SELECT least(min(max_format), $1) FROM leases WHERE ended_at IS NULL OR renewed_at > epoch() - $2",
        CURRENT_FORMAT,
        quiet_seconds,
    )
    if readable > current:
        await connection.execute("UPDATE storage SET write_format = $1", readable)
        # Release a14ca22 knows nothing of write formats, but refuses to start if this row exists.
        await connection.execute("INSERT INTO migrations (number) VALUES (2) ON CONFLICT DO NOTHING")
        if current == 1:
            await connection.execute(_WAKE_EVERY_TREE)
    return max(current, readable)


async def wait_until_types_can_be_stored(database: Database, schemas: Iterable[TypeSchema]) -> None:
    """Wait while the cluster writes format 1, if an installed type has a schema version that it lacks."""
    vault = database.vault
    if vault.write_format >= _FIRST_FORMAT_WITH_SCHEMA_VERSIONS:
        return
    if not (names := sorted(schema.name for schema in schemas if schema.version > 1)):
        return
    log.warning(
        "waiting for storage format 2, which these types need: %s. It starts once every service is upgraded",
        ", ".join(names),
    )

    async def read() -> int:
        async with database.connection() as connection:
            return await read_write_format(connection)

    while vault.write_format < _FIRST_FORMAT_WITH_SCHEMA_VERSIONS:
        await asyncio.sleep(0.5)
        vault.observe_format(await retry_while_unavailable("read the storage format", read))
