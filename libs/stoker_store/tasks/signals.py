"""Signals, which are stored by channel and wake the attempts that are parked on that channel."""

from stoker_hot.values import Json
from stoker_store.core.columns import indexed_text
from stoker_store.core.database import Connection
from stoker_store.core.leases import EXECUTOR_CHANNEL
from stoker_store.core.vault import Vault
from stoker_store.formats.blob_columns import SIGNAL
from stoker_store.tasks.transitions import AttemptTrigger, allows


async def add_signal(
    connection: Connection,
    vault: Vault,
    *,
    project: str,
    root_id: str,
    channel: str,
    body: Json,
    holder: int | None = None,
) -> int:
    """Store a signal, and return its number within the channel. Call this in a transaction.

    With a `holder`, the channel is kept as long as that resource; otherwise as long as other history.
    The first statement waits for any attempt that is parking on the channel, so the second can wake it.
    """
    channel = indexed_text(channel)
    number: int = await connection.fetchval(
        """
        INSERT INTO channels VALUES ($1, $2, $3, 1, epoch(), $4)
        ON CONFLICT (project, channel)
        DO UPDATE SET signals = channels.signals + 1, at = excluded.at, holder = $4
        RETURNING signals
        """,
        project,
        channel,
        root_id,
        holder,
    )
    await connection.execute(
        f"""
        WITH stored AS (
            INSERT INTO signals (project, channel, number, body) VALUES ($1, $2, $3, $4)
        ), woken AS (
            UPDATE attempts a SET channel = NULL, due_at = epoch(), resend_at = NULL
            WHERE channel = $2 AND project = $1 AND {allows(AttemptTrigger.WOKEN)} RETURNING 1
        )
        SELECT pg_notify('{EXECUTOR_CHANNEL}', '') FROM woken LIMIT 1
        """,
        project,
        channel,
        number,
        vault.encrypt(SIGNAL, (project, channel, number), body),
    )
    return number


async def channel_usage(connection: Connection, project: str, channel: str) -> tuple[int, int]:
    """Return how many signals the channel holds, and their size in bytes."""
    ((count, size),) = await connection.fetch(
        "SELECT count(*), coalesce(sum(octet_length(body)), 0) FROM signals"
        " WHERE project = $1 AND channel = $2",
        project,
        indexed_text(channel),
    )
    return count, size


async def count_arrival(connection: Connection, project: str, root_id: str, resource_id: int) -> int:
    """Count a signal to a resource, and return how many have come in the current hour.

    The counter is a channel that holds no signals, and whose `at` is the start of that hour.
    """
    count: int = await connection.fetchval(
        """
        INSERT INTO channels AS c VALUES ($1, $2, $3, 1, epoch(), $4)
        ON CONFLICT (project, channel) DO UPDATE SET
            signals = CASE WHEN c.at > excluded.at - 3600 THEN c.signals + 1 ELSE 1 END,
            at = CASE WHEN c.at > excluded.at - 3600 THEN c.at ELSE excluded.at END
        RETURNING signals
        """,
        project,
        f"arrivals/{root_id}/{resource_id}",
        root_id,
        resource_id,
    )
    return count


async def read_signals(connection: Connection, vault: Vault, project: str, channel: str) -> list[Json]:
    """Return the channel's signals, oldest first."""
    channel = indexed_text(channel)
    query = "SELECT number, body FROM signals WHERE project = $1 AND channel = $2 ORDER BY number"
    rows = await connection.fetch(query, project, channel)
    return [vault.decrypt(SIGNAL, (project, channel, number), body) for number, body in rows]
