"""Writes the status reasons of stacks. Heat's clients match the started and completed reasons exactly."""

from collections.abc import Iterable

from stoker_converge.model.terms import Action
from stoker_converge.runtime.traversal import Failure, Traversal
from stoker_converge.state.recorder import MAX_REASON_CHARS

MAX_CAUSE_CHARS = 1000


def started(action: Action) -> str:
    return f"Stack {action} started"


def completed(action: Action) -> str:
    return f"Stack {action} completed successfully"


def failed(action: Action, failures: Iterable[Failure]) -> str:
    """Return a reason that names each failed resource by its path, for as many as there is room."""
    parts = [f"{one.path}: {one.cause}"[:MAX_CAUSE_CHARS] if one.path else one.cause for one in failures]
    room = MAX_REASON_CHARS - 100
    for index, part in enumerate(parts):
        if (room := room - len(part) - 2) < 0 and index:
            parts[index:] = [f"and {len(parts) - index} more"]
            break
    return f"Resource {action} failed: {'; '.join(parts)}"


def failures_of(traversal: Traversal) -> list[Failure]:
    """Return the traversal's failures in the order they happened, without those that containers inherit."""
    rows = (row for row in traversal.tree.failed.values() if traversal.acted_on(row))
    return [
        Failure(row.path, row.reason) for row in rows if not row.failure_is_inherited
    ] + traversal.failures
