"""Writes the status reasons of stacks. Heat's clients match the started and completed reasons exactly."""

from collections.abc import Iterable

from stoker_converge.model.rows import Resource
from stoker_converge.model.terms import Action
from stoker_converge.runtime.traversal import Failure, Traversal
from stoker_converge.state.recorder import MAX_REASON_CHARS
from stoker_converge.state.tree import Tree
from stoker_hot.diagnostics import heat_phrases

MAX_CAUSE_CHARS = 1000


def started(action: Action) -> str:
    return f"Stack {action} started"


def completed(action: Action) -> str:
    return f"Stack {action} completed successfully"


def failed(action: Action, failures: Iterable[Failure]) -> str:
    return f"Resource {action} failed: {listed(failures)}"


def listed(failures: Iterable[Failure]) -> str:
    """Return a text that names each failed resource by its path, for as many as there is room.

    The first failure is in Heat's form, which scripts take apart at the colons.
    """
    parts: list[str] = []
    for failure in failures:
        place = failure.path if parts else failure.heat_place or failure.path
        parts.append(f"{place}: {failure.cause}"[:MAX_CAUSE_CHARS] if place else failure.cause)
    room = MAX_REASON_CHARS - 100
    for index, part in enumerate(parts):
        if (room := room - len(part) - 2) < 0 and index:
            parts[index:] = [f"and {len(parts) - index} more"]
            break
    return "; ".join(parts)


def failures_of(traversal: Traversal) -> list[Failure]:
    """Return the traversal's failures in the order they happened, without those that containers inherit."""
    rows = (row for row in traversal.tree.failed.values() if traversal.acted_on(row))
    return [
        _failure_of(traversal.tree, row) for row in rows if not row.failure_is_inherited
    ] + traversal.failures


def _failure_of(tree: Tree, row: Resource) -> Failure:
    names = reversed([one.name for one in (row, *tree.ancestors(row))])
    return Failure(row.path, row.reason, heat_phrases.failed_resource(row.resolved_type, names))
