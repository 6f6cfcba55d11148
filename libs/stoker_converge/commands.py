"""Reads each accepted command into an operation, or does at once the little that it asks."""

from dataclasses import replace

from stoker_converge import actions, containers, hooks, lifecycle
from stoker_converge.conduct import Conductor
from stoker_converge.groups import scaling
from stoker_converge.messages import STARTS, Command, CommandKind
from stoker_converge.operation import Kind, Operation
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree

_KINDS: dict[CommandKind, Kind] = {
    "delete": "delete", "abandon": "delete", "check": "check", "suspend": "suspend", "resume": "resume",
    "snapshot": "snapshot",
}  # fmt: skip


def operation_of(command: Command) -> Operation:
    options = command.options
    if command.kind == "abandon":
        options = {"abandon": True}
    elif command.kind == "adopt":
        options = {"adopt": options.get("resources") or {}}
    elif command.kind == "restore":
        options = {"resources": options.get("resources") or {}}
    return Operation(
        _KINDS.get(command.kind, "converge"), STARTS[command.kind], command.stack_id, command.number,
        command.timeout_seconds, command.revision, command.rollback, options, command.trace,
    )  # fmt: skip


def obey(conductor: Conductor, command: Command) -> None:
    tree = conductor.tree
    tree.journal.operation, tree.journal.trace = command.number, command.trace
    if command.kind in ("cancel", "rollback"):
        _cancel(conductor, command)
    elif command.kind in STARTS:
        conductor.request(operation_of(command))
    elif command.kind == "delete_snapshot":
        lifecycle.delete_snapshot(
            tree, command.options.get("resources") or {}, tree.now + command.timeout_seconds
        )
    elif row := tree.rows.get(command.resource_id or 0):
        _for_resource(conductor, command, row)


def _cancel(conductor: Conductor, command: Command) -> None:
    """Sent to a nested stack in the middle of the root's operation, it cancels that operation."""
    tree, walk = conductor.tree, conductor.main
    stack = tree.stacks.get(walk.operation.stack_id if walk else command.stack_id)
    if stack is None:
        return
    undone = (
        walk.operation
        if walk
        else replace(operation_of(replace(command, kind="update")), action=stack.action)
    )
    conductor.drop_queue("Cancelled by a user")
    if walk:
        conductor.fail(walk, "Cancelled by a user")
    if command.kind == "rollback" and undone.kind == "converge":
        conductor.request(conductor.rollback_of(replace(undone, number=command.number, trace=command.trace)))


def _for_resource(conductor: Conductor, command: Command, row: Resource) -> None:
    tree, options = conductor.tree, command.options
    match command.kind:
        case "scale":
            _scale(conductor, command, row)
        case "unset_hook":
            walks = [walk.traversal for walk in conductor.walks]
            hooks.clear(
                tree, row, options["hook"], row.acted if row.acted in walks else max(walks, default=0)
            )
        case "mark":
            _mark(tree, row, options["unhealthy"], options.get("reason"))
        case "abandon_resource":
            for inner in reversed(list(tree.subtree([row]))):
                actions.cancel(tree, inner, "it was abandoned")
                if inner.nested_id:
                    tree.set_stack_status(tree.stacks[inner.nested_id], "DELETE", "COMPLETE", "Abandoned")
                tree.set_status(inner, "DELETE", "COMPLETE", "Abandoned; its object is left as it is")
                tree.remove(inner)
            tree.published.clear()
            conductor.retell()
        case _ if row.action == "SUSPEND":
            tree.announce(row, row.action, row.status, options["reason"], "signal")
        case _:
            tree.announce(row, "SIGNAL", "COMPLETE", tree.scrub(options["reason"], row), "signal")


def _mark(tree: Tree, row: Resource, unhealthy: bool, reason: str | None) -> None:
    if row.status == "IN_PROGRESS" or row.pending or not row.started or row.action == "DELETE":
        tree.announce(row, "SIGNAL", "COMPLETE", f"Not marked: it is {row.action}_{row.status}", "signal")
    elif unhealthy or (row.action, row.status) == ("CHECK", "FAILED"):
        row.broken, row.acted = unhealthy or row.physical_id is None, 0
        if row.nested_id:
            row.data = row.data | {"unhealthy": unhealthy}
        reason = reason or f"A user marked it {'unhealthy' if unhealthy else 'healthy'}"
        tree.set_status(row, "CHECK", "FAILED" if unhealthy else "COMPLETE", reason)


def _scale(conductor: Conductor, command: Command, policy: Resource) -> None:
    tree = conductor.tree
    try:
        if conductor.main or tree.progress.queue:
            raise scaling.Dropped("an operation on the stack is in progress")
        resizing = tree.existing(walk.operation.options["group"] for walk in conductor.scalings)
        group, names, reason, cooldown = scaling.decide(tree, policy, resizing)
    except scaling.Dropped as dropped:
        tree.announce(policy, "SIGNAL", "COMPLETE", f"Dropped: {dropped}", "scaling")
        return
    tree.announce(policy, "SIGNAL", "COMPLETE", f"Scaling {group.path} to {len(names)}", "scaling")
    options = {"group": group.id, "cooldown_seconds": cooldown}
    walk = conductor.launch(
        Operation(
            "scale",
            "UPDATE",
            tree.root.id,
            command.number,
            command.timeout_seconds,
            options=options,
            trace=command.trace,
        )
    )
    group.data = group.data | {"names": names, "capacity": len(names)}
    containers.begin(walk, group, "UPDATE", reason, "scaling")
