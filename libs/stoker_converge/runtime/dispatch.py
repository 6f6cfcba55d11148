"""Queues tasks for executors, waits for them and cancels them. A resource has one task at a time."""

from stoker_converge.model.identifiers import derive_action_id
from stoker_converge.model.rows import InFlight, PendingUpdate, Resource
from stoker_converge.model.tasks import Outcome, Task
from stoker_converge.model.terms import Action, Verb
from stoker_converge.model.transitions import ResourceTrigger
from stoker_converge.primitives.scheduler import Future
from stoker_converge.runtime.guards import is_protected
from stoker_converge.runtime.traversal import CancelScope, Traversal
from stoker_converge.state.tree import Tree


def queue_task(tree: Tree, row: Resource, verb: Verb, deadline: float) -> Task:
    """Queue a task from the row's stored values. The caller may change the task until the step ends."""
    schema, task_id, token = tree.catalog.get(row.resolved_type), tree.next_id(), row.token(tree.root.id)
    task = Task(
        id=task_id,
        action_id=derive_action_id(token, task_id, tree.salt),
        resource_id=row.id,
        verb=verb,
        type=row.resolved_type,
        schema_version=row.schema_version,
        pool=schema.pool if schema else "default",
        token=token,
        stack_id=row.stack_id,
        stack_name=tree.stacks[row.stack_id].name,
        name=row.name,
        path=row.path,
        deadline=deadline,
        properties=row.properties,
        physical_id=row.physical_id,
        attributes=row.attributes,
        data=row.data,
        metadata=row.metadata,
        may_have_duplicates=row.may_have_duplicates,
        trace=tree.recorder.trace,
    )
    for name, attribute in schema.attributes.items() if schema else ():
        if attribute.on_request and any(each.may_read_attribute(name) for each in tree.templates.values()):
            task.requested_attributes.append(name)
    tree.recorder.effects.tasks.append(task)
    return task


def start(
    traversal: Traversal,
    row: Resource,
    verb: Verb,
    action: Action | None,
    reason: str = "",
    *,
    update: PendingUpdate | None = None,
    adopted_id: str | None = None,
    keep_row: bool = False,
    part_of_update: bool = False,
) -> Task:
    """Queue a task for the row, and set the row's status to `action`, IN_PROGRESS.

    With no `action` the status stays as it is. The keyword arguments are fields of `InFlight`.
    """
    tree = traversal.tree
    task = queue_task(tree, row, verb, traversal.operation.deadline)
    row.in_flight = InFlight(
        task_id=task.id,
        verb=verb,
        action=action,
        traversal=traversal.number,
        update=update,
        adopted_id=adopted_id,
        keep_row=keep_row,
        part_of_update=part_of_update,
        never_taints=update is not None and (traversal.operation.is_repair or is_protected(tree, row)),
    )
    if action:
        row.last_action_traversal = traversal.number
        tree.set_status(row, ResourceTrigger.DISPATCHED, action, "IN_PROGRESS", reason, attempt=1)
    else:
        tree.save(row)
    return task


def _next_outcome(tree: Tree, row: Resource) -> Future[Outcome]:
    if row.id not in tree.outcome_waits:
        tree.outcome_waits[row.id] = Future()
    return tree.outcome_waits[row.id]


async def until_idle(tree: Tree, row: Resource) -> None:
    """Wait until the row has no task in flight."""
    while row.in_flight:
        await _next_outcome(tree, row)


async def until_succeeded(traversal: Traversal, cancel_scope: CancelScope, row: Resource) -> Outcome:
    """Wait for the task that was just started, and halt if it failed."""
    outcome = await _next_outcome(traversal.tree, row)
    if traversal.has_failed(row):
        cancel_scope.halt()
    return outcome


async def run_as_part_of_update(
    traversal: Traversal, cancel_scope: CancelScope, row: Resource, verb: Verb
) -> None:
    """Run a task that prepares an update. The row's status shows the task only if the task fails."""
    cancel_scope.check()
    start(traversal, row, verb, None, part_of_update=True)
    await until_succeeded(traversal, cancel_scope, row)


def cancel(tree: Tree, row: Resource, reason: str) -> None:
    """Ask the executor to stop the row's task, if it has one. The task still ends with an outcome."""
    if row.in_flight and row.in_flight.cancel_reason is None:
        row.in_flight.cancel_reason = reason
        tree.save(row)
        tree.recorder.effects.cancels.append(row.in_flight.task_id)
