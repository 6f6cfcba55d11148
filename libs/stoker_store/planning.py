"""What a planner reads: who owns a tree, and the inputs that wait for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from asyncpg import Record

from stoker_store.database import Connection, keyed


@dataclass(slots=True)
class Inputs:
    """Still sealed, so that one unreadable row is an error of its own tree only."""

    commands: list[bytes] = field(default_factory=list)
    revisions: dict[int, bytes] = field(default_factory=dict)
    outcomes: list[bytes] = field(default_factory=list)
    outcome_keys: list[tuple[int, int]] = field(default_factory=list)


class Neglected(NamedTuple):
    root_id: str
    needs_step: bool
    needs_publishing: bool


async def acquire(connection: Connection, lease: int, roots: Mapping[str, bool]) -> list[Record]:
    """Makes the caller the owner, and fences the one before.

    A root whose flag is set came by a message, so it is taken even from a live planner.
    """
    ids = sorted(roots)
    return await connection.fetch(
        f"""
        UPDATE roots r SET owner = $1, version = version + 1
        FROM unnest($2::text[], $3::bool[]) g(id, insist)
        WHERE {keyed("r", "id")} AND (g.insist OR r.owner = $1 OR NOT EXISTS (
            SELECT FROM leases WHERE id = r.owner AND ended_at IS NULL AND expires_at > epoch()))
        RETURNING r.id, r.project, r.version, r.progress, r.created_at, r.name, r.revisions
        """,
        lease,
        ids,
        [roots[id] for id in ids],
    )


async def sealed_revisions(connection: Connection, root_id: str, numbers: Sequence[int]) -> dict[int, bytes]:
    rows = await connection.fetch(
        "SELECT number, body FROM revisions WHERE root_id = $1 AND number = ANY($2)", root_id, numbers
    )
    return {row["number"]: row["body"] for row in rows}


async def read_inputs(connection: Connection, taken: Mapping[str, int], most: int) -> dict[str, Inputs]:
    """For each root, all commands after `taken`, and the first `most` outcomes."""
    rows = await connection.fetch(
        """
        SELECT g.id, i.* FROM unnest($1::text[], $2::bigint[]) g(id, taken), LATERAL (
            (SELECT true, c.number, c.revision, c.body,
                    (SELECT body FROM revisions WHERE root_id = g.id AND number = c.revision)
             FROM commands c WHERE c.root_id = g.id AND c.number > g.taken ORDER BY c.number)
            UNION ALL
            (SELECT false, task_id, attempt, body, NULL
             FROM outcomes WHERE root_id = g.id ORDER BY task_id, attempt LIMIT $3)
        ) i
        """,
        list(taken),
        list(taken.values()),
        most,
    )
    found = {root_id: Inputs() for root_id in taken}
    for root_id, is_command, number, second, body, revision in rows:
        inputs = found[root_id]
        if is_command:
            inputs.commands.append(body)
            if revision is not None:
                inputs.revisions[second] = revision
        else:
            inputs.outcomes.append(body)
            inputs.outcome_keys.append((number, second))
    return found


async def neglected(connection: Connection, lease: int | None, patience: float) -> list[Neglected]:
    """The roots whose inputs have waited for `patience` seconds, or whose planner has died at work.

    A planner's lease narrows it to the roots that no other live planner owns.
    """
    rows = await connection.fetch(
        """
        WITH RECURSIVE live AS (
            SELECT array_agg(id) AS ids FROM leases
            WHERE service = 'planner' AND ended_at IS NULL AND expires_at > epoch()
        ), answered AS (  -- One step for each root, however many outcomes it has.
            (SELECT root_id, at FROM outcomes ORDER BY root_id, task_id, attempt LIMIT 1)
            UNION ALL
            SELECT next.* FROM answered, LATERAL (
                SELECT root_id, at FROM outcomes WHERE root_id > answered.root_id
                ORDER BY root_id, task_id, attempt LIMIT 1) next
        ), candidates AS (
            SELECT id, owner, published < sequence AS unpublished,
                   working AND NOT coalesce(owner = ANY((SELECT ids FROM live)::bigint[]), false)
                   OR coalesce(wake_at <= epoch() - $2, false)
                   OR accepted > taken AND EXISTS (
                       SELECT FROM commands
                       WHERE root_id = r.id AND number = r.taken + 1 AND created_at <= epoch() - $2) AS due
            FROM roots r WHERE active
            UNION ALL
            SELECT id, owner, false, true FROM answered JOIN roots ON id = ANY(ARRAY[root_id])
            WHERE at <= epoch() - $2
        )
        SELECT id, bool_or(due), bool_or(unpublished) FROM candidates
        WHERE (due OR unpublished) AND (
            $1::bigint IS NULL OR owner = $1
            OR NOT coalesce(owner = ANY((SELECT ids FROM live)::bigint[]), false))
        GROUP BY id
        """,
        lease,
        patience,
    )
    return [Neglected(*row) for row in rows]
