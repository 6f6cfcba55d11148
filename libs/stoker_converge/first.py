"""The `delete_first` policy: a resource goes before its replacement comes.

Users that are updated in place lose it for a while, which is what the policy asks for. A user that is
itself replaced or removed must go even earlier, and its own policy has to allow that.
"""

from collections.abc import Mapping
from typing import NamedTuple

from stoker_converge import order
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree


class Cascade(NamedTuple):
    rows: list[Resource]
    """What is deleted ahead of the resource."""
    cycle: list[str] | None
    """The steps that wait for each other, if some user's policy does not allow that."""


class Fate(NamedTuple):
    """Of a row that the operation will delete."""

    replaced: bool
    cleanup: str
    by_value: bool
    """It is replaced for a value that is known only later."""


def cascade(tree: Tree, row: Resource, fates: Mapping[int, Fate], batch: int | None) -> Cascade:
    """`batch` is the group, if any, that has withdrawn the resource from its readers already."""
    rows: list[Resource] = []
    cycle = None
    seen = {order.first_node(row)}
    unseen = [(order.first_node(row), row)]
    while unseen:
        node, used = unseen.pop()
        for next_node in order.users(tree, node):
            user = tree.rows[next_node // 2]
            direct = user.stack_id == used.stack_id
            moved_on = direct and used.id not in user.requires
            if next_node in seen or user.id == batch or moved_on:
                continue
            seen.add(next_node)
            fate = fates.get(user.id)
            # Across a stack's boundary the edges are coarse, so only a user that gets a new value counts.
            if fate and (direct or fate.by_value):
                if fate.cleanup == "delete_first" or (fate.cleanup == "eager" and not fate.replaced):
                    rows.append(user)
                    unseen.append((order.first_node(user), user))
                else:
                    cycle = cycle or _cycle(row, user, fate)
            elif user.nested_id:
                unseen.append((next_node, used))
    return Cascade(rows, cycle)


def _cycle(row: Resource, user: Resource, fate: Fate) -> list[str]:
    return [
        f"delete {row.path} (delete_first)",
        f"create the new {row.path}",
        *([f"create the new {user.path}"] if fate.replaced else []),
        f"delete {user.path} ({fate.cleanup}), which uses {row.path}",
        f"delete {row.path} (delete_first)",
    ]
