"""The `delete_first` clean-up policy: delete a resource before its replacement is created.

A dependent that is updated in place goes without the resource for a while, as the policy asks. A dependent
that is itself replaced or removed must be deleted even earlier, and its own policy must allow that.
"""

from collections.abc import Mapping
from typing import NamedTuple

from stoker_converge.destroy import order
from stoker_converge.destroy.cleanup import Deletion, retire
from stoker_converge.model.operations import PlannedDeletion
from stoker_converge.model.rows import Resource
from stoker_converge.runtime.traversal import StackContext, Traversal
from stoker_converge.state.tree import Tree


class Cascade(NamedTuple):
    """The dependents that must be deleted before a `delete_first` resource."""

    rows: list[Resource]
    cycle: list[str] | None
    """If a dependent's policy forbids that: the steps that would wait for each other."""


def cascade(
    tree: Tree, row: Resource, planned: Mapping[int, PlannedDeletion], batch_group_id: int | None
) -> Cascade:
    """Find the dependents of the row that the operation will delete, directly or through other rows.

    `batch_group_id` is the group, if any, that has already withdrawn the row from the group's dependents.
    """
    rows: list[Resource] = []
    cycle = None
    seen = {order.first_node(row)}
    unseen = [(order.first_node(row), row)]
    while unseen:
        node, dependency = unseen.pop()
        for next_node in order.predecessors(tree, node):
            dependent = tree.rows[next_node.row_id]
            same_stack = dependent.stack_id == dependency.stack_id
            edge_is_old = same_stack and dependency.id not in dependent.requires
            if next_node in seen or dependent.id == batch_group_id or edge_is_old:
                continue
            seen.add(next_node)
            deletion = planned.get(dependent.id)
            # Edges across a stack boundary are coarse, so there only a dependent with a new value counts.
            if deletion and (same_stack or deletion.for_unknown_value):
                if _may_be_deleted_first(tree, dependent, planned):
                    rows.append(dependent)
                    unseen.append((order.first_node(dependent), dependent))
                else:
                    cycle = cycle or _describe_cycle(row, dependent, deletion)
            elif dependent.nested_id:
                unseen.append((next_node, dependency))
    return Cascade(rows, cycle)


def _may_be_deleted_first(tree: Tree, row: Resource, planned: Mapping[int, PlannedDeletion]) -> bool:
    """Return whether the row's policy allows a delete now. `eager` never deletes an object that is in use."""
    deletion = planned[row.id]
    if deletion.cleanup != "eager" or deletion.replaced:
        return deletion.cleanup == "delete_first"
    dependents = tree.existing(tree.dependents.get(row.id, ()))
    return all(other.id in planned or row.id not in other.requires for other in dependents)


def _describe_cycle(row: Resource, dependent: Resource, deletion: PlannedDeletion) -> list[str]:
    return [
        f"delete {row.path} (delete_first)",
        f"create the new {row.path}",
        *([f"create the new {dependent.path}"] if deletion.replaced else []),
        f"delete {dependent.path} ({deletion.cleanup}), which uses {row.path}",
        f"delete {row.path} (delete_first)",
    ]


async def delete_old_generations(traversal: Traversal, context: StackContext, name: str) -> None:
    """Delete the retired generations of a name, and the dependents that must go before them."""
    tree, inherited = traversal.tree, context.inherited
    to_delete = [row for row in tree.generations(context.stack.id, name) if row.retired]
    if not (traversal.is_dry_run or inherited.refreshing):
        for row in list(to_delete):
            if any(tree.dependents.get(one.id) for one in (row, *tree.ancestors(row))):
                to_delete += cascade(tree, row, traversal.planned_deletions(), inherited.batch_group_id).rows
    for row in to_delete:
        retire(traversal, row)
    # Both directions, so that edges pass along a whole chain of these rows whatever their order.
    for row in tree.existing(row.id for row in (*to_delete, *reversed(to_delete))):
        tree.pass_edges_to_dependents(row)
    await Deletion(tree, tree.existing(row.id for row in to_delete)).run(traversal, context.cancel_scope)
    for row in to_delete:
        traversal.release(row)
