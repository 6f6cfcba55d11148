"""Sets the status of containers (nested stacks and groups), on the owning resource and its stack together.

The exception is a stack to which the running operation was sent: `OperationManager` sets its status.
"""

from collections.abc import Iterable

from stoker_converge.container_types.group_spec import is_group
from stoker_converge.model.events import EventKind
from stoker_converge.model.rows import Resource
from stoker_converge.model.terms import Action
from stoker_converge.model.transitions import ResourceTrigger, StackTrigger
from stoker_converge.runtime import reasons
from stoker_converge.runtime.traversal import Failure, Traversal
from stoker_converge.state.publish import publish_members, republish

_CHANGING_ACTIONS: tuple[Action, ...] = ("CREATE", "ADOPT", "UPDATE")


def begin(
    traversal: Traversal, row: Resource, action: Action, reason: str, kind: EventKind = "resource"
) -> None:
    """Set the container IN_PROGRESS, and add its stack if it has none yet."""
    tree = traversal.tree
    if not row.started:
        tree.mark_started(row)
        row.tainted = True  # Until the container is complete, no group may publish it.
    stack = tree.stacks[row.nested_id] if row.nested_id else tree.add_stack(row)
    if not (traversal.acted_on(row) and (row.action, row.status) == (action, "IN_PROGRESS")):
        row.last_action_traversal, row.failure_is_inherited = traversal.number, False
        tree.set_status(row, ResourceTrigger.OPENED, action, "IN_PROGRESS", reason, kind=kind)
        if stack.id != traversal.operation.stack_id:
            tree.set_stack_status(stack, StackTrigger.STARTED, action, "IN_PROGRESS", reasons.started(action))


def complete(traversal: Traversal, row: Resource, reason: str, kind: EventKind = "resource") -> None:
    """Set the container COMPLETE."""
    assert row.nested_id
    tree, action = traversal.tree, row.action
    if row.status != "COMPLETE":
        row.tainted &= action not in _CHANGING_ACTIONS
        if row.nested_id != traversal.operation.stack_id or action == "DELETE":
            stack = tree.stacks[row.nested_id]
            tree.set_stack_status(
                stack, StackTrigger.SUCCEEDED, action, "COMPLETE", reasons.completed(action)
            )
        tree.set_status(row, ResourceTrigger.MEMBERS_SUCCEEDED, action, "COMPLETE", reason, kind=kind)


def fail(traversal: Traversal, row: Resource, reason: str, kind: EventKind = "resource") -> None:
    """Set the container FAILED, and publish what is healthy inside it."""
    assert row.nested_id
    tree = traversal.tree
    stack = tree.stacks[row.nested_id]
    row.tainted |= row.action in _CHANGING_ACTIONS
    if is_group(row.resolved_type):
        publish_members(tree, row)
    elif not stack.settled_binding:
        republish(tree, stack)
    if stack.id != traversal.operation.stack_id:
        tree.set_stack_status(stack, StackTrigger.FAILED, row.action, "FAILED", reason)
    tree.set_status(row, ResourceTrigger.MEMBERS_FAILED, row.action, "FAILED", reason, kind=kind)


def fail_open(traversal: Traversal, rows: Iterable[Resource], default_reason: str) -> None:
    """Fail those of the rows that are containers in progress, innermost first.

    Each one's reason lists the failures inside it, or is `default_reason` if there are none.
    """
    tree = traversal.tree
    rows = [row for row in rows if row.id in tree.open_containers]
    inside: dict[str, list[Failure]] = {row.path: [] for row in rows}
    for failure in reasons.failures_of(traversal) if rows else ():
        for end in (index for index, char in enumerate(failure.path) if char == "."):
            if failure.path[:end] in inside:
                inside[failure.path[:end]].append(failure)
    for row in sorted(rows, key=lambda row: -tree.stacks[row.stack_id].depth):
        found = inside[row.path]
        fail(traversal, row, reasons.failed(row.action, found) if found else default_reason)
        row.failure_is_inherited = True
