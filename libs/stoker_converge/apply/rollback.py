"""Visits resources for a rollback, in which one change that cannot be undone stops no other."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from stoker_converge.model.rows import Resource
from stoker_converge.primitives.scheduler import Halted
from stoker_converge.runtime.traversal import CancelScope, StackContext, Traversal
from stoker_converge.state.publish import is_readable


def continues_after_failure(traversal: Traversal, context: StackContext) -> bool:
    """Return whether the stack's other resources are still visited after one has failed."""
    return traversal.operation.action == "ROLLBACK" and not context.inherited.refreshing


async def roll_back_each(
    traversal: Traversal,
    context: StackContext,
    dependencies: Mapping[str, Sequence[str]],
    visit: Callable[[StackContext, str], Awaitable[None]],
) -> list[str]:
    """Visit the names in dependency order, each in a cancel scope of its own. Return those that failed.

    The dependents of a failed resource are visited too, if it is no container and still has its object.
    """
    failed: list[str] = []
    unreadable: set[str] = set()

    async def roll_back(name: str) -> None:
        if unreadable.intersection(dependencies[name]):
            unreadable.add(name)
            return
        inherited = replace(context.inherited, cancel_scope=CancelScope(context.cancel_scope))
        try:
            await visit(replace(context, inherited=inherited), name)
        except Halted:
            failed.append(name)
            if not _still_has_object(traversal.tree.current(context.stack.id, name)):
                unreadable.add(name)

    await traversal.scheduler.visit_in_order(dependencies, roll_back)
    return failed


def _still_has_object(row: Resource | None) -> bool:
    """Return whether dependents can use a failed resource. A row that is only tainted keeps its object."""
    if row is None or row.nested_id or row.in_flight or not is_readable(row):
        return False
    return row.action != "DELETE" and row.loss != "gone"
