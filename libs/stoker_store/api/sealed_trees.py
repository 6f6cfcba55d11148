"""A whole tree, still sealed, for a worker process to open."""

from collections.abc import Collection
from typing import NamedTuple

from stoker_store.database import Database


class SealedTree(NamedTuple):
    root_id: str
    project: str
    accepted: int
    sequence: int
    progress: bytes | None
    stacks: list[bytes]
    """The root first, then the undeleted nested stacks by depth."""
    resources: list[bytes]
    revisions: dict[int, bytes]


async def sealed_tree(database: Database, root_id: str, also: Collection[int] = ()) -> SealedTree | None:
    """With the revisions that the planner needs for it, and `also`."""
    async with database.transaction(snapshot=True) as connection:
        root = await connection.fetchrow(
            "SELECT project, accepted, sequence, progress, revisions FROM roots WHERE id = $1", root_id
        )
        if root is None:
            return None
        stacks = await connection.fetch(
            "SELECT body, revision FROM stacks WHERE root_id = $1"
            " AND (deleted_at IS NULL OR parent_id IS NULL) ORDER BY depth, created_at, id",
            root_id,
        )
        resources = await connection.fetch(
            "SELECT body FROM resources WHERE root_id = $1 ORDER BY id", root_id
        )
        revisions = await connection.fetch(
            "SELECT number, body FROM revisions WHERE root_id = $1 AND number = ANY($2)",
            root_id,
            list({*root["revisions"], *also, *(row["revision"] for row in stacks)}),
        )
    return SealedTree(
        root_id,
        root["project"],
        root["accepted"],
        root["sequence"],
        root["progress"],
        [row[0] for row in stacks],
        [row[0] for row in resources],
        {row[0]: row[1] for row in revisions},
    )
