"""Decrypts the engine's records from table rows."""

from asyncpg import Record

from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import RESOURCE, ROOT_STATE, STACK


def decrypt_resource(vault: Vault, row: Record) -> Resource:
    """Decrypt a row that begins with the columns `root_id`, `id` and `body`."""
    return vault.decrypt(RESOURCE, (row[0], row[1]), row[2])


def decrypt_stack(vault: Vault, row: Record) -> Stack:
    """Decrypt a row that has the columns `id`, `name`, `created_at` and `body`."""
    if row["body"] is None:
        return Stack(id=row["id"], name=row["name"], created_at=row["created_at"])
    return vault.decrypt(STACK, (row["id"],), row["body"])


def decrypt_root_state(vault: Vault, root_id: str, project: str, blob: bytes | None) -> RootState:
    """Decrypt the column `roots.progress`, which is null until the planner's first step."""
    if blob is None:
        return RootState(root_id=root_id, project=project)
    return vault.decrypt(ROOT_STATE, (root_id,), blob)
