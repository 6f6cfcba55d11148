"""Which members a group should have."""

from functools import cache
from itertools import islice
from typing import NamedTuple

from stoker_converge import facts
from stoker_converge.groups import schemas
from stoker_converge.groups.shapes import Shape, numbered, removals, shape_of
from stoker_converge.publish import serving
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.values import Json, JsonMap

LAUNCH_CONFIGURATION = "AWS::AutoScaling::LaunchConfiguration"


class Membership(NamedTuple):
    names: list[str]
    """By number or, where names are random, from the oldest."""
    skip: list[str]


def stored_shape(tree: Tree, group: Resource, policy: JsonMap) -> Shape:
    @cache
    def launch(reference: Json) -> JsonMap:
        for rows in (tree.existing(group.requires)[::-1], tree.rows.values()):
            for row in rows:
                if row.resolved_type == LAUNCH_CONFIGURATION and row.physical_id == reference:
                    return {"properties": row.properties, "metadata": row.metadata}
        raise TemplateError(f'LaunchConfigurationName "{reference}" is no launch configuration in this stack')

    return shape_of(group.resolved_type, group.properties, policy, launch)


def fresh_names(tree: Tree, count: int) -> list[str]:
    return sorted(tree.token(tree.next_id())[-12:] for _ in range(count))


def has_failed(tree: Tree, stack_id: str, name: str) -> bool:
    """Nothing of it can be published, and nothing is on its way."""
    row = tree.current(stack_id, name)
    return serving(tree, stack_id, name) is None and not (row and row.status == "IN_PROGRESS")


def resize(tree: Tree, stack_id: str, names: list[str], size: int, undo: bool = False) -> list[str]:
    """Shrinks by the failed members and then the oldest, or the newest when that undoes a growth."""
    if size > len(names):
        return names + fresh_names(tree, size - len(names))
    leaving = sorted(names[::-1] if undo else names, key=lambda name: not has_failed(tree, stack_id, name))
    gone = set(leaving[: len(names) - size])
    return [name for name in names if name not in gone]


def _skip_list(tree: Tree, group: Resource, stack_id: str, adopted: JsonMap | None) -> list[str]:
    if group.resolved_type != schemas.RESOURCE_GROUP:
        return []
    before = set(group.data.get("skip", ()))
    if adopted and isinstance(data := adopted.get("resource_data"), dict):
        before.update(data.get("skip") or str(data.get("name_blacklist") or "").split(","))
    skip = set() if group.properties["removal_policies_mode"] == "update" else before
    if asked := removals(group.properties):
        rows = tree.members(stack_id)
        by_id = {str(id): row.name for row in rows for id in (row.physical_id, facts.reference(tree, row))}
        for word in asked:
            if word in tree.names[stack_id] or word in before or (not rows and word.isdecimal()):
                skip.add(word)
            elif word in by_id:
                skip.add(by_id[word])
    return sorted(skip - {""})


def membership(
    tree: Tree, group: Resource, shape: Shape, adopted: JsonMap | None, undo: bool, following: bool
) -> Membership:
    """A scaling group that only follows another keeps its size, unless its desired size has changed."""
    assert group.nested_id
    stack_id = group.nested_id
    if shape.names is not None:
        return Membership(shape.names, [])
    if shape.bounds is None:
        skip = _skip_list(tree, group, stack_id, adopted)
        return Membership(list(islice(numbered(set(skip)), shape.size)), skip)
    if adopted is not None:
        return Membership(list(adopted.get("resources") or ()), [])
    names: list[str] = group.data.get("names", [])
    unchanged = following and shape.bounds.desired == group.data.get("desired")
    desired = None if unchanged else shape.bounds.desired
    size = shape.bounds.clamp(group.data.get("capacity", 0) if desired is None else desired)
    if size > len(names):  # Members that an unfinished update dropped come back before new ones are made.
        known = set(names)
        dropped = [
            name for name in tree.names[stack_id] if name not in known and serving(tree, stack_id, name)
        ]
        names = dropped[: size - len(names)] + names
    return Membership(resize(tree, stack_id, names, size, undo), [])
