"""Stores the freezes, which stop automatic repair for a stack, a project or the cluster."""

from typing import Final, Literal, NamedTuple, TypeAlias

from stoker_store.core.columns import text
from stoker_store.core.database import Connection

FreezeScope: TypeAlias = Literal["cluster", "project", "stack"]
_LOCK: Final = "3, 0"
"""An advisory lock that orders each freeze against the scans that are asking for a repair."""


class FreezeTarget(NamedTuple):
    """What a freeze covers. The fields that its scope does not need are empty."""

    scope: FreezeScope
    project: str = ""
    root_id: str = ""


class Freeze(NamedTuple):
    """A freeze that is in force."""

    scope: FreezeScope
    project: str
    root_id: str
    stack_name: str | None
    reason: str
    username: str
    created_at: float


async def add_freeze(connection: Connection, target: FreezeTarget, reason: str, username: str) -> None:
    """Store a freeze, after the transactions that may still be asking for a repair have ended."""
    await connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
    await connection.execute(
        """
        INSERT INTO freezes (scope, project, root_id, reason, username) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (scope, project, root_id) DO UPDATE SET reason = $4, username = $5
        """,
        *map(text, (*target, reason, username)),
    )


async def remove_freeze(connection: Connection, target: FreezeTarget) -> None:
    await connection.execute(
        "DELETE FROM freezes WHERE scope = $1 AND project = $2 AND root_id = $3", *map(text, target)
    )


async def list_freezes(connection: Connection, project: str, root_id: str | None = None) -> list[Freeze]:
    """Return the freezes that cover a tree or, with no `root_id`, any tree of the project."""
    rows = await connection.fetch(
        """
        SELECT scope, f.project, root_id, r.name, reason, f.username, f.created_at
        FROM freezes f LEFT JOIN roots r ON r.id = root_id
        WHERE r.deleted_at IS NULL AND (
            scope = 'cluster' OR f.project = $1 AND (scope = 'project' OR root_id = coalesce($2, root_id)))
        ORDER BY scope, r.name
        """,
        text(project),
        root_id,
    )
    return [Freeze(*row) for row in rows]


async def is_frozen(connection: Connection, project: str, root_id: str) -> bool:
    """Return whether a freeze covers the tree. No freeze can be added until the transaction has ended."""
    await connection.execute(f"SELECT pg_advisory_xact_lock_shared({_LOCK})")
    return bool(await list_freezes(connection, project, root_id))


async def may_be_repairing(connection: Connection, target: FreezeTarget) -> list[str]:
    """Return the covered trees in which a repair runs, or an unread command may start one."""
    rows = await connection.fetch(
        """
        SELECT id FROM roots r
        WHERE active AND ($1 = 'cluster' OR project = $2 AND ($1 = 'project' OR id = $3)) AND (
            repairing
            OR EXISTS (SELECT FROM commands WHERE root_id = r.id AND number > r.taken AND kind = 'drift'))
        """,
        *map(text, target),
    )
    return [row[0] for row in rows]
