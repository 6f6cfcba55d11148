"""Stores a tree's drift policy, and keeps a periodic scan for each pool while anything in it is watched."""

from collections.abc import Collection
from typing import NamedTuple

from stoker_converge.model.terms import DriftMode
from stoker_store.core.database import Connection
from stoker_store.core.leases import notify_executors


class WatchStatus(NamedTuple):
    """The state of a tree's periodic scans."""

    last_scan_at: float | None
    unreadable: int
    """How many objects the last scans could not read."""


async def set_policy(
    connection: Connection, root_id: str, mode: DriftMode, seconds: int, pools: Collection[str]
) -> None:
    """Store the policy. If the tree is watched, its next scan is due at once."""
    is_watched = await connection.fetchval(
        "UPDATE roots SET drift_mode = $2, drift_seconds = $3 WHERE id = $1"
        " RETURNING drift_mode <> 'off' OR overrides_drift",
        root_id,
        mode,
        seconds,
    )
    await connection.execute("DELETE FROM scans WHERE root_id = $1 AND check_id IS NULL", root_id)
    if is_watched:
        await _watch(connection, root_id, pools)


async def watch_overrides(connection: Connection, root_id: str, pools: Collection[str]) -> None:
    """Scan the tree from now on whatever its policy, because a resource may have a mode of its own."""
    await connection.execute("UPDATE roots SET overrides_drift = true WHERE id = $1", root_id)
    await _watch(connection, root_id, pools)


async def _watch(connection: Connection, root_id: str, pools: Collection[str]) -> None:
    await connection.execute(
        "INSERT INTO scans (root_id, pool, due_at) SELECT $1, unnest($2::text[]), epoch()"
        " ON CONFLICT DO NOTHING",
        root_id,
        sorted(pools),
    )
    await notify_executors(connection)


async def watch_status(connection: Connection, root_id: str) -> WatchStatus:
    row = await connection.fetchrow(
        "SELECT min(finished_at), coalesce(sum(last_unreadable), 0) FROM scans"
        " WHERE root_id = $1 AND check_id IS NULL",
        root_id,
    )
    assert row is not None
    return WatchStatus(*row)
