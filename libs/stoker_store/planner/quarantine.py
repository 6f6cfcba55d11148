"""Marks a tree that planners cannot load or step.

Nothing else changes: its commands, outcomes and attempts stay, and the planner keeps trying. The API shows
the reason on the root stack, and the reaper counts such trees for an alert. A stored step clears the mark.
"""

from stoker_store.core.columns import text
from stoker_store.core.database import Connection


async def quarantine(connection: Connection, lease: int, root_id: str, reason: str) -> None:
    """Mark the tree, unless another planner has taken it over."""
    await connection.execute(
        "UPDATE roots SET quarantine_reason = $3 WHERE id = $1 AND owner = $2", root_id, lease, text(reason)
    )
