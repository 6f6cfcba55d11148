"""The reads with which an executor finds the work, cancels and deadlines that no message has told it of."""

from collections.abc import Sequence

from stoker_store.core.columns import as_arrays
from stoker_store.core.database import Connection
from stoker_store.tasks.model import AttemptKey, TaskHint
from stoker_store.tasks.rows import HINT_COLUMNS, JOIN_ATTEMPTS, keys_of


async def overdue(
    connection: Connection,
    pools: Sequence[str],
    patience: float,
    saturated: tuple[list[str], list[str]],
    limit: int,
) -> list[TaskHint]:
    """Return the due attempts that expect no message, or whose message is `patience` seconds late.

    `saturated` has the projects and the types for which the executor has no room.
    """
    rows = await connection.fetch(
        f"""
        SELECT {HINT_COLUMNS} FROM attempts a
        WHERE lease IS NULL AND due_at <= (SELECT epoch()) AND pool = ANY($1)
          AND (resend_at IS NULL OR attempt > 1 OR due_at <= (SELECT epoch() - $2))
          AND project <> ALL($3) AND type <> ALL($4)
        ORDER BY due_at LIMIT $5
        """,
        pools,
        patience,
        *saturated,
        limit,
    )
    return [TaskHint(*row) for row in rows]


async def cancelled(
    connection: Connection, lease: int, pools: Sequence[str]
) -> tuple[set[AttemptKey], list[TaskHint]]:
    """Return the cancelled attempts that this lease is running, and those that are waiting."""
    rows = await connection.fetch(
        f"SELECT {HINT_COLUMNS}, lease FROM attempts a"
        " WHERE cancelled AND coalesce(lease, $1) = $1 AND pool = ANY($2)",
        lease,
        pools,
    )
    return keys_of([row for row in rows if row[5]]), [TaskHint(*row[:5]) for row in rows if not row[5]]


async def deadlines(connection: Connection, keys: Sequence[AttemptKey]) -> dict[AttemptKey, float]:
    rows = await connection.fetch(
        "SELECT a.root_id, a.task_id, a.deadline FROM unnest($1::text[], $2::bigint[]) g(root_id, task_id)"
        f" JOIN attempts a ON {JOIN_ATTEMPTS}",
        *as_arrays(keys, 2),
    )
    return {(root_id, task_id): deadline for root_id, task_id, deadline in rows}
