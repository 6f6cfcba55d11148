"""Algorithms on directed graphs. A graph maps each node to the nodes that must come before it."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


@dataclass(frozen=True, eq=False, slots=True)
class Barrier:
    """An extra node that stands for no work, and only orders other nodes."""


def reachable(graph: Mapping[Node, Iterable[Node]], starts: Iterable[Node]) -> set[Node]:
    """Return `starts` and every node that can be reached from them."""
    seen, unseen = set(), list(starts)
    while unseen:
        if (node := unseen.pop()) not in seen:
            seen.add(node)
            unseen.extend(graph.get(node, ()))
    return seen


def transpose(graph: Mapping[Node, Iterable[Node]]) -> dict[Node, list[Node]]:
    """Return the graph with every edge reversed."""
    result: dict[Node, list[Node]] = {}
    for node, predecessors in graph.items():
        for other in predecessors:
            result.setdefault(other, []).append(node)
    return result


def cycles(graph: Mapping[Node, Iterable[Node]]) -> list[list[Node]]:
    """Return the strongly connected components of more than one node, by Kosaraju's algorithm."""
    finished: list[Node] = []
    seen: set[Node] = set()
    for start in graph:
        path = [] if start in seen else [(start, iter(graph[start]))]
        seen.add(start)
        while path:
            following = next((node for node in path[-1][1] if node not in seen), None)
            if following is None:
                finished.append(path.pop()[0])
            else:
                seen.add(following)
                path.append((following, iter(graph[following])))
    transposed, components = transpose(graph), []
    for start in reversed(finished):
        component, unseen = [], [start]
        while unseen:
            if (node := unseen.pop()) in seen:
                seen.remove(node)
                component.append(node)
                unseen.extend(transposed.get(node, ()))
        if len(component) > 1:
            components.append(component)
    return components


def break_cycles(
    graph: Mapping[Node, list[Node]], rank: Callable[[Node, Node], int]
) -> dict[Node | Barrier, list[Node | Barrier]]:
    """Return the graph without cycles, by dropping only edges that lie inside a cycle.

    Within each cycle, edges are put back in the order of `rank(node, predecessor)`, lowest first, and an
    edge that would close the cycle is dropped. Edges of rank 0 are always kept. One barrier before the
    cycle and one after it keep the cycle as a whole in order with the nodes outside it.
    """
    result: dict[Node | Barrier, list[Node | Barrier]] = {node: [*before] for node, before in graph.items()}
    exits: dict[Node | Barrier, Barrier] = {}
    for component in cycles(graph):
        entry, exit, inside = Barrier(), Barrier(), set(component)
        kept: dict[Node, list[Node]] = {node: [] for node in component}
        edges = [(node, other) for node in component for other in graph[node] if other in inside]
        for node, other in sorted(edges, key=lambda edge: rank(*edge)):
            if rank(node, other) == 0 or node not in reachable(kept, [other]):
                kept[node].append(other)
        result[entry] = [other for node in component for other in graph[node] if other not in inside]
        result[exit] = [*component]
        result.update({node: [entry, *before] for node, before in kept.items()})
        exits.update(dict.fromkeys(component, exit))
    for waiter, before in result.items() if exits else ():
        own_exit = exits.get(waiter, waiter)
        result[waiter] = [
            other if exits.get(other, own_exit) == own_exit else exits[other] for other in before
        ]
    return result
