"""Takes trees over, and loads their rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_store.core.columns import join_by_key
from stoker_store.core.database import Connection
from stoker_store.core.rows import decrypt_resource, decrypt_stack
from stoker_store.core.vault import Vault

_PAGE_ROWS = 2000
"""Decoding one page is the longest that a load holds the event loop."""


class AcquiredRoot(NamedTuple):
    """The row of a tree that this planner now owns."""

    id: str
    project: str
    version: int
    """The fence: a step is stored only if the row still has this version."""
    state_blob: bytes | None
    revisions: list[int]
    """The revisions that the tree still needs."""
    quarantined: bool


class TreeRows(NamedTuple):
    """The decrypted rows of one tree."""

    root_state: RootState
    stacks: list[Stack]
    """The root first, then the undeleted nested stacks by depth."""
    resources: list[Resource]


async def acquire(connection: Connection, lease: int, roots: Mapping[str, bool]) -> list[AcquiredRoot]:
    """Make this lease the owner of the trees, and fence their earlier owners.

    A root that maps to True was named in a message to this planner, so it is taken even from a live owner.
    """
    ids = sorted(roots)
    rows = await connection.fetch(
        f"""
        UPDATE roots r SET owner = $1, version = version + 1
        FROM unnest($2::text[], $3::bool[]) g(id, assigned)
        WHERE {join_by_key("r", "id")} AND (g.assigned OR r.owner = $1 OR NOT EXISTS (
            SELECT FROM leases WHERE id = r.owner AND ended_at IS NULL AND expires_at > epoch()))
        RETURNING r.id, r.project, r.version, r.progress, r.revisions, r.quarantine_reason IS NOT NULL
        """,
        lease,
        ids,
        [roots[id] for id in ids],
    )
    return [AcquiredRoot(*row) for row in rows]


async def load_rows(connection: Connection, vault: Vault, root_state: RootState) -> TreeRows:
    """Read the stacks and resources of a tree that the caller owns."""
    rows = await connection.fetch(
        "SELECT id, name, created_at, body FROM stacks"
        " WHERE root_id = $1 AND (deleted_at IS NULL OR parent_id IS NULL) ORDER BY depth, created_at, id",
        root_state.root_id,
    )
    stacks = [decrypt_stack(vault, row) for row in rows]
    resources: list[Resource] = []
    more = root_state.last_id > 0
    while more:
        rows = await connection.fetch(
            "SELECT root_id, id, body FROM resources WHERE root_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            root_state.root_id,
            resources[-1].id if resources else -1,
            _PAGE_ROWS,
        )
        resources += [decrypt_resource(vault, row) for row in rows]
        more = len(rows) == _PAGE_ROWS
    return TreeRows(root_state, stacks, resources)


async def revision_blobs(connection: Connection, root_id: str, numbers: Sequence[int]) -> dict[int, bytes]:
    if not numbers:
        return {}
    rows = await connection.fetch(
        "SELECT number, body FROM revisions WHERE root_id = $1 AND number = ANY($2)", root_id, numbers
    )
    return {row["number"]: row["body"] for row in rows}
