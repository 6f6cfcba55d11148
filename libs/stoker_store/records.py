"""Software configs and deployments, which types write and the API serves."""

from stoker_hot.values import JsonMap
from stoker_store.codec import name_text, text
from stoker_store.database import Connection
from stoker_store.vault import Vault


async def put_record(
    connection: Connection,
    vault: Vault,
    project: str,
    kind: str,
    id: str,
    body: JsonMap,
    key: str = "",
    root_id: str | None = None,
) -> None:
    await connection.execute(
        """
        INSERT INTO records (project, kind, id, key, root_id, body) VALUES ($1, $2, $3, $4, $5, $6)
        ON CONFLICT (project, kind, id)
        DO UPDATE SET key = excluded.key, body = excluded.body, updated_at = epoch()
        """,
        project,
        kind,
        name_text(id),
        text(key),
        root_id,
        vault.seal(body),
    )


async def get_record(
    connection: Connection, vault: Vault, project: str, kind: str, id: str
) -> JsonMap | None:
    body = await connection.fetchval(
        "SELECT body FROM records WHERE project = $1 AND kind = $2 AND id = $3", project, kind, name_text(id)
    )
    return None if body is None else vault.open(body)


async def delete_record(connection: Connection, project: str, kind: str, id: str) -> bool:
    status = await connection.execute(
        "DELETE FROM records WHERE project = $1 AND kind = $2 AND id = $3", project, kind, name_text(id)
    )
    return status != "DELETE 0"


async def records_by_key(
    connection: Connection, vault: Vault, project: str, kind: str, key: str
) -> list[JsonMap]:
    """Oldest first."""
    rows = await connection.fetch(
        """
        WITH keyed AS MATERIALIZED (
            SELECT * FROM records WHERE hashtext(key) = hashtext($3) AND key <> '' AND key = $3
        )
        SELECT body FROM keyed WHERE project = $1 AND kind = $2 ORDER BY created_at, id
        """,
        project,
        kind,
        text(key),
    )
    return [vault.open(row[0]) for row in rows]
