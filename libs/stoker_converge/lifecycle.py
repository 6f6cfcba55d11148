"""The operations that leave definitions alone: check, suspend, resume and snapshot."""

from stoker_converge import actions, containers
from stoker_converge.groups.shapes import is_group
from stoker_converge.loop import Halted
from stoker_converge.messages import Task, Verb
from stoker_converge.publish import is_sound, publish_members, republish
from stoker_converge.rows import Resource, Stack
from stoker_converge.tree import Tree
from stoker_converge.walk import Gate, Walk
from stoker_hot.values import JsonMap

_VERBS: dict[str, Verb] = {"check": "read", "suspend": "suspend", "resume": "resume", "snapshot": "snapshot"}


async def each_resource(walk: Walk, stack: Stack) -> None:
    """A check goes on past a failure, to report them all. A suspend goes from users to what they use."""
    tree, kind = walk.tree, walk.operation.kind
    rows = {row.id: row for row in tree.members(stack.id) if row.started and not row.retired}
    after: dict[int, list[int]] = {id: [] for id in rows}
    for row in rows.values() if kind in ("suspend", "resume") else ():
        for used in row.requires:
            if used in rows:
                after[used if kind == "suspend" else row.id].append(row.id if kind == "suspend" else used)
    failed = False

    async def visit(id: int) -> None:
        nonlocal failed
        try:
            await _act(walk, Gate() if kind == "check" else walk.gate, rows[id])
        except Halted:
            if kind != "check":
                raise
            failed = True

    await walk.loop.graph(after, visit)
    owner = tree.owners.get(stack.id)
    if kind == "check":
        publish_members(tree, owner) if owner and is_group(owner.resolved_type) else republish(tree, stack)
    if failed:
        raise Halted


async def _act(walk: Walk, gate: Gate, row: Resource) -> None:
    tree, action = walk.tree, walk.operation.action
    await actions.idle(tree, row)
    gate.check()
    if row.id not in tree.rows or row.action == "DELETE":
        return
    if row.nested_id:
        if (row.acted, row.status) != (walk.traversal, "COMPLETE"):
            containers.begin(walk, row, action, f"{action.capitalize()} of all that it holds")
            try:
                await each_resource(walk, tree.stacks[row.nested_id])
            except Halted:
                containers.fail(walk, [row] if action == "CHECK" else [], "")
                raise
            containers.complete(walk, row, "All that it holds is done")
    elif row.acted == walk.traversal:
        if row.status == "FAILED":
            walk.halt(gate)
    elif not is_sound(row) and row.action not in ("SUSPEND", "RESUME"):
        if action == "CHECK":
            walk.fail(gate, row, action, row.reason or "It is not complete")
    elif action == "CHECK" or not (
        row.external or (action == "RESUME" and row.action not in ("SUSPEND", "RESUME"))
    ):
        row.broken &= action not in ("SUSPEND", "RESUME")  # Trying again is the cure for those.
        actions.dispatch(
            walk, row, _VERBS[walk.operation.kind], action, f"{action.capitalize()} was asked for"
        )
        await actions.succeed(walk, gate, row)


async def read_live_attributes(walk: Walk, stack: Stack) -> None:
    """A later resource may have changed them, as a floating IP changes its server's addresses."""
    tree = walk.tree
    live = {
        name for name, schema in tree.catalog.items() if any(one.live for one in schema.attributes.values())
    }
    rows = [
        row for row in tree.subtree(tree.members(stack.id)) if row.resolved_type in live and not row.retired
    ]
    rows = [row for row in rows if is_sound(row) and not any(one.retired for one in tree.ancestors(row))]

    async def read(id: int) -> None:
        row = tree.rows[id]
        if row.refreshed != walk.traversal and not row.pending:
            row.refreshed = walk.traversal
            actions.dispatch(walk, row, "read", None)
        await actions.idle(tree, row)

    await walk.loop.each([row.id for row in rows], read)
    holders = dict.fromkeys(one.stack_id for row in rows for one in (row, *tree.ancestors(row)))
    for id in sorted(holders, key=lambda id: -tree.stacks[id].depth):
        republish(tree, tree.stacks[id])


def snapshot_of(walk: Walk, stack: Stack) -> JsonMap:
    tree = walk.tree
    return {
        row.path: {
            "id": row.id, "name": row.name, "type": row.resolved_type, "physical_id": row.physical_id,
            "properties": row.properties, "restore": row.snapshot,
        }
        for row in tree.subtree(tree.members(stack.id))
        if (row.acted, row.action, row.status) == (walk.traversal, "SNAPSHOT", "COMPLETE") and row.snapshot
    }  # fmt: skip


def delete_snapshot(tree: Tree, resources: JsonMap, deadline: float) -> None:
    """From what the snapshot stored, since the resources themselves may be gone."""
    for path, entry in resources.items():
        schema = tree.catalog.get(entry["type"])
        task = Task(
            tree.next_id(),
            entry["id"],
            "delete_snapshot",
            entry["type"],
            schema.pool if schema else "default",
            tree.token(entry["id"]),
            tree.root.id,
            tree.root.name,
            entry["name"],
            path,
            deadline,
            entry["properties"],
            entry["restore"],
            entry["physical_id"],
            detached=True,
        )
        tree.journal.effects.tasks.append(task)
