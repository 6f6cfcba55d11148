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
        vault.seal(body),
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


async def read_signals(connection: Connection, vault: Vault, project: str, channel: str) -> list[Json]:
    rows = await connection.fetch(
        "SELECT body FROM signals WHERE project = $1 AND channel = $2 ORDER BY number",
        project,
        name_text(channel),
    )
    return [vault.open(row[0]) for row in rows]
