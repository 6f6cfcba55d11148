"""Reads a whole tree, as the planner or a preview needs it."""

from collections.abc import Collection
from dataclasses import dataclass

from stoker_converge.rows import Progress, Resource, Stack
from stoker_hot.values import JsonMap
from stoker_store.codec import progress_from, resource_from, stack_from
from stoker_store.database import Connection
from stoker_store.vault import Vault

_PAGE_ROWS = 2000
"""Decoding one page is the longest that a load holds the event loop."""


@dataclass(slots=True)
class Tree:
    progress: Progress
    stacks: list[Stack]
    """The root first, then the undeleted nested stacks by depth."""
    resources: list[Resource]


async def load_tree(connection: Connection, vault: Vault, root_id: str) -> Tree | None:
    """Call it in a snapshot transaction, unless you own the tree."""
    root = await connection.fetchrow("SELECT id, project, progress FROM roots WHERE id = $1", root_id)
    if root is None:
        return None
    return await load_rows(connection, vault, progress_from(vault, root))


async def load_rows(connection: Connection, vault: Vault, progress: Progress) -> Tree:
    rows = await connection.fetch(
        "SELECT id, name, created_at, body FROM stacks"
        " WHERE root_id = $1 AND (deleted_at IS NULL OR parent_id IS NULL) ORDER BY depth, created_at, id",
        progress.root_id,
    )
    tree = Tree(progress, [stack_from(vault, row) for row in rows], [])
    more = progress.last_id > 0
    while more:
        rows = await connection.fetch(
            "SELECT body FROM resources WHERE root_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            progress.root_id,
            tree.resources[-1].id if tree.resources else -1,
            _PAGE_ROWS,
        )
        tree.resources += [resource_from(vault, row[0]) for row in rows]
        more = len(rows) == _PAGE_ROWS
    return tree


async def load_revisions(
    connection: Connection, vault: Vault, root_id: str, numbers: Collection[int]
) -> dict[int, JsonMap]:
    """Each is what `Bundle.to_json` gave."""
    rows = await connection.fetch(
        "SELECT number, body FROM revisions WHERE root_id = $1 AND number = ANY($2)", root_id, list(numbers)
    )
    return {number: vault.open(body) for number, body in rows}


async def load_credentials(connection: Connection, vault: Vault, root_id: str) -> JsonMap | None:
    sealed = await connection.fetchval("SELECT credentials FROM roots WHERE id = $1", root_id)
    return None if sealed is None else vault.open(sealed)
