"""Software configs and deployments, which types write and the API serves."""

import asyncio
from functools import partial

from stoker_hot.values import JsonMap
from stoker_store.core.columns import indexed_text, text
from stoker_store.core.database import Connection
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import RECORD
from stoker_store.tasks.rows import is_large_value


async def put_record(
    connection: Connection,
    vault: Vault,
    *,
    project: str,
    kind: str,
    id: str,
    body: JsonMap,
    key: str = "",
    root_id: str | None = None,
) -> None:
    """Insert or replace a record. `key` is a deployment's server; `root_id` is None if the API made it."""
    encrypt = partial(vault.encrypt, RECORD, (project, kind, indexed_text(id)), body)
    blob = await asyncio.to_thread(encrypt) if is_large_value(body) else encrypt()
    await connection.execute(
        """
        INSERT INTO records (project, kind, id, key, root_id, body) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (project, kind, id)
        DO UPDATE SET key = excluded.key, body = excluded.body, updated_at = epoch()
        """,
        project,
        kind,
        indexed_text(id),
        text(key),
        root_id,
        blob,
    )


async def get_record(
    connection: Connection, vault: Vault, project: str, kind: str, id: str, *, lock: bool = False
) -> JsonMap | None:
    body = await connection.fetchval(
        "SELECT body FROM records WHERE project = $1 AND kind = $2 AND id = $3"
        + (" FOR UPDATE" if lock else ""),
        project,
        kind,
        indexed_text(id),
    )
    return None if body is None else vault.decrypt(RECORD, (project, kind, indexed_text(id)), body)


async def delete_record(connection: Connection, project: str, kind: str, id: str) -> bool:
    status = await connection.execute(
        "DELETE FROM records WHERE project = $1 AND kind = $2 AND id = $3", project, kind, indexed_text(id)
    )
    return status != "DELETE 0"
