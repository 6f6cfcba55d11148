"""Counts drift, scans, freezes and plans for the reaper's gauges."""

from collections.abc import Collection
from typing import NamedTuple

from stoker_store.core.database import Connection


class UpkeepCounts(NamedTuple):
    drifted_resources: int
    stacks_with_warnings: int
    scan_lag_seconds: float
    freezes: int
    plans_awaiting_approval: int


async def upkeep_counts(connection: Connection, served_pools: Collection[str]) -> UpkeepCounts:
    row = await connection.fetchrow(
        """
        SELECT coalesce(sum(drifted), 0), count(warning),
            (SELECT greatest(max(epoch() - coalesce(s.started_at + r.drift_seconds, s.due_at)), 0)
             FROM scans s JOIN roots r ON r.id = s.root_id
             WHERE due_at < (SELECT epoch()) AND check_id IS NULL AND pool = ANY($1)),
            (SELECT count(*) FROM freezes f LEFT JOIN roots r ON r.id = f.root_id WHERE r.deleted_at IS NULL),
            (SELECT count(*) FROM plans p JOIN roots r ON r.id = p.root_id
             WHERE r.requires_approval AND p.serial = r.serial AND p.body IS NOT NULL AND p.approver IS NULL
                 AND p.expires_at > epoch())
        FROM roots WHERE (drifted > 0 OR warning IS NOT NULL) AND deleted_at IS NULL
        """,
        list(served_pools),
    )
    assert row is not None
    return UpkeepCounts(*row)
