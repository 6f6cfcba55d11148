"""Orders a stack's resources, and finds their cycles. Chains can be long, so nothing here recurses."""

from collections.abc import Mapping

from stoker_hot.definitions import Definition


def in_order(definitions: Mapping[str, Definition]) -> tuple[list[Definition], list[list[str]]]:
    """Each resource after those that it requires, and some cycles: at least one if there is any."""
    order: list[Definition] = []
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
