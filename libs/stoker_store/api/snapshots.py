"""Adds, reads and removes snapshots. The planner fills them in."""

from collections.abc import AsyncIterator
from typing import Final, NamedTuple

from stoker_converge.model.snapshots import SnapshotEntries
from stoker_store.api.paging import Where, pages
from stoker_store.api.stacks import StackView
from stoker_store.core.columns import optional_text, text
from stoker_store.core.database import Connection, Database
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import SNAPSHOT

_COLUMNS: Final = "root_id, id, name, created_at, status, reason, revision, body"


class Snapshot(NamedTuple):
    """One snapshot of a stack."""

    root_id: str
    id: str
    name: str | None
    created_at: float
    status: str
    reason: str
    revision: int | None
    body: bytes | None
    """Null until the snapshot has ended."""

    def entries(self, vault: Vault) -> SnapshotEntries:
        return {} if self.body is None else vault.decrypt(SNAPSHOT, (self.root_id, self.id), self.body)


async def add_snapshot(connection: Connection, stack: StackView, id: str, name: str | None) -> Snapshot:
    rows = await connection.fetch(
        f"INSERT INTO snapshots (root_id, id, stack_id, name) VALUES ($1, $2, $3, $4) RETURNING {_COLUMNS}",
        stack.root_id,
        id,
        stack.id,
        optional_text(name),
    )
    return Snapshot(*rows[0])


async def find_snapshot(connection: Connection, stack: StackView, id: str) -> Snapshot | None:
    row = await connection.fetchrow(
        f"SELECT {_COLUMNS} FROM snapshots WHERE root_id = $1 AND id = $2 AND stack_id = $3",
        stack.root_id,
        text(id),
        stack.id,
    )
    return None if row is None else Snapshot(*row)


async def list_snapshots(database: Database, stack: StackView) -> AsyncIterator[list[Snapshot]]:
    where = Where().add("root_id = {} AND stack_id = {}", stack.root_id, stack.id)
    async for rows in pages(database, _COLUMNS, "snapshots", where, ["created_at", "id"], size=5):
        yield [Snapshot(*tuple(row)[:-2]) for row in rows]


async def remove_snapshot(connection: Connection, stack: StackView, id: str) -> None:
    await connection.execute("DELETE FROM snapshots WHERE root_id = $1 AND id = $2", stack.root_id, id)
