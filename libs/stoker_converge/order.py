"""The order of deletes, worked out backward from the stored edges.

A leaf is one node. A nested stack or group is two: its users hold the closing node, which holds the
members, which hold the opening node, which holds what the nested stack was given. So one graph spans
the whole tree. Rows that stay are in it too, because a value may pass through them.
"""

from collections.abc import Container, Iterable, Iterator

from stoker_converge.rows import Resource
from stoker_converge.tree import Tree

Graph = dict[int, list[int]]
"""For each node, the nodes that must be cleared before it."""


def first_node(row: Resource) -> int:
    """The leaf, or the closing node."""
    return row.id * 2


def last_node(row: Resource) -> int:
    """The leaf, or the opening node."""
    return row.id * 2 + bool(row.nested_id)


def users(tree: Tree, node: int) -> Iterator[int]:
    row = tree.rows[node // 2]
    if node % 2:
        assert row.nested_id
        yield node - 1
        yield from map(last_node, tree.members(row.nested_id))
    else:
        yield from map(last_node, tree.existing(sorted(tree.users.get(row.id, ()))))
        if owner := tree.owners.get(row.stack_id):
            yield first_node(owner)


def graph_above(tree: Tree, nodes: Iterable[int]) -> Graph:
    """These nodes and all that uses them, directly or not."""
    graph: Graph = {}
    unseen = list(nodes)[::-1]
    while unseen:
        if (node := unseen.pop()) not in graph:
            graph[node] = list(users(tree, node))
            unseen.extend(graph[node])
    return graph


def values_only(tree: Tree, graph: Graph) -> Graph:
    """Without the edges that only order two neighbours."""
    reads: dict[int, set[str]] = {}

    def carries_value(used: Resource, user: Resource) -> bool:
        if used is user or used.stack_id != user.stack_id:
            return True
        if user.id not in reads:
            reads[user.id] = set(user.reads)
        return used.name in reads[user.id]

    rows = tree.rows
    return {
        node: [user for user in before if carries_value(rows[node // 2], rows[user // 2])]
        for node, before in graph.items()
    }


def reachable(graph: Graph, starts: Iterable[int]) -> set[int]:
    seen, unseen = set(), list(starts)
    while unseen:
        if (node := unseen.pop()) not in seen:
            seen.add(node)
            unseen.extend(graph.get(node, ()))
    return seen


def _reversed(graph: Graph) -> Graph:
    result: Graph = {}
    for node, before in graph.items():
        for other in before:
            result.setdefault(other, []).append(node)
    return result


def held_up(graph: Graph, ids: Container[int]) -> set[int]:
    """The ids of the rows that cannot go while the rows with these ids stay."""
    staying = [node for node in graph if node // 2 in ids]
    return {node // 2 for node in reachable(_reversed(graph), staying)} if staying else set()


def _components(graph: Graph) -> list[list[int]]:
    """The sets of nodes that wait for each other, by Kosaraju's two passes."""
    finished: list[int] = []
    seen: set[int] = set()
    for start in graph:
        trail = [] if start in seen else [(start, iter(graph[start]))]
        seen.add(start)
        while trail:
            following = next((node for node in trail[-1][1] if node not in seen), None)
            if following is None:
                finished.append(trail.pop()[0])
            else:
                seen.add(following)
                trail.append((following, iter(graph[following])))
    backward, components = _reversed(graph), []
    for start in reversed(finished):
        component, unseen = [], [start]
        while unseen:
            if (node := unseen.pop()) in seen:
                seen.remove(node)
                component.append(node)
                unseen.extend(backward.get(node, ()))
        if len(component) > 1:
            components.append(component)
    return components


def untangle(tree: Tree, graph: Graph, doomed: Container[int]) -> None:
    """Breaks the cycles that old and new edges make together when a dependency is turned around.

    Nesting is always kept. Other edges are put back, the most telling first, unless one closes a cycle.
    Two extra nodes make what is outside a cycle wait for all of it, so only its inner order gives way.
    """

    def rank(edge: tuple[int, int]) -> int:
        used, user = (tree.rows[node // 2] for node in edge)
        if used is user or used.stack_id != user.stack_id:
            return 0
        return 2 if used.id not in user.requires else 1 if user.id in doomed else 3

    exits: dict[int, int] = {}
    for index, component in enumerate(_components(graph)):
        entry, exit, inside = -2 * index - 1, -2 * index - 2, set(component)
        kept: Graph = {node: [] for node in component}
        edges = [(node, user) for node in component for user in graph[node] if user in inside]
        for node, user in sorted(edges, key=rank):
            if rank((node, user)) == 0 or node not in reachable(kept, [user]):
                kept[node].append(user)
        graph[entry] = [user for node in component for user in graph[node] if user not in inside]
        graph[exit] = component
        graph.update({node: [entry, *before] for node, before in kept.items()})
        exits.update(dict.fromkeys(component, exit))
    for node, before in graph.items() if exits else ():
        own = exits.get(node, node)
        graph[node] = [user if exits.get(user, own) == own else exits[user] for user in before]
