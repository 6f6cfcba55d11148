"""The resources that a person sees under one stack."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from stoker_hot.values import JsonMap


def rows_under(rows: Iterable[JsonMap], stack_id: str) -> list[JsonMap]:
    """Every generation in the stack and in those nested in it; a stack's rows follow its owner."""
    held: dict[str, list[JsonMap]] = defaultdict(list)
    for row in rows:
        held[row["stack_id"]].append(row)

    def descend(owner: str) -> Iterator[JsonMap]:
        for row in held.pop(owner, ()):
            yield row
            if row["nested_id"]:
                yield from descend(row["nested_id"])

    return list(descend(stack_id))


def current_rows_under(rows: Iterable[JsonMap], stack_id: str) -> list[JsonMap]:
    """One generation of each name: the current one, else the newest. `rows` come oldest first."""
    chosen: dict[tuple[str, str], JsonMap] = {}
    for row in rows:
        key = row["stack_id"], row["name"]
        if not row["retired"] or key not in chosen or chosen[key]["retired"]:
            chosen[key] = row
    return rows_under(chosen.values(), stack_id)


def dependencies_by_path(rows: Iterable[JsonMap]) -> dict[str, list[str]]:
    def stack_prefix(row: JsonMap) -> str:
        return str(row["path"].removesuffix(row["name"]))

    return {row["path"]: [stack_prefix(row) + name for name in row["depends_on"]] for row in rows}


def relative_path(path: str, stack_path: str) -> str | None:
    """The path as the routes of that stack take it; None if it leads elsewhere."""
    if not stack_path:
        return path
    return path[len(stack_path) + 1 :] if f"{path}.".startswith(f"{stack_path}.") else None
