"""The status of nested stacks and groups. The owning resource and its stack move together."""

from collections.abc import Iterable

from stoker_converge.groups.shapes import is_group
from stoker_converge.journal import MAX_REASON_CHARS, EventKind
from stoker_converge.publish import publish_members, republish
from stoker_converge.rows import Action, Resource
from stoker_converge.walk import Walk

_CHANGING: tuple[Action, ...] = ("CREATE", "ADOPT", "UPDATE")


def started_reason(action: Action) -> str:
    return f"Stack {action} started"


def completed_reason(action: Action) -> str:
    return f"Stack {action} completed successfully"


def failed_reason(action: Action, failures: Iterable[tuple[str, str]]) -> str:
    """Names each failed resource by its path, for as long as there is room."""
    parts = [f"{path}: {cause}"[:1000] if path else cause for path, cause in failures]
    room = MAX_REASON_CHARS - 100
    for index, part in enumerate(parts):
        if (room := room - len(part) - 2) < 0 and index:
            parts[index:] = [f"and {len(parts) - index} more"]
            break
    return f"Resource {action} failed: {'; '.join(parts)}"


def failures(walk: Walk) -> list[tuple[str, str]]:
    """The causes, in the order that they came; a nested stack that only shows another's is left out."""
    rows = (row for row in walk.tree.failed.values() if row.acted == walk.traversal)
    return [
        (row.path, row.reason) for row in rows if not (row.nested_id and row.data.get("echo"))
    ] + walk.errors


def begin(walk: Walk, row: Resource, action: Action, reason: str, kind: EventKind = "resource") -> None:
    tree = walk.tree
    stack = tree.stacks[row.nested_id] if row.nested_id else tree.add_stack(row)
    if (row.acted, row.action, row.status) != (walk.traversal, action, "IN_PROGRESS"):
        row.broken |= not row.started  # Until it is whole, no group may publish it.
        row.acted, row.started = walk.traversal, True
        row.data = {key: value for key, value in row.data.items() if key != "echo"}
        tree.set_status(row, action, "IN_PROGRESS", reason, kind)
        if stack.id != walk.operation.stack_id:
            tree.set_stack_status(stack, action, "IN_PROGRESS", started_reason(action))


def complete(walk: Walk, row: Resource, reason: str, kind: EventKind = "resource") -> None:
    assert row.nested_id
    tree = walk.tree
    if row.status != "COMPLETE":
        row.broken &= row.action not in _CHANGING
        if row.nested_id != walk.operation.stack_id or row.action == "DELETE":
            tree.set_stack_status(
                tree.stacks[row.nested_id], row.action, "COMPLETE", completed_reason(row.action)
            )
        tree.set_status(row, row.action, "COMPLETE", reason, kind)


def fail(walk: Walk, rows: Iterable[Resource], otherwise: str, kind: EventKind = "resource") -> None:
    """Ends those that are still in progress, innermost first, each with the failures inside it."""
    tree = walk.tree
    rows = [row for row in rows if row.id in tree.opened]
    inside: dict[str, list[tuple[str, str]]] = {row.path: [] for row in rows}
    for path, cause in failures(walk) if rows else ():
        for end in (index for index, char in enumerate(path) if char == "."):
            if path[:end] in inside:
                inside[path[:end]].append((path, cause))
    for row in sorted(rows, key=lambda row: -tree.stacks[row.stack_id].depth):
        found = inside[row.path]
        end_failed(walk, row, failed_reason(row.action, found) if found else otherwise, kind)
        row.data = row.data | {"echo": True}


def end_failed(walk: Walk, row: Resource, reason: str, kind: EventKind = "resource") -> None:
    assert row.nested_id
    tree = walk.tree
    stack = tree.stacks[row.nested_id]
    row.broken |= row.action in _CHANGING
    if is_group(row.resolved_type):
        publish_members(tree, row)
    elif not stack.settled:
        republish(tree, stack)
    if stack.id != walk.operation.stack_id:
        tree.set_stack_status(stack, row.action, "FAILED", reason)
    tree.set_status(row, row.action, "FAILED", reason, kind)
