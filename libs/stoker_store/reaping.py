"""The reaper's statements. Reapers share the work by skipping rows that another has locked."""

from typing import NamedTuple

from stoker_store.attempts import ATTEMPT_COLUMNS, BY_KEY, attempts_from
from stoker_store.database import Connection
from stoker_store.steps import RESEND_SECONDS
from stoker_store.vault import Vault
from stoker_store.work import Attempt, Hint, Key

_MOST_ROWS = 5000


class Expired(NamedTuple):
    id: int
    service: str
    name: str
    accused: Key | None


class Gauges(NamedTuple):
    executors: int
    queued: int
    oldest_seconds: float


def executor_name(host: str, pid: int, lease: int) -> str:
    return f"{host}:{pid}/{lease}"


async def any_expired(connection: Connection) -> bool:
    return bool(
        await connection.fetchval(
            "SELECT EXISTS (SELECT FROM leases WHERE ended_at IS NULL AND expires_at < epoch())"
        )
    )


async def end_expired_lease(connection: Connection) -> Expired | None:
    """Call it in the transaction that then ends the lease's attempts."""
    row = await connection.fetchrow(
        """
        UPDATE leases SET ended_at = epoch(), reaped = 0 WHERE id = (
            SELECT id FROM leases WHERE ended_at IS NULL AND expires_at < epoch()
            LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
        RETURNING id, service, host, pid, suspect_root, suspect_task
        """
    )
    if row is None:
        return None
    id, service, host, pid, root_id, task_id = row
    return Expired(id, service, executor_name(host, pid, id), root_id and (root_id, task_id))


async def orphans(connection: Connection, vault: Vault, lease: int) -> list[Attempt]:
    rows = await connection.fetch(
        f"SELECT {ATTEMPT_COLUMNS} FROM attempts a WHERE lease = $1 ORDER BY root_id, task_id FOR UPDATE",
        lease,
    )
    await connection.execute("UPDATE leases SET reaped = $2 WHERE id = $1", lease, len(rows))
    return attempts_from(vault, rows)


async def past_deadline(
    connection: Connection, vault: Vault, grace: float
) -> dict[int | None, list[Attempt]]:
    """By lease, and locked. A cancelled attempt that never started needs no executor, so it comes too."""
    rows = await connection.fetch(
        f"""
        SELECT a.lease, {ATTEMPT_COLUMNS} FROM attempts a
        WHERE deadline < (SELECT epoch() - $1) OR cancelled AND lease IS NULL AND checkpoint IS NULL
        LIMIT {_MOST_ROWS} FOR UPDATE SKIP LOCKED
        """,
        grace,
    )
    found: dict[int | None, list[Attempt]] = {}
    for row in rows:
        found.setdefault(row[0], []).extend(attempts_from(vault, [row[1:]]))  # type: ignore[list-item]
    return found


async def unserved(connection: Connection, vault: Vault, served: set[str], waited: float) -> list[Attempt]:
    rows = await connection.fetch(
        f"""
        SELECT {ATTEMPT_COLUMNS} FROM attempts a
        WHERE lease IS NULL AND due_at < (SELECT epoch() - $2) AND pool <> ALL($1) AND NOT detached
        LIMIT {_MOST_ROWS} FOR UPDATE SKIP LOCKED
        """,
        list(served),
        waited,
    )
    return attempts_from(vault, rows)


async def unannounced(connection: Connection) -> list[tuple[Hint, bool]]:
    """Attempts that have come due, and, flagged, those whose message seems lost.

    Each waits as long again as it has waited so far, so a backlog is resent only a few times.
    """
    rows = await connection.fetch(
        f"""
        UPDATE attempts a SET resend_at = epoch() + greatest({RESEND_SECONDS}, epoch() - a.due_at)
        FROM (
            SELECT root_id, task_id, resend_at FROM attempts
            WHERE lease IS NULL AND due_at <= (SELECT epoch()) AND coalesce(resend_at, 0) <= (SELECT epoch())
            ORDER BY due_at LIMIT {_MOST_ROWS} FOR NO KEY UPDATE SKIP LOCKED
        ) g
        WHERE {BY_KEY}
        RETURNING a.root_id, a.task_id, a.project, a.type, a.pool, g.resend_at IS NOT NULL
        """
    )
    return [(Hint(*row[:5]), row[5]) for row in rows]


async def gauges(connection: Connection) -> Gauges:
    row = await connection.fetchrow(
        """
        SELECT (SELECT count(*) FROM leases
                WHERE service = 'executor' AND ended_at IS NULL AND expires_at > epoch()),
               count(*), coalesce(epoch() - min(due_at), 0)
        FROM attempts WHERE lease IS NULL AND due_at <= (SELECT epoch())
        """
    )
    assert row is not None
    return Gauges(*row)
