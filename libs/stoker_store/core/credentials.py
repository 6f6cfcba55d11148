"""The cloud credentials with which a tree's resources act, and the record of those that were issued."""

import hashlib
import json
from typing import NamedTuple

from stoker_hot.values import JsonMap
from stoker_store.core.database import Connection
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import CREDENTIALS, RECORD

_ISSUED = "credentials"


class Issued(NamedTuple):
    """Credentials that an identity service has issued for a project's stacks."""

    project: str
    id: str
    credentials: JsonMap


async def load_credentials(connection: Connection, vault: Vault, root_id: str) -> JsonMap | None:
    blob = await connection.fetchval("SELECT credentials FROM roots WHERE id = $1", root_id)
    return None if blob is None else vault.decrypt(CREDENTIALS, (root_id,), blob)


async def store_credentials(connection: Connection, vault: Vault, root_id: str, credentials: JsonMap) -> None:
    blob = vault.encrypt(CREDENTIALS, (root_id,), credentials)
    await connection.execute("UPDATE roots SET credentials = $2 WHERE id = $1", root_id, blob)


async def note_issued(connection: Connection, vault: Vault, project: str, credentials: JsonMap) -> bool:
    """Record that the credentials are about to be stored, and return whether they were on record before."""
    id = hashlib.sha256(json.dumps(credentials, sort_keys=True).encode()).hexdigest()
    return bool(
        await connection.fetchval(
            """
            INSERT INTO records (project, kind, id, body, updated_at) VALUES ($1, $2, $3, $4, epoch())
            ON CONFLICT (project, kind, id) DO UPDATE SET updated_at = epoch() RETURNING xmax <> 0
            """,
            project,
            _ISSUED,
            id,
            vault.encrypt(RECORD, (project, _ISSUED, id), credentials),
        )
    )


async def lock_oldest_issued(connection: Connection, vault: Vault, min_seconds: float) -> Issued | None:
    """Lock and return credentials that nobody has noted or examined for that long, and reset their age."""
    row = await connection.fetchrow(
        """
        UPDATE records SET updated_at = epoch() WHERE ctid = (
            SELECT ctid FROM records WHERE kind = $1 AND updated_at < (SELECT epoch() - $2)
            LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING project, id, body
        """,
        _ISSUED,
        min_seconds,
    )
    if row is None:
        return None
    project, id, blob = row
    return Issued(project, id, vault.decrypt(RECORD, (project, _ISSUED, id), blob))


async def is_in_use(connection: Connection, vault: Vault, issued: Issued) -> bool:
    """Return whether a tree that exists, or still has tasks, holds them. This needs a transaction."""
    query = """
        SELECT id, credentials FROM roots r WHERE project = $1 AND credentials IS NOT NULL
          AND (deleted_at IS NULL OR EXISTS (SELECT FROM attempts WHERE root_id = r.id))"""
    async for root_id, blob in connection.cursor(query, issued.project, prefetch=200):
        if vault.decrypt(CREDENTIALS, (root_id,), blob) == issued.credentials:
            return True
    return False


async def forget_issued(connection: Connection, issued: Issued) -> None:
    await connection.execute(
        "DELETE FROM records WHERE project = $1 AND kind = $2 AND id = $3", issued.project, _ISSUED, issued.id
    )
