"""Hands one action at a time to the executors, and takes its outcome into the row.

An outcome is applied from what the row stored at dispatch, so it lands whether or not the traversal
that asked for it is still running.
"""

from stoker_converge.loop import Future
from stoker_converge.messages import Outcome, Task, Verb
from stoker_converge.rows import Action, Resource
from stoker_converge.tree import Tree
from stoker_converge.walk import Gate, Walk
from stoker_hot.values import JsonMap, same

SWEEP_SECONDS = 3600
_DONE = {
    "create": "Created", "adopt": "Adopted", "update": "Updated in place", "delete": "Deleted",
    "read": "It matches its definition", "suspend": "Suspended", "resume": "Resumed",
    "snapshot": "Snapshot taken",
}  # fmt: skip


def task_for(tree: Tree, row: Resource, verb: Verb, deadline: float) -> Task:
    schema = tree.catalog.get(row.resolved_type)
    task = Task(
        tree.next_id(), row.id, verb, row.resolved_type, schema.pool if schema else "default",
        tree.token(row.id), row.stack_id, tree.stacks[row.stack_id].name, row.name, row.path, deadline,
        row.properties, physical_id=row.physical_id, attributes=row.attributes, data=row.data,
        metadata=row.metadata, orphaned=row.orphaned, trace=tree.journal.trace,
    )  # fmt: skip
    for name, attribute in schema.attributes.items() if schema else ():
        if attribute.on_request and any(
            library.may_read_attribute(name) for library in tree.libraries.values()
        ):
            task.asked = [*task.asked, name]
    tree.journal.effects.tasks.append(task)
    return task


def dispatch(
    walk: Walk,
    row: Resource,
    verb: Verb,
    action: Action | None,
    reason: str = "",
    takes: JsonMap | None = None,
) -> Task:
    """With no `action` the task leaves the row's status as it is."""
    tree = walk.tree
    task = task_for(tree, row, verb, walk.operation.deadline)
    row.pending = {"id": task.id, "verb": verb, "action": action, "by": walk.traversal, **(takes or {})}
    if verb == "update":
        row.pending["was"] = [row.action, row.status, row.reason, row.acted, row.requires]
    if action:
        row.acted = walk.traversal
        tree.set_status(row, action, "IN_PROGRESS", reason, attempt=1)
    else:
        tree.save(row)
    return task


def outcome_of(tree: Tree, row: Resource) -> Future[Outcome]:
    if row.id not in tree.outcomes:
        tree.outcomes[row.id] = Future()
    return tree.outcomes[row.id]


async def idle(tree: Tree, row: Resource) -> None:
    while row.pending:
        await outcome_of(tree, row)


async def succeed(walk: Walk, gate: Gate, row: Resource) -> Outcome:
    """Waits for the task that was just dispatched, and halts unless it ended well."""
    outcome = await outcome_of(walk.tree, row)
    if walk.has_failed(row):
        walk.halt(gate)
    return outcome


async def run_quietly(walk: Walk, gate: Gate, row: Resource, verb: Verb) -> None:
    """A step of an update that the row's status shows only if it fails."""
    gate.check()
    dispatch(walk, row, verb, None, takes={"traversal": walk.traversal})
    await succeed(walk, gate, row)


def cancel(tree: Tree, row: Resource, why: str) -> None:
    if row.pending and "cancelled" not in row.pending:
        row.pending = row.pending | {"cancelled": why}
        tree.save(row)
        tree.journal.effects.cancels.append(row.pending["id"])


def apply(tree: Tree, outcome: Outcome, sweep_delay: float) -> Resource | None:
    """Returns the row, unless the outcome is for a task that nothing waits for."""
    row = tree.rows.get(outcome.resource_id)
    if row is None or row.pending is None or row.pending["id"] != outcome.task_id:
        return None
    pending = row.pending
    if outcome.reason:
        outcome.reason = tree.scrub(outcome.reason, row)
    if pending["verb"] == "create" and (outcome.unsure or outcome.kind == "lost"):
        row.orphaned = True
    if outcome.kind in ("lost", "retry"):
        _retrying(tree, row, pending["action"], outcome)
        return row
    row.pending = None
    if pending["verb"] == "adopt":  # An object that could not be adopted is not ours to delete.
        row.physical_id = (outcome.physical_id or pending["physical_id"]) if outcome.kind == "done" else None
    elif outcome.physical_id is not None and pending["verb"] in ("create", "update"):
        row.physical_id = outcome.physical_id
    if outcome.kind == "done" or (outcome.kind, pending["verb"]) == ("gone", "delete"):
        _done(tree, row, pending, outcome)
    elif (outcome.kind, pending["verb"]) == ("replace", "update"):
        row.action, row.status, row.reason, row.acted, requires = pending["was"]
        row.declined = {
            "traversal": pending["by"],
            "properties": pending["properties"],
            "why": outcome.reason,
        }
        tree.require(row, requires)
        tree.announce(
            row, "UPDATE", "COMPLETE", "Not updated: it needs a replacement", attempt=outcome.attempt
        )
    else:
        _failed(tree, row, pending, outcome)
    if row.orphaned and pending["verb"] == "create":
        sweep = task_for(tree, row, "sweep", tree.now + sweep_delay + SWEEP_SECONDS)
        sweep.detached, sweep.not_before = True, tree.now + sweep_delay
    tree.save(row)
    if pending["verb"] == "delete" and row.status == "COMPLETE" and not pending["stays"]:
        tree.remove(row)
    if waiting := tree.outcomes.pop(row.id, None):
        waiting.set(outcome)
    return row


def _retrying(tree: Tree, row: Resource, action: Action | None, outcome: Outcome) -> None:
    if action:
        lost = outcome.kind == "lost"
        tree.announce(
            row, action, "FAILED", outcome.reason, "executor_lost" if lost else "resource", outcome.attempt
        )
        following = outcome.attempt + 1
        tree.set_status(row, action, "IN_PROGRESS", f"Attempt {following} goes on with it", attempt=following)


def _done(tree: Tree, row: Resource, pending: JsonMap, outcome: Outcome) -> None:
    verb, reason = pending["verb"], _DONE.get(pending["verb"], "")
    if outcome.attributes is not None:
        row.attributes = outcome.attributes
    if outcome.data is not None:
        row.data = outcome.data
    if verb == "update":
        row.properties, row.metadata, row.drift = pending["properties"], pending["metadata"], None
        row.attempted = row.declined = None
        tree.require(row, pending["requires"])
    elif verb in ("prepare_replace", "undo_prepare"):
        row.prepared = verb == "prepare_replace"
    elif verb == "snapshot":
        row.snapshot = outcome.observed
    elif verb == "read":
        observed = (outcome.observed or {}).items()
        differs = {
            key: real
            for key, real in observed
            if key in row.properties and not same(real, row.properties[key])
        }
        row.drift = None if row.external else differs or None
        if row.drift and pending["action"]:
            reason = f"It differs from its definition in {', '.join(row.drift)}"
            tree.set_status(row, pending["action"], "FAILED", reason, attempt=outcome.attempt)
            return
    if pending["action"]:
        tree.set_status(row, pending["action"], "COMPLETE", reason, attempt=outcome.attempt)


def _failed(tree: Tree, row: Resource, pending: JsonMap, outcome: Outcome) -> None:
    reason = outcome.reason
    if outcome.kind == "cancelled":
        reason = f"Cancelled: {pending.get('cancelled', reason)}"
    elif outcome.kind == "gone":
        reason = f"Its object no longer exists: {reason}" if reason else "Its object no longer exists"
    if "traversal" in pending and outcome.kind == "gone":
        row.broken = True
        tree.set_status(row, "CHECK", "FAILED", reason)
    elif "traversal" in pending:
        row.acted = pending["traversal"]
        tree.set_status(row, "UPDATE", "FAILED", reason)
    elif pending["action"]:
        schema, verb = tree.catalog.get(row.resolved_type), pending["verb"]
        repairs = schema is not None and schema.repairs and verb in ("update", "suspend", "resume")
        row.broken |= outcome.kind == "gone" or not (repairs or verb in ("read", "snapshot"))
        if repairs and verb == "update":
            row.attempted = (row.attempted or {}) | pending["properties"]
        tree.set_status(row, pending["action"], "FAILED", reason, attempt=outcome.attempt)
