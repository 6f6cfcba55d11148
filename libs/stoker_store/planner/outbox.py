"""Reads events for publishing. The events table is the outbox: each root stores how far the bus has got."""

from collections.abc import Mapping
from typing import NamedTuple

from stoker_converge.model.events import Event
from stoker_store.core.columns import EVENT_COLUMNS, join_by_key
from stoker_store.core.database import Connection
from stoker_store.core.row_locks import ROOT_IS_UNLOCKED


class EventPage(NamedTuple):
    """Consecutive events of one tree."""

    root_id: str
    project: str
    events: list[Event]


async def read_pages(connection: Connection, after: Mapping[str, int | None], limit: int) -> list[EventPage]:
    """Read each root's next events: after the given sequence number or, with None, the last published one."""
    rows = await connection.fetch(
        f"""
        SELECT r.id, r.project, e.* FROM unnest($1::text[], $2::bigint[]) g(id, after)
        JOIN roots r ON {join_by_key("r", "id")}, LATERAL (
            SELECT {EVENT_COLUMNS} FROM events
            WHERE root_id = r.id AND sequence > coalesce(g.after, r.published) ORDER BY sequence LIMIT $3
        ) e
        """,
        list(after),
        list(after.values()),
        limit,
    )
    pages: dict[str, EventPage] = {}
    for row in rows:
        page = pages.get(row[0]) or pages.setdefault(row[0], EventPage(row[0], row[1], []))
        page.events.append(Event(*row[2:]))
    return list(pages.values())


async def mark_published(connection: Connection, sequences: Mapping[str, int]) -> set[str]:
    """Store how far each root's events have been published, and return the roots that were not left out.

    A root whose row is locked is left out, so that it delays no other root. The commit is not flushed,
    because losing it in a crash only makes some events go out twice.
    """
    rows = await connection.fetch(
        f"""
        WITH marked AS (
            UPDATE roots r SET published = greatest(r.published, g.sequence)
            FROM unnest($1::text[], $2::bigint[]) g(id, sequence)
            WHERE {join_by_key("r", "id")} AND (SELECT set_config('synchronous_commit', 'off', true)) = 'off'
                {ROOT_IS_UNLOCKED}
            RETURNING r.id)
        SELECT id FROM unnest($1::text[]) g(id)  -- A purged root needs no mark.
        WHERE id IN (SELECT id FROM marked) OR NOT EXISTS (SELECT FROM roots WHERE id = g.id)
        """,
        list(sequences),
        list(sequences.values()),
    )
    return {row[0] for row in rows}


async def root_ids(connection: Connection, after: str, limit: int) -> list[str]:
    rows = await connection.fetch("SELECT id FROM roots WHERE id > $1 ORDER BY id LIMIT $2", after, limit)
    return [row[0] for row in rows]
