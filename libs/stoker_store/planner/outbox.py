"""Reads events for publishing. The events table is the outbox: each root stores how far the bus has got."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stoker_converge.model.events import Event
from stoker_store.core.columns import EVENT_COLUMNS, join_by_key
from stoker_store.core.database import Connection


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


async def mark_published(connection: Connection, pages: Sequence[EventPage]) -> None:
    """Store how far each root's events have been published.

    The commit is not flushed, because losing it in a crash only makes some events go out twice. A root whose
    step is being stored is waited for separately, so that a large step delays no other root.
    """

    async def mark(marks: Mapping[str, int], locking: str) -> set[str]:
        rows = await connection.fetch(
            f"""
            UPDATE roots r SET published = greatest(r.published, g.sequence)
            FROM unnest($1::text[], $2::bigint[]) g(id, sequence)
            WHERE {join_by_key("r", "id")} AND (SELECT set_config('synchronous_commit', 'off', true)) = 'off'
              AND EXISTS (SELECT FROM roots WHERE id = g.id FOR NO KEY UPDATE {locking})
            RETURNING r.id
            """,
            list(marks),
            list(marks.values()),
        )
        return {row[0] for row in rows}

    marks = {page.root_id: page.events[-1].sequence for page in pages}
    for root_id in marks.keys() - await mark(marks, "SKIP LOCKED"):
        await mark({root_id: marks[root_id]}, "")


async def root_ids(connection: Connection, after: str, limit: int) -> list[str]:
    rows = await connection.fetch("SELECT id FROM roots WHERE id > $1 ORDER BY id LIMIT $2", after, limit)
    return [row[0] for row in rows]
