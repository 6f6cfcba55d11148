"""Decides which members a group should have."""

import itertools
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from stoker_converge.container_types import schemas
from stoker_converge.container_types.group_spec import GroupSpec, names_to_remove, numbered_names
from stoker_converge.model.identifiers import derive_token
from stoker_converge.model.rows import Resource
from stoker_converge.state.publish import in_service
from stoker_converge.state.resolver import reference_of
from stoker_converge.state.tree import Tree
from stoker_hot.values import JsonMap


class Membership(NamedTuple):
    """The values for `GroupState.names` and `GroupState.removed_names`."""

    names: list[str]
    removed_names: list[str]


def random_names(tree: Tree, stack_id: str, count: int, taken: Iterable[str]) -> list[str]:
    """Return names for new members of a scaling group. Under a plan, they follow from the plan's id."""
    if (plan := tree.root.plan) is None:
        return sorted(tree.new_token()[-12:] for _ in range(count))
    in_use, path = {*taken, *tree.names[stack_id]}, tree.stacks[stack_id].path
    candidates = (
        derive_token(plan.id, number, path.encode(errors="replace").hex())[-12:]
        for number in itertools.count()
    )
    return sorted(islice((name for name in candidates if name not in in_use), count))


def member_has_failed(tree: Tree, stack_id: str, name: str) -> bool:
    """Return whether the member has no generation in service, and none in progress."""
    row = tree.current(stack_id, name)
    return in_service(tree, stack_id, name) is None and not (row and row.status == "IN_PROGRESS")


def resize(
    tree: Tree, stack_id: str, names: list[str], size: int, *, newest_first: bool = False
) -> list[str]:
    """Return the names at the new size. Shrinking removes failed members first, and then the oldest.

    A rollback passes `newest_first`, so that it undoes a growth.
    """
    if size > len(names):
        return names + random_names(tree, stack_id, size - len(names), names)
    by_age = names[::-1] if newest_first else names
    leaving = set(
        sorted(by_age, key=lambda name: not member_has_failed(tree, stack_id, name))[: len(names) - size]
    )
    return [name for name in names if name not in leaving]


def _removed_names(
    tree: Tree, group: Resource, stack_id: str, exported: JsonMap | None, earlier_names: list[str]
) -> list[str]:
    """Return the names that a ResourceGroup must not use, from its `removal_policies` and its history."""
    if group.resolved_type != schemas.RESOURCE_GROUP:
        return []
    earlier = set(earlier_names)
    if exported and isinstance(data := exported.get("resource_data"), dict):
        # Stoker exports the names as `skip`, and Heat as `name_blacklist`.
        names = data.get("skip") or data.get("name_blacklist") or []
        earlier.update(map(str, names if isinstance(names, list) else str(names).split(",")))
    removed = set() if group.properties["removal_policies_mode"] == "update" else earlier
    if requested := names_to_remove(group.properties):
        rows = tree.members(stack_id)
        by_id = {str(id): row.name for row in rows for id in (row.physical_id, reference_of(tree, row))}
        for name_or_id in requested:
            if (
                name_or_id in tree.names[stack_id]
                or name_or_id in earlier
                or (not rows and name_or_id.isdecimal())
            ):
                removed.add(name_or_id)
            elif name_or_id in by_id:
                removed.add(by_id[name_or_id])
    return sorted(removed - {""})


def choose_members(
    tree: Tree,
    group: Resource,
    spec: GroupSpec,
    *,
    refreshing: bool,
    rolling_back: bool = False,
    exported: JsonMap | None = None,
) -> Membership:
    """Return the members that the group should have after this update.

    A scaling group that is only being refreshed keeps its size, unless its desired capacity has changed.
    A rollback returns a group to the size and, as far as they still exist, the members that it had.
    `exported` is the group's entry in an export that is being adopted.
    """
    assert group.nested_id
    stack_id, state = group.nested_id, group.group_state()
    earlier = state.earlier if rolling_back else None
    if spec.names is not None:
        return Membership(spec.names, [])
    if spec.bounds is None:
        removed = _removed_names(tree, group, stack_id, exported, (earlier or state).removed_names)
        return Membership(list(islice(numbered_names(set(removed)), spec.size)), removed)
    if exported is not None and state.names is None:
        return Membership(list(exported.get("resources") or ()), [])
    names = state.names or []
    keeps_size = (refreshing and spec.bounds.desired == state.desired_capacity) or (
        rolling_back and state.names is not None
    )
    desired = None if keeps_size else spec.bounds.desired
    size = spec.bounds.clamp((earlier or state).capacity if desired is None else desired)
    if earlier:  # The earlier members come first, so that shrinking removes those that the update added.
        remaining = [name for name in earlier.names if name in tree.names[stack_id]]
        names = list(dict.fromkeys((*remaining, *names)))
    if size > len(names):  # Members that an unfinished update dropped come back before new ones are made.
        known = set(names)
        dropped = [
            name for name in tree.names[stack_id] if name not in known and in_service(tree, stack_id, name)
        ]
        names = dropped[: size - len(names)] + names
    return Membership(resize(tree, stack_id, names, size, newest_first=rolling_back), [])
