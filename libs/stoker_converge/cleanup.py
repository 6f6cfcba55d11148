"""Deletes rows in an order that leaves nothing without what it uses."""

from collections.abc import Collection, Iterable

from stoker_converge import actions, containers, order
from stoker_converge.hooks import pause_at
from stoker_converge.loop import Future
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree
from stoker_converge.walk import Gate, Walk

EARLY = ("eager", "delete_first")


def retire(walk: Walk, row: Resource) -> None:
    if not row.started:
        walk.mark_passed(row)
        walk.tree.remove(row)
    elif not row.retired:
        row.retired = walk.traversal
        walk.tree.save(row)


def cancel_work(tree: Tree, rows: Iterable[Resource], why: str, sparing: int = 0) -> None:
    """Of these rows and all inside them, but for deletes, and what the traversal `sparing` has started."""
    for row in tree.subtree(rows) if tree.running else ():
        if row.pending and row.pending["verb"] != "delete" and row.pending["by"] != sparing:
            actions.cancel(tree, row, why)


def _why_kept(walk: Walk, row: Resource) -> str | None:
    """Why the row is only forgotten, and its object left alone."""
    if walk.operation.options.get("abandon"):
        return "Abandoned; its object is left as it is"
    if row.external:
        return "Forgotten; its object is external"
    retained = any(other.deletion_policy == "Retain" for other in (row, *walk.tree.ancestors(row)))
    return "Retained by a deletion_policy" if retained and row.physical_id is not None else None


def _why_deleted(row: Resource) -> str:
    return "It was replaced or removed" if row.retired else "Its stack is being deleted"


async def _delete_leaf(walk: Walk, gate: Gate, row: Resource) -> None:
    tree = walk.tree
    kept = _why_kept(walk, row)
    if row.hooks and row.started and not kept and row.action != "DELETE":
        await pause_at(walk, gate, row, "pre-delete")
    await actions.idle(tree, row)
    if row.id not in tree.rows:
        return
    if walk.has_failed(row) and row.action == "DELETE":
        walk.halt(gate)
    gate.check()
    if not row.started or (kept := _why_kept(walk, row)):
        if row.started:
            tree.set_status(row, "DELETE", "COMPLETE", kept or "")
        tree.remove(row)
        return
    if (
        row.deletion_policy == "Snapshot"
        and not row.broken
        and (row.action, row.acted) != ("SNAPSHOT", walk.traversal)
    ):
        actions.dispatch(walk, row, "snapshot", "SNAPSHOT", "Its deletion_policy asks for a snapshot")
        await actions.succeed(walk, gate, row)
    pauses = "post-delete" in row.hooks and not walk.dry
    if (row.action, row.status) != ("DELETE", "COMPLETE"):
        actions.dispatch(walk, row, "delete", "DELETE", _why_deleted(row), {"stays": pauses})
        await actions.succeed(walk, gate, row)
    if row.id in tree.rows:
        await pause_at(walk, gate, row, "post-delete")
        tree.remove(row)


async def delete_node(walk: Walk, gate: Gate, node: int) -> None:
    tree = walk.tree
    if (row := tree.rows.get(node // 2)) is None:
        return
    # An early clean-up and the final one may both get here.
    await walk.lock(node)
    try:
        if row.id not in tree.rows:
            return
        gate.check()
        if not row.nested_id:
            await _delete_leaf(walk, gate, row)
        elif node == order.first_node(row):
            if row.action != "DELETE":
                await pause_at(walk, gate, row, "pre-delete")
            containers.begin(walk, row, "DELETE", _why_deleted(row))
        else:
            containers.complete(walk, row, "Deleted, with all that it held")
            await pause_at(walk, gate, row, "post-delete")
            tree.remove(row)
    finally:
        walk.unlock(node)


class Deletion:
    """A set of rows to delete, with all that is inside them, and the graph of their users."""

    def __init__(self, tree: Tree, rows: Iterable[Resource]) -> None:
        self.tree = tree
        self.doomed = {row.id: row for row in tree.subtree(rows)}
        self.graph = order.graph_above(tree, map(order.last_node, self.doomed.values()))

    def spare_what_is_used_by(self, staying: Collection[int], graph: order.Graph | None = None) -> None:
        """A nested stack is spared whole or not at all, so that it can still be taken back."""
        while spared := order.held_up(graph or self.graph, staying) & self.doomed.keys():
            for id in spared:
                del self.doomed[id]
            staying = spared

    def spare_what_is_in_use(self, stuck: Collection[int]) -> None:
        """For a clean-up of part of the tree, where other users are retired or have not moved on."""
        staying = set()
        for row in self.tree.existing({node // 2 for node in self.graph} - self.doomed.keys()):
            behind = row.id in stuck or row.retired or any(id in self.doomed for id in row.requires)
            if behind and (row.physical_id is not None or row.pending or row.orphaned):
                staying.add(row.id)
        if staying:
            self.spare_what_is_used_by(staying, order.values_only(self.tree, self.graph))

    async def run(self, walk: Walk, gate: Gate) -> None:
        cancel_work(self.tree, [row for row in self.doomed.values() if row.pending], "it is being deleted")
        order.untangle(self.tree, self.graph, self.doomed)

        async def clear(node: int) -> None:
            if node // 2 in self.doomed:
                await delete_node(walk, gate, node)

        await walk.loop.graph(self.graph, clear)


def delete_eagerly(walk: Walk, row: Resource) -> None:
    """Deletes it during the forward walk, once all its users have moved on, directly or not.

    If some never do, because they are deferred or in a cycle, the final clean-up takes it.
    """
    rows = list(walk.tree.subtree([row]))
    for inner in rows:
        walk.eager.add(inner.id)
        walk.mark_passed(inner)
    _cleared(walk, order.last_node(row))


def _cleared(walk: Walk, node: int) -> Future[None]:
    if node not in walk.clearing:
        walk.clearing[node] = Future()
        walk.loop.spawn(_clear(walk, node))
    return walk.clearing[node]


async def _clear(walk: Walk, node: int) -> None:
    tree, id = walk.tree, node // 2
    if id in tree.rows and id not in walk.passed:
        await walk.passing.setdefault(id, Future())
    while id in tree.rows:  # A user that `delete_first` takes leaves its own users in its place.
        users = [_cleared(walk, user) for user in order.users(tree, node)]
        if all(user.done for user in users):
            break
        for user in users:
            await user
    if id in walk.eager:
        await delete_node(walk, walk.gate, node)
    elif id in tree.retired:
        return
    walk.clearing[node].set(None)
