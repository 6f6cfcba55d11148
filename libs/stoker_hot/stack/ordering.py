"""Sorts a stack's resources by their dependencies, and finds cycles.

Chains can be long, so nothing here recurses.
"""

from collections.abc import Mapping
from typing import Final

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import CIRCULAR_DEPENDENCY, Fault, quoted
from stoker_hot.stack.definitions import ResourceDefinition

_MAX_CYCLE_SHOWN: Final = 12


def topological_order(
    definitions: Mapping[str, ResourceDefinition],
) -> tuple[list[ResourceDefinition], list[list[str]]]:
    """Return the resources with each after its dependencies, and a list of cycles.

    If there is any cycle, at least one is listed.
    """
    order: list[ResourceDefinition] = []
    cycles: list[list[str]] = []
    done: set[str] = set()
    for start, first in definitions.items():
        if start in done:
            continue
        # A depth-first search. `unvisited` holds the remaining dependencies of each name on the path.
        unvisited = {start: iter(first.requires)}
        search_path = [start]
        reported = False
        while search_path:
            name = next(
                (dependency for dependency in unvisited[search_path[-1]] if dependency not in done), None
            )
            if name is None:
                del unvisited[last := search_path.pop()]
                done.add(last)
                order.append(definitions[last])
            elif name not in unvisited:
                unvisited[name] = iter(definitions[name].requires)
                search_path.append(name)
            elif not reported:
                reported = True
                cycles.append(search_path[search_path.index(name) :])
    return order, cycles


def cycle_fault(cycle: list[str], definitions: Mapping[str, ResourceDefinition]) -> Fault:
    """Describe a cycle, at the reference from its first resource to its second."""
    shown = [quoted(name) for name in cycle[:_MAX_CYCLE_SHOWN]]
    shown += [f"{len(cycle) - len(shown)} more"] if len(cycle) > len(shown) else []
    declaration, following = definitions[cycle[0]].declaration, cycle[1 % len(cycle)]
    references = (*declaration.depends_on, *declaration.references)
    path = next((reference.path for reference in references if reference.name == following), declaration.path)
    message = f"its dependencies form a cycle: {' -> '.join([*shown, shown[0]])}"
    return Fault(message, path, kind=CIRCULAR_DEPENDENCY, phrase=heat_phrases.circular_dependency())
