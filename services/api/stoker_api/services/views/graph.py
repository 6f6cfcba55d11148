"""Selects the resources under one stack from the graph nodes of its whole tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from stoker_api.schemas.responses.views import GraphNode


def rows_under(rows: Iterable[GraphNode], stack_id: str) -> list[GraphNode]:
    """Return every generation in the stack and in its nested stacks. Members follow their container."""
    by_stack: dict[str, list[GraphNode]] = defaultdict(list)
    for row in rows:
        by_stack[row["stack_id"]].append(row)

    def descend(parent_id: str) -> Iterator[GraphNode]:
        for row in by_stack.pop(parent_id, ()):
            yield row
            if row["nested_id"]:
                yield from descend(row["nested_id"])

    return list(descend(stack_id))


def current_rows_under(rows: Iterable[GraphNode], stack_id: str) -> list[GraphNode]:
    """Return one generation of each resource under the stack: the current one, or else the newest.

    `rows` must be ordered oldest first.
    """
    chosen: dict[tuple[str, str], GraphNode] = {}
    for row in rows:
        key = row["stack_id"], row["name"]
        if not row["retired"] or key not in chosen or chosen[key]["retired"]:
            chosen[key] = row
    return rows_under(chosen.values(), stack_id)


def dependencies_by_path(rows: Iterable[GraphNode]) -> dict[str, list[str]]:
    """Map each resource's path to the paths of the resources that it depends on."""

    def stack_prefix(row: GraphNode) -> str:
        return row["path"].removesuffix(row["name"])

    return {row["path"]: [stack_prefix(row) + name for name in row["depends_on"]] for row in rows}


def relative_path(path: str, stack_path: str) -> str | None:
    """Return a path relative to the stack at `stack_path`, or None if the path is outside that stack."""
    if not stack_path:
        return path
    return path[len(stack_path) + 1 :] if f"{path}.".startswith(f"{stack_path}.") else None
