"""The history of what was sent to a tree. Bodies stay sealed: they can be large, so workers open them."""

from collections.abc import AsyncIterator
from typing import Final, NamedTuple

from stoker_store.api.paging import Where, pages
from stoker_store.database import Connection, Database

_COLUMNS: Final = "number, stack_id, kind, username, created_at"


class Revision(NamedTuple):
    number: int
    stack_id: str
    kind: str
    username: str | None
    created_at: float


class SealedRevision(NamedTuple):
    about: Revision
    body: bytes


async def list_revisions(
    database: Database, root_id: str, stack_id: str | None, limit: int | None = None
) -> AsyncIterator[list[Revision]]:
    """Newest first: those sent to one stack, or to any in the tree."""
    where = Where().add("root_id = {}", root_id)
    if stack_id is not None:
        where.add("stack_id = {}", stack_id)
    async for rows in pages(database, _COLUMNS, "revisions", where, ["number"], descending=True, limit=limit):
        yield [Revision(*tuple(row)[:-1]) for row in rows]


async def sealed_revision(connection: Connection, root_id: str, number: int) -> SealedRevision | None:
    row = await connection.fetchrow(
        f"SELECT {_COLUMNS}, body FROM revisions WHERE root_id = $1 AND number = $2", root_id, number
    )
    return None if row is None else SealedRevision(Revision(*tuple(row)[:-1]), row["body"])


async def last_sent(connection: Connection, root_id: str, stack_id: str) -> int | None:
    number: int | None = await connection.fetchval(
        "SELECT max(number) FROM revisions WHERE root_id = $1 AND stack_id = $2", root_id, stack_id
    )
    return number


async def may_reorder(connection: Connection, root_id: str) -> bool:
    """Whether any revision that the tree's rows may come from asks for `delete_first`."""
    found: bool = await connection.fetchval(
        "SELECT EXISTS (SELECT FROM revisions WHERE root_id = $1 AND reorders)", root_id
    )
    return found
