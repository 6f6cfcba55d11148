"""Reads software configs and deployments, with the times that their rows keep."""

from collections.abc import AsyncIterator, Collection
from typing import Final, NamedTuple

from asyncpg import Record

from stoker_hot.values import JsonMap
from stoker_store.api.paging import Where, pages
from stoker_store.core.columns import indexed_text, text
from stoker_store.core.database import Connection, Database
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import RECORD

CONFIG: Final = "config"
DEPLOYMENT: Final = "deployment"
_COLUMNS: Final = "id, project, root_id, created_at, updated_at, kind, body"


class SoftwareRecord(NamedTuple):
    """One software config or deployment."""

    id: str
    project: str
    root_id: str | None
    created_at: float
    updated_at: float | None
    body: JsonMap


def _record(vault: Vault, row: Record) -> SoftwareRecord:
    body = vault.decrypt(RECORD, (row["project"], row["kind"], row["id"]), row["body"])
    return SoftwareRecord(
        row["id"], row["project"], row["root_id"], row["created_at"], row["updated_at"], body
    )


async def find_records(
    connection: Connection, vault: Vault, project: str, kind: str, ids: Collection[str], *, lock: bool = False
) -> list[SoftwareRecord]:
    rows = await connection.fetch(
        f"SELECT {_COLUMNS} FROM records WHERE project = $1 AND kind = $2 AND id = ANY($3::text[])"
        + (" FOR UPDATE" if lock else ""),
        project,
        kind,
        [indexed_text(id) for id in ids],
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
) -> AsyncIterator[list[SoftwareRecord]]:
    """Yield pages of records, newest first, starting after `marker`. An unknown marker yields nothing."""
    where = Where().add("kind = {}", kind)
    if project is not None:
        where.add("project = {}", project)
    if key is not None:
        where.add("hashtext(key) = hashtext({0}) AND key <> '' AND key = {0}", text(key))
    if marker is not None:
        marked = "SELECT created_at, id FROM records WHERE kind = {} AND id = {} LIMIT 1"
        where.add(f"(created_at, id) < ({marked})", kind, indexed_text(marker))
    keys = ["created_at", "id"]
    async for rows in pages(
        database, _COLUMNS, "records", where, keys, descending=True, limit=limit, size=50
    ):
        yield [_record(database.vault, row) for row in rows]
