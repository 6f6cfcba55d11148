"""The statements that move attempts on. Each write is fenced by the lease and the attempt's number.

Batches lock their rows in key order, as the planner's cancels do, so they cannot deadlock.
"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Final

from asyncpg import Record

from stoker_converge.messages import Task
from stoker_resources.contract import Checkpoint
from stoker_store.codec import columns, name_text, resource_from
from stoker_store.database import Connection, keyed
from stoker_store.leases import EXECUTORS
from stoker_store.vault import Vault, VaultError
from stoker_store.work import Attempt, Ending, Hint, Kept, Key, stray_id

log = logging.getLogger(__name__)

ATTEMPT_COLUMNS: Final = """a.root_id, a.project, a.task, a.task_id, a.deadline, a.attempt, a.checkpoint,
    a.cancelled, a.unsure, a.failures, a.losses, a.kills"""
HINT_COLUMNS: Final = "root_id, task_id, project, type, pool"

BY_KEY: Final = keyed("a", "root_id", "task_id")

_MINE = f"{BY_KEY} AND a.attempt = g.attempt AND a.lease IS NOT DISTINCT FROM $1"
_STRAY_DELAY_SECONDS = 2
_STRAY_PATIENCE_SECONDS = 86_400


def attempts_from(vault: Vault, rows: Sequence[Record]) -> list[Attempt]:
    """A row that this process cannot open is left out, so that it holds up no other."""
    attempts = []
    for root_id, project, task, task_id, deadline, number, saved, *rest in rows:
        try:
            opened, checkpoint = Task(**vault.open(task)), saved and Checkpoint(**vault.open(saved))
        except (VaultError, TypeError) as error:
            log.error("cannot read an attempt: %s", error, extra={"root_id": root_id, "task_id": task_id})
        else:
            attempts.append(Attempt(root_id, project, opened, task_id, deadline, number, checkpoint, *rest))
    return attempts


async def claim(connection: Connection, vault: Vault, lease: int, keys: Sequence[Key]) -> list[Attempt]:
    """Takes those that are still waiting. The share lock keeps the reaper from ending the lease meanwhile."""
    rows = await connection.fetch(
        f"""
        UPDATE attempts a SET lease = $1, channel = NULL
        FROM unnest($2::text[], $3::bigint[]) g(root_id, task_id)
        WHERE {BY_KEY}
          AND coalesce(a.lease, 0) = 0  -- IS NULL would tempt the planner with the index of due attempts.
          AND a.due_at <= epoch()
          AND EXISTS (SELECT FROM leases WHERE id = $1 AND ended_at IS NULL FOR SHARE)
        RETURNING {ATTEMPT_COLUMNS}
        """,
        lease,
        *columns(sorted(keys), 2),
    )
    return attempts_from(vault, rows)


async def save(
    connection: Connection, vault: Vault, lease: int, saves: Sequence[tuple[Attempt, Checkpoint]]
) -> set[Key]:
    """Like the writes below, it returns the keys that passed the fence."""
    rows = await connection.fetch(
        f"""
        UPDATE attempts a SET checkpoint = g.checkpoint
        FROM unnest($2::text[], $3::bigint[], $4::int[], $5::bytea[]) g(root_id, task_id, attempt, checkpoint)
        WHERE {_MINE} RETURNING a.root_id, a.task_id
        """,
        lease,
        *columns(sorted((*attempt.key, attempt.number, vault.seal(at)) for attempt, at in saves), 4),
    )
    return _keys(rows)


async def park(
    connection: Connection, vault: Vault, lease: int, parks: Sequence[tuple[Attempt, Checkpoint]]
) -> dict[Key, float]:
    """Gives the seconds until each is due. The upsert locks each channel and reads its latest count."""
    given = sorted(
        (*a.key, a.number, vault.seal(at), a.project, at.channel and name_text(at.channel), at.seen, at.delay)
        for a, at in parks
    )
    rows = await connection.fetch(
        f"""
        WITH given AS (
            SELECT * FROM unnest(
                $2::text[], $3::bigint[], $4::int[], $5::bytea[], $6::text[], $7::text[], $8::int[],
                $9::float8[]
            ) g(root_id, task_id, attempt, checkpoint, project, channel, seen, delay)
        ), counted AS (
            INSERT INTO channels
            SELECT project, channel, min(root_id), 0 FROM given WHERE channel IS NOT NULL
            GROUP BY project, channel ORDER BY project, channel
            ON CONFLICT (project, channel) DO UPDATE SET signals = channels.signals
            RETURNING project || ' ' || channel AS name, signals
        )
        UPDATE attempts a SET lease = NULL, resend_at = NULL, checkpoint = g.checkpoint,
            channel = CASE WHEN NOT (g.news OR a.cancelled) THEN g.channel END,
            due_at = CASE WHEN g.news OR a.cancelled THEN epoch() ELSE least(
                epoch() + g.delay, greatest(a.deadline + 2, epoch() + 1)) END
        FROM (
            SELECT *, coalesce(
                ((SELECT jsonb_object_agg(name, signals) FROM counted) ->> (project || ' ' || channel))::int
                > seen, false) AS news
            FROM given
        ) g
        WHERE {_MINE} RETURNING a.root_id, a.task_id, a.due_at - epoch()
        """,
        lease,
        *columns(given, 8),
    )
    return {(root_id, task_id): seconds for root_id, task_id, seconds in rows}


async def end(connection: Connection, vault: Vault, lease: int | None, endings: Sequence[Ending]) -> set[Key]:
    """`lease` is None for attempts that nobody runs."""
    endings = sorted(endings, key=lambda ending: ending.attempt.key)
    stored: set[Key] = set()
    if last := [ending for ending in endings if ending.next is None]:
        stored |= await _finish(connection, vault, lease, last)
    if len(last) < len(endings):
        stored |= await _requeue(connection, vault, lease, endings)
    return stored


async def _finish(connection: Connection, vault: Vault, lease: int | None, endings: list[Ending]) -> set[Key]:
    def kept(ending: Ending) -> bytes | None:
        doubt = ending.attempt.task.verb == "create" and (ending.outcome.unsure or ending.attempt.number > 1)
        return vault.seal(ending.outcome.physical_id) if doubt else None

    rows = await connection.fetch(
        f"""
        WITH ended AS (
            DELETE FROM attempts a
            USING unnest($2::text[], $3::bigint[], $4::int[], $5::bytea[], $6::bytea[])
                g(root_id, task_id, attempt, body, kept)
            WHERE {_MINE} RETURNING g.*, a.detached
        ), told AS (
            INSERT INTO outcomes (root_id, task_id, attempt, body)
            SELECT root_id, task_id, attempt, body FROM ended WHERE NOT detached
        ), settled AS (
            INSERT INTO kept (root_id, task_id, physical_id)
            SELECT root_id, task_id, kept FROM ended WHERE kept IS NOT NULL
        )
        SELECT root_id, task_id FROM ended
        """,
        lease,
        *columns(((*e.attempt.key, e.attempt.number, vault.seal(e.outcome), kept(e)) for e in endings), 5),
    )
    return _keys(rows)


async def _requeue(
    connection: Connection, vault: Vault, lease: int | None, endings: list[Ending]
) -> set[Key]:
    given = [
        (
            *(*ending.attempt.key, ending.attempt.number, vault.seal(ending.outcome), ending.delay),
            *(next.checkpoint and vault.seal(next.checkpoint), next.unsure),
            *(next.failures, next.losses, next.kills),
        )
        for ending in endings
        if (next := ending.next) is not None
    ]
    rows = await connection.fetch(
        f"""
        WITH ended AS (
            UPDATE attempts a SET attempt = a.attempt + 1, lease = NULL, resend_at = NULL,
                due_at = epoch() + CASE WHEN a.cancelled THEN 0 ELSE g.delay END, checkpoint = g.checkpoint,
                unsure = g.unsure, failures = g.failures, losses = g.losses, kills = g.kills
            FROM unnest(
                $2::text[], $3::bigint[], $4::int[], $5::bytea[], $6::float8[], $7::bytea[], $8::bool[],
                $9::int[], $10::int[], $11::int[]
            ) g(root_id, task_id, attempt, body, delay, checkpoint, unsure, failures, losses, kills)
            WHERE {_MINE} RETURNING g.root_id, g.task_id, g.attempt, g.body, a.detached
        ), told AS (
            INSERT INTO outcomes (root_id, task_id, attempt, body)
            SELECT root_id, task_id, attempt, body FROM ended WHERE NOT detached
        )
        SELECT root_id, task_id FROM ended
        """,
        lease,
        *columns(given, 10),
    )
    return _keys(rows)


async def hand_back(connection: Connection, lease: int, keeping: Collection[Key] = ()) -> list[Hint]:
    """Queues again, at no cost to their budgets, the lease's attempts that the executor does not hold."""
    held = await connection.fetch("SELECT root_id, task_id FROM attempts WHERE lease = $1", lease)
    keys = sorted(key for key in _keys(held) if key not in keeping)
    if not keys:
        return []
    rows = await connection.fetch(
        f"""
        UPDATE attempts a SET attempt = a.attempt + 1, lease = NULL, resend_at = NULL, due_at = epoch(),
            unsure = a.unsure OR a.checkpoint IS NULL
        FROM unnest($2::text[], $3::bigint[]) g(root_id, task_id)
        WHERE {BY_KEY} AND a.lease = $1
        RETURNING a.root_id, a.task_id, a.project, a.type, a.pool
        """,
        lease,
        *columns(keys, 2),
    )
    return [Hint(*row) for row in rows]


async def alert_executors(connection: Connection) -> None:
    await connection.execute(f"NOTIFY {EXECUTORS}")


async def add_strays(connection: Connection, vault: Vault, creates: Sequence[Attempt]) -> None:
    def row(create: Attempt) -> tuple[object, ...]:
        task = replace(create.task, verb="sweep", physical_id=None, detached=True)
        return (
            create.root_id,
            stray_id(create),
            create.project,
            task.type,
            task.pool,
            create.deadline,
            vault.seal(task),
        )

    await connection.executemany(
        f"""
        INSERT INTO attempts (root_id, task_id, project, type, pool, detached, deadline, due_at, task)
        VALUES ($1, $2, $3, $4, $5, true, greatest($6, epoch()) + {_STRAY_PATIENCE_SECONDS},
                epoch() + {_STRAY_DELAY_SECONDS}, $7)
        ON CONFLICT DO NOTHING
        """,
        map(row, creates),
    )


async def kept(connection: Connection, vault: Vault, stray: Attempt) -> Kept:
    row = await connection.fetchrow(
        """
        SELECT EXISTS (SELECT FROM attempts WHERE root_id = $1 AND task_id = $2),
               (SELECT physical_id FROM kept WHERE root_id = $1 AND task_id = $2),
               (SELECT body FROM resources WHERE root_id = $1 AND id = $3)
        """,
        stray.root_id,
        stray.task.id,
        stray.task.resource_id,
    )
    assert row is not None
    unfinished, settled, resource = row
    if unfinished:
        return "undecided"
    if settled is None:
        return "no twins"
    current = resource_from(vault, resource) if resource else None
    if current and current.pending and current.pending["verb"] == "create":
        return "undecided"  # The same generation may be getting another try.
    ids = (vault.open(settled), current.physical_id if current else None)
    return [id for id in ids if id is not None]


async def overdue(
    connection: Connection,
    pools: Sequence[str],
    patience: float,
    saturated: tuple[list[str], list[str]],
    most: int,
) -> list[Hint]:
    """Attempts that wait for no message, or whose first message has had `patience` seconds to arrive."""
    rows = await connection.fetch(
        f"""
        SELECT {HINT_COLUMNS} FROM attempts
        WHERE lease IS NULL AND due_at <= (SELECT epoch()) AND pool = ANY($1)
          AND (resend_at IS NULL OR attempt > 1 OR due_at <= (SELECT epoch() - $2))
          AND project <> ALL($3) AND type <> ALL($4)
        ORDER BY due_at LIMIT $5
        """,
        pools,
        patience,
        *saturated,
        most,
    )
    return [Hint(*row) for row in rows]


async def cancelled(connection: Connection, lease: int, pools: Sequence[str]) -> tuple[set[Key], list[Hint]]:
    """The cancelled attempts that this lease runs, and those that nobody does."""
    rows = await connection.fetch(
        f"SELECT {HINT_COLUMNS}, lease FROM attempts"
        " WHERE cancelled AND coalesce(lease, $1) = $1 AND pool = ANY($2)",
        lease,
        pools,
    )
    return _keys([row for row in rows if row[5]]), [Hint(*row[:5]) for row in rows if not row[5]]


async def deadlines(connection: Connection, keys: Sequence[Key]) -> dict[Key, float]:
    rows = await connection.fetch(
        "SELECT a.root_id, a.task_id, a.deadline FROM unnest($1::text[], $2::bigint[]) g(root_id, task_id)"
        f" JOIN attempts a ON {BY_KEY}",
        *columns(keys, 2),
    )
    return {(root_id, task_id): deadline for root_id, task_id, deadline in rows}


async def accuse(connection: Connection, lease: int, suspect: Key | None) -> None:
    await connection.execute(
        "UPDATE leases SET suspect_root = $2, suspect_task = $3 WHERE id = $1",
        lease,
        *suspect or (None, None),
    )


def _keys(rows: Sequence[Record]) -> set[Key]:
    return {(row[0], row[1]) for row in rows}
