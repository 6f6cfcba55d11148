"""Reads events, in the order of their sequence numbers."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, fields
from typing import Final

from stoker_converge.model.events import Event
from stoker_store.api.paging import Where, pages
from stoker_store.api.stacks import StackView, within
from stoker_store.core.columns import EVENT_COLUMNS, indexed_text, text
from stoker_store.core.database import Connection, Database

_WIDTH: Final = len(fields(Event))


@dataclass(frozen=True, slots=True, kw_only=True)
class EventFilter:
    """Which events of a stack to list. An empty field filters nothing."""

    depth: int | None = 0
    """None: the stack's whole subtree."""
    resource: str | None = None
    """A name, or a path from the stack."""
    after: int | None = None
    sequence: int | None = None
    names: Sequence[str] = ()
    states: Sequence[str] = ()
    actions: Sequence[str] = ()
    types: Sequence[str] = ()

    def where(self, stack: StackView) -> Where:
        where = Where().add("e.root_id = {}", stack.root_id)
        if self.resource is not None and "." in self.resource:
            path = f"{stack.path}.{self.resource}" if stack.path else self.resource
            either = "(e.stack_id = {} AND e.name = {} OR e.path = {} AND e.kind <> 'stack')"
            where.add(either, stack.id, indexed_text(self.resource), text(path))
        else:
            if self.depth is not None or stack.parent_id is not None:
                within(where, "e.stack_id", stack, 2**30 if self.depth is None else self.depth)
            if self.resource is not None:
                where.add("e.name = {}", indexed_text(self.resource))
        if self.after is not None:
            where.add("e.sequence > {}", self.after)
        if self.sequence is not None:
            where.add("e.sequence = {}", self.sequence)
        where.among("e.name", [indexed_text(name) for name in self.names])
        where.among("e.action", [action.upper() for action in self.actions])
        where.among("e.type", self.types)
        where.state("e.action", "e.status", self.states)
        return where


async def list_events(
    database: Database,
    stack: StackView,
    wanted: EventFilter,
    *,
    by_type: bool = False,
    descending: bool = False,
    marker: int | None = None,
    limit: int | None = None,
) -> AsyncIterator[list[Event]]:
    """Yield pages of events, starting after the one whose sequence number is `marker`."""
    keys = ["e.type", "e.sequence"] if by_type else ["e.sequence"]
    after: list[object] | None = None if marker is None else [marker]
    if after and by_type:
        async with database.connection() as connection:
            query = "SELECT type FROM events WHERE root_id = $1 AND sequence = $2"
            after.insert(0, await connection.fetchval(query, stack.root_id, marker) or "")
    where = wanted.where(stack)
    async for rows in pages(
        database, EVENT_COLUMNS, "events e", where, keys, descending=descending, after=after, limit=limit
    ):
        yield [Event(*tuple(row)[:_WIDTH]) for row in rows]


async def last_sequences(connection: Connection, root_ids: Collection[str]) -> dict[str, int]:
    rows = await connection.fetch("SELECT id, sequence FROM roots WHERE id = ANY($1::text[])", list(root_ids))
    return {row[0]: row[1] for row in rows}
