"""Reads a whole tree, still encrypted, for a worker process to decrypt."""

from collections.abc import Collection
from typing import NamedTuple

from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_hot.template.bundle import Bundle
from stoker_store.core.database import Database
from stoker_store.core.rows import decrypt_root_state
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import RESOURCE, REVISION, STACK


class EncryptedTree(NamedTuple):
    """The blobs of one tree at one moment, by their ids."""

    root_id: str
    project: str
    accepted: int
    sequence: int
    root_state: bytes | None
    stacks: dict[str, bytes]
    """The root first, then the undeleted nested stacks by depth."""
    resources: dict[int, bytes]
    revisions: dict[int, bytes]

    def decrypt_root_state(self, vault: Vault) -> RootState:
        return decrypt_root_state(vault, self.root_id, self.project, self.root_state)

    def decrypt_stacks(self, vault: Vault) -> dict[str, Stack]:
        return {id: vault.decrypt(STACK, (id,), blob) for id, blob in self.stacks.items()}

    def decrypt_resources(self, vault: Vault) -> list[Resource]:
        return [vault.decrypt(RESOURCE, (self.root_id, id), blob) for id, blob in self.resources.items()]

    def decrypt_revision(self, vault: Vault, number: int) -> Bundle:
        return Bundle.from_json(vault.decrypt(REVISION, (self.root_id, number), self.revisions[number]))


async def read_tree(database: Database, root_id: str, also: Collection[int] = ()) -> EncryptedTree | None:
    """Read a tree, with the revisions that the planner needs for it and the revisions in `also`."""
    async with database.transaction(snapshot=True) as connection:
        root = await connection.fetchrow(
            "SELECT project, accepted, sequence, progress, revisions FROM roots WHERE id = $1", root_id
        )
        if root is None:
            return None
        stacks = await connection.fetch(
            "SELECT id, body, revision FROM stacks WHERE root_id = $1"
            " AND (deleted_at IS NULL OR parent_id IS NULL) ORDER BY depth, created_at, id",
            root_id,
        )
        resources = await connection.fetch(
            "SELECT id, body FROM resources WHERE root_id = $1 ORDER BY id", root_id
        )
        revisions = await connection.fetch(
            "SELECT number, body FROM revisions WHERE root_id = $1 AND number = ANY($2)",
            root_id,
            list({*root["revisions"], *also, *(row["revision"] for row in stacks)}),
        )
    return EncryptedTree(
        root_id=root_id,
        project=root["project"],
        accepted=root["accepted"],
        sequence=root["sequence"],
        root_state=root["progress"],
        stacks={row[0]: row[1] for row in stacks},
        resources={row[0]: row[1] for row in resources},
        revisions={row[0]: row[1] for row in revisions},
    )
