"""Records which roots were imported from Heat, and how far each move is."""

import json
from collections.abc import Collection
from typing import Final, Literal, NamedTuple, TypeAlias

from stoker_hot.values import JsonMap
from stoker_store.core.columns import text
from stoker_store.core.database import Connection

ImportState: TypeAlias = Literal["copied", "verified", "releasing", "released", "abandoned"]

_MOVED: Final = "(deleted_at IS NULL OR import_state IN ('verified', 'releasing'))"
"""The root exists, or it was deleted with its objects while Heat still had a record of them."""


class Import(NamedTuple):
    """A root that was imported."""

    origin: str
    """Its id in Heat."""
    id: str
    project: str
    name: str
    state: ImportState
    deleted: bool
    needs_credentials: bool
    notes: str | None
    """JSON text."""


_SELECT: Final = """
    SELECT origin, id, project, name, import_state, deleted_at IS NOT NULL,
        awaits_credentials AND credentials IS NULL, import_notes
    FROM roots"""


async def by_origin(connection: Connection, origin: str) -> Import | None:
    """Return the root that has taken the place of this stack of Heat's, in any project."""
    row = await connection.fetchrow(
        f"{_SELECT} WHERE origin = $1 AND {_MOVED} ORDER BY deleted_at DESC LIMIT 1", text(origin)
    )
    return None if row is None else Import(*row)


async def is_id_taken(connection: Connection, id: str) -> bool:
    """Return whether a stack has this id, even one that is deleted or half purged."""
    query = "SELECT EXISTS (SELECT FROM roots WHERE id = $1) OR EXISTS (SELECT FROM stacks WHERE id = $1)"
    return bool(await connection.fetchval(query, id))


async def moved_among(connection: Connection, origins: Collection[str]) -> set[str]:
    """Return those of Heat's stack ids whose place a root has taken."""
    rows = await connection.fetch(
        f"SELECT origin FROM roots WHERE origin = ANY($1::text[]) AND {_MOVED}", list(map(text, origins))
    )
    return {origin for (origin,) in rows}


async def list_imports(connection: Connection, project: str | None, after: str, limit: int) -> list[Import]:
    """Return a project's imports, or with None all projects', in the order of their origins."""
    rows = await connection.fetch(
        f"{_SELECT} WHERE origin > $2 AND ($1::text IS NULL OR project = $1) AND {_MOVED}"
        " ORDER BY origin LIMIT $3",
        project and text(project),
        text(after),
        limit,
    )
    return [Import(*row) for row in rows]


async def set_state(
    connection: Connection, root_id: str, state: ImportState, notes: JsonMap | None = None
) -> None:
    """Store an import's state, and replace its notes if some are given."""
    await connection.execute(
        "UPDATE roots SET import_state = $2, import_notes = coalesce($3, import_notes) WHERE id = $1",
        root_id,
        state,
        None if notes is None else json.dumps(notes),
    )
