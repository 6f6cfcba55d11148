"""Reads for people: a tree's graph, the events of an operation, and the state of the cluster.

Only `pending_attempts` opens a blob, so a tree of any size is read without decrypting it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from stoker_converge.messages import Event
from stoker_hot.values import JsonMap
from stoker_store.api.paging import Where
from stoker_store.api.stacks import StackFilter
from stoker_store.codec import EVENT_COLUMNS, event_from, name_text, resource_from, text
from stoker_store.database import Connection
from stoker_store.vault import Vault

_LIVE = "ended_at IS NULL AND expires_at > epoch()"


@dataclass(frozen=True, slots=True, kw_only=True)
class Search(StackFilter):
    words: str = ""
    """Part of a name or of a tag, in any case, or a whole id."""

    def where(self) -> Where:
        where = StackFilter.where(self)
        if self.words:
            haystack = "lower(concat_ws(' ', s.name, array_to_string(s.tags, ' ')) COLLATE \"default\")"
            where.add(f"(strpos({haystack}, lower({{0}})) > 0 OR s.id = {{0}})", text(self.words))
        return where


async def now(connection: Connection) -> float:
    """The database's clock, by which leases and deadlines are judged."""
    return float(await connection.fetchval("SELECT epoch()"))


async def nodes(connection: Connection, root_id: str) -> list[JsonMap]:
    """Every row of the tree, oldest first."""
    return await _nodes(connection, root_id, "true")


async def unsettled_nodes(connection: Connection, root_id: str) -> list[JsonMap]:
    """The rows that have failed, run, or wait, and the nested stacks that lead to them."""
    condition = "status <> 'COMPLETE' OR action = 'INIT' OR hook IS NOT NULL OR nested_id IS NOT NULL"
    return await _nodes(connection, root_id, condition)


async def _nodes(connection: Connection, root_id: str, condition: str) -> list[JsonMap]:
    rows = await connection.fetch(
        f"""SELECT id, stack_id, name, path, type, action || '_' || status AS status, reason, physical_id,
                  nested_id, retired > 0 AS retired, hook, depends_on
           FROM resources WHERE root_id = $1 AND ({condition}) ORDER BY id""",
        root_id,
    )
    return [
        dict(row.items(), depends_on=[] if row["depends_on"] == "[]" else json.loads(row["depends_on"]))
        for row in rows
    ]


async def count_unstarted(connection: Connection, root_id: str) -> int:
    query = "SELECT count(*) FROM resources WHERE root_id = $1 AND action = 'INIT' AND retired = 0"
    return int(await connection.fetchval(query, root_id))


async def revision_before(connection: Connection, root_id: str, stack_id: str, number: int) -> int | None:
    query = "SELECT max(number) FROM revisions WHERE root_id = $1 AND stack_id = $2 AND number < $3"
    before: int | None = await connection.fetchval(query, root_id, stack_id, number)
    return before


async def events_between(connection: Connection, root_id: str, after: int, last: int) -> list[Event]:
    rows = await connection.fetch(
        f"""SELECT {EVENT_COLUMNS} FROM events
            WHERE root_id = $1 AND sequence > $2 AND sequence <= $3 ORDER BY sequence""",
        root_id, after, last,
    )  # fmt: skip
    return [event_from(row) for row in rows]


async def own_events(connection: Connection, stack_id: str, name: str, limit: int) -> list[Event]:
    """The stack's latest events about itself, oldest first."""
    rows = await connection.fetch(
        f"""SELECT {EVENT_COLUMNS} FROM events WHERE stack_id = $1 AND name = $2 AND kind = 'stack'
            ORDER BY sequence DESC LIMIT $3""",
        stack_id, name_text(name), limit,
    )  # fmt: skip
    return [event_from(row) for row in reversed(rows)]


async def operation_events(connection: Connection, root_id: str, operation: int, first: int) -> list[Event]:
    rows = await connection.fetch(
        f"""SELECT {EVENT_COLUMNS} FROM events
            WHERE root_id = $1 AND sequence >= $2 AND operation = $3 ORDER BY sequence""",
        root_id, first, operation,
    )  # fmt: skip
    return [event_from(row) for row in rows]


async def last_failures(connection: Connection, root_id: str) -> dict[int, int]:
    """For each row that has ever failed, the sequence number of its latest failure."""
    rows = await connection.fetch(
        """SELECT resource_id, max(sequence) FROM events
           WHERE root_id = $1 AND status = 'FAILED' AND resource_id IS NOT NULL GROUP BY resource_id""",
        root_id,
    )
    return {row[0]: row[1] for row in rows}


async def pending_attempts(
    connection: Connection, vault: Vault, root_id: str, resource_ids: Sequence[int]
) -> dict[int, JsonMap]:
    """By resource, the attempt that it waits for."""
    query = "SELECT body FROM resources WHERE root_id = $1 AND id = ANY($2::bigint[])"
    rows = [resource_from(vault, row[0]) for row in await connection.fetch(query, root_id, resource_ids)]
    by_task = {row.pending["id"]: row.id for row in rows if row.pending}
    attempts = await connection.fetch(
        f"""SELECT a.task_id, a.attempt, a.pool, a.cancelled, a.channel IS NOT NULL AS parked,
                   a.due_at - epoch() AS due_in, a.deadline - epoch() AS deadline_in,
                   l.host, l.pid, l.ended_at IS NULL AND l.expires_at > epoch() AS alive,
                   EXISTS (SELECT FROM leases
                           WHERE service = 'executor' AND a.pool = ANY(pools) AND {_LIVE}) AS served
            FROM attempts a LEFT JOIN leases l ON l.id = a.lease
            WHERE a.root_id = $1 AND a.task_id = ANY($2::bigint[])""",
        root_id, list(by_task),
    )  # fmt: skip
    return {by_task[row["task_id"]]: dict(row.items()) for row in attempts}


async def live_services(connection: Connection) -> dict[str, int]:
    rows = await connection.fetch(f"SELECT service, count(*) FROM leases WHERE {_LIVE} GROUP BY service")
    return {row[0]: row[1] for row in rows}


async def executors(connection: Connection) -> list[JsonMap]:
    """Those whose lease is open. One that has expired is listed until a reaper ends it."""
    rows = await connection.fetch(
        """SELECT id, host, pid, pools, capacity, started_at, expires_at - epoch() AS lease_expires_in,
                  coalesce(held.running, 0) AS running
           FROM leases LEFT JOIN (SELECT lease, count(*) AS running FROM attempts GROUP BY lease) held
                ON held.lease = id
           WHERE service = 'executor' AND ended_at IS NULL ORDER BY id"""
    )
    return [dict(row.items()) for row in rows]


async def queues(connection: Connection) -> list[JsonMap]:
    rows = await connection.fetch(
        """SELECT pool, count(lease) AS running, count(*) FILTER (WHERE ready) AS queued,
                  count(*) FILTER (WHERE lease IS NULL AND channel IS NOT NULL) AS parked,
                  count(*) FILTER (WHERE lease IS NULL AND channel IS NULL AND NOT ready) AS delayed,
                  coalesce(max(epoch() - due_at) FILTER (WHERE ready), 0) AS longest_wait
           FROM (SELECT pool, lease, channel, due_at,
                        lease IS NULL AND channel IS NULL AND due_at <= epoch() AS ready FROM attempts) a
           GROUP BY pool ORDER BY pool"""
    )
    return [dict(row.items()) for row in rows]


async def recent_reaps(connection: Connection, limit: int) -> list[JsonMap]:
    rows = await connection.fetch(
        """SELECT id, host, pid, ended_at AS at, reaped AS attempts FROM leases
           WHERE service = 'executor' AND reaped IS NOT NULL ORDER BY ended_at DESC LIMIT $1""",
        limit,
    )
    return [dict(row.items()) for row in rows]
