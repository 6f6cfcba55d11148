"""Orders a stack's resources, and finds their cycles. Chains can be long, so nothing here recurses."""

from collections.abc import Mapping
from typing import Final

from stoker_hot.diagnostics.errors import Fault, show
from stoker_hot.stack.definitions import ResourceDefinition

_LONGEST_CYCLE_SHOWN: Final = 12


def in_order(
    definitions: Mapping[str, ResourceDefinition],
) -> tuple[list[ResourceDefinition], list[list[str]]]:
    """Each resource after those that it requires, and some cycles: at least one if there is any."""
    order: list[ResourceDefinition] = []
    cycles: list[list[str]] = []
    done: set[str] = set()
    for start, first in definitions.items():
        if start in done:
            continue
        trail = {start: iter(first.requires)}
        names = [start]
        reported = False
        while names:
            name = next((it for it in trail[names[-1]] if it not in done), None)
            if name is None:
                del trail[last := names.pop()]
                done.add(last)
                order.append(definitions[last])
            elif name not in trail:
                trail[name] = iter(definitions[name].requires)
                names.append(name)
            elif not reported:
                reported = True
                cycles.append(names[names.index(name) :])
    return order, cycles


def cycle_fault(cycle: list[str], definitions: Mapping[str, ResourceDefinition]) -> Fault:
    shown = [show(name) for name in cycle[:_LONGEST_CYCLE_SHOWN]]
    shown += [f"{len(cycle) - len(shown)} more"] if len(cycle) > len(shown) else []
    declaration, following = definitions[cycle[0]].declaration, cycle[1 % len(cycle)]
    links = (*declaration.depends_on, *declaration.links)
    path = next((link.path for link in links if link.name == following), declaration.path)
    message = f"its dependencies form a cycle: {' -> '.join([*shown, shown[0]])}"
    return Fault(message, path, kind="CircularDependencyException")
