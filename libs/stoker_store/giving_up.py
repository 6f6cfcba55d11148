"""Ends the operation of a tree that the planner cannot load or step, so that nobody waits for it."""

import time

from stoker_converge.messages import Effects, Event
from stoker_store.codec import progress_from, stack_from
from stoker_store.database import Connection
from stoker_store.steps import seal_step, store_steps
from stoker_store.vault import Vault


async def give_up(connection: Connection, vault: Vault, lease: int, root_id: str, reason: str) -> None:
    """Call it in a transaction. The waiting commands are dropped; resources and outcomes stay as they are."""
    root = await connection.fetchrow(
        "SELECT id, project, progress, version, accepted FROM roots"
        " WHERE id = $1 AND owner = $2 FOR NO KEY UPDATE",
        root_id,
        lease,
    )
    if root is None:
        return
    progress, now = progress_from(vault, root), time.time()
    rows = await connection.fetch(
        "SELECT id, name, created_at, body, accepted, accepted_action FROM stacks"
        " WHERE root_id = $1 AND deleted_at IS NULL AND (status = 'IN_PROGRESS' OR accepted > $2)"
        " ORDER BY depth DESC",
        root_id,
        progress.taken,
    )
    effects = Effects(progress)
    for row in rows:
        stack = stack_from(vault, row)
        stack.action = row["accepted_action"] if row["accepted"] > progress.taken else stack.action
        stack.status, stack.reason, stack.updated_at = "FAILED", reason, now
        progress.sequence += 1
        place = (stack.id, stack.name, stack.name, stack.path)
        event = Event(progress.sequence, now, "stack", *place, stack.action, "FAILED", reason)
        event.physical_id, event.operation = stack.id, root["accepted"]
        effects.stacks.append(stack)
        effects.events.append(event)
    progress.taken, progress.operation, progress.wake_at = root["accepted"], None, None
    progress.queue, progress.chores = [], []
    await store_steps(connection, lease, [seal_step(vault, effects, version=root["version"], working=False)])
