"""Software configs and deployments, with the times that their rows keep."""

from collections.abc import AsyncIterator, Collection
from typing import Final, NamedTuple

from asyncpg import Record as Row

from stoker_hot.values import JsonMap
from stoker_store.api.paging import Where, pages
from stoker_store.codec import name_text, text
from stoker_store.database import Connection, Database
from stoker_store.vault import Vault

CONFIG: Final = "config"
DEPLOYMENT: Final = "deployment"
_COLUMNS: Final = "id, project, root_id, created_at, updated_at, body"


class Record(NamedTuple):
    id: str
    project: str
    root_id: str | None
    created_at: float
    updated_at: float | None
    body: JsonMap


def _record(vault: Vault, row: Row) -> Record:
    return Record(row[0], row[1], row[2], row[3], row[4], vault.open(row[5]))


async def find_records(
    connection: Connection, vault: Vault, project: str, kind: str, ids: Collection[str], *, lock: bool = False
) -> list[Record]:
    rows = await connection.fetch(
        f"SELECT {_COLUMNS} FROM records WHERE project = $1 AND kind = $2 AND id = ANY($3::text[])"
        + (" FOR UPDATE" if lock else ""),
        project,
        kind,
        [name_text(id) for id in ids],
    )
    return [_record(vault, row) for row in rows]


async def list_records(
    database: Database,
    project: str | None,
    kind: str,
    *,
    key: str | None = None,
    marker: str | None = None,
    limit: int | None = None,
) -> AsyncIterator[list[Record]]:
    """Newest first, from the one after `marker`; a marker that is unknown has none after it."""
    where = Where().add("kind = {}", kind)
    if project is not None:
        where.add("project = {}", project)
    if key is not None:
        where.add("hashtext(key) = hashtext({0}) AND key <> '' AND key = {0}", text(key))
    if marker is not None:
        marked = "SELECT created_at, id FROM records WHERE kind = {} AND id = {} LIMIT 1"
        where.add(f"(created_at, id) < ({marked})", kind, name_text(marker))
    keys = ["created_at", "id"]
    async for rows in pages(
        database, _COLUMNS, "records", where, keys, descending=True, limit=limit, size=50
    ):
        yield [_record(database.vault, row) for row in rows]
