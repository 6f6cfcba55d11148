"""Signals: stored by channel, where they wake the attempts that are parked on it."""

from stoker_hot.values import Json
from stoker_store.codec import name_text
from stoker_store.database import Connection
from stoker_store.leases import EXECUTORS
from stoker_store.vault import Vault


async def add_signal(
    connection: Connection,
    vault: Vault,
    project: str,
    root_id: str,
    channel: str,
    body: Json,
    holder: int | None = None,
) -> int:
    """Returns the signal's ordinal. Call it in a transaction.

    With a `holder`, the channel is kept as long as that resource; otherwise as long as any history.
    The first statement waits for any attempt that is parking on the channel, so the second sees it.
    """
    channel = name_text(channel)
    number: int = await connection.fetchval(
        """
        WITH counted AS (
            INSERT INTO channels VALUES ($1, $2, $3, 1, epoch(), $5)
            ON CONFLICT (project, channel)
            DO UPDATE SET signals = channels.signals + 1, at = excluded.at, holder = $5
            RETURNING signals
        )
        INSERT INTO signals (project, channel, number, body) SELECT $1, $2, signals, $4 FROM counted
        RETURNING number
        """,
        project,
        channel,
        root_id,
        vault.seal(body, compress=False),  # So `kept_signals` weighs what a reader must hold.
        holder,
    )
    await connection.execute(
        f"""
        WITH woken AS (
            UPDATE attempts SET channel = NULL, due_at = epoch(), resend_at = NULL
            WHERE channel = $2 AND project = $1 RETURNING 1
        )
        SELECT pg_notify('{EXECUTORS}', '') FROM woken LIMIT 1
        """,
        project,
        channel,
    )
    return number


async def kept_signals(connection: Connection, project: str, channel: str) -> tuple[int, int]:
    """How many the channel holds, and their bytes."""
    ((count, size),) = await connection.fetch(
        "SELECT count(*), coalesce(sum(octet_length(body)), 0) FROM signals"
        " WHERE project = $1 AND channel = $2",
        project,
        name_text(channel),
    )
    return count, size


async def count_arrival(connection: Connection, project: str, root_id: str, resource_id: int) -> int:
    """Returns how many signals have come for the resource in its current hour, this one included.

    The tally is a channel that holds no signals, and whose `at` is the start of that hour.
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
    rows = await connection.fetch(
        "SELECT body FROM signals WHERE project = $1 AND channel = $2 ORDER BY number",
        project,
        name_text(channel),
    )
    return [vault.open(row[0]) for row in rows]
