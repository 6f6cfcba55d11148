"""A scaling signal: whether it counts, the size that it asks for, and the walk that gets there."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from stoker_converge import containers, facts, frames, order
from stoker_converge.bindings import latest, stored_place
from stoker_converge.groups import schemas
from stoker_converge.groups.batches import Members
from stoker_converge.groups.membership import has_failed, resize, stored_shape
from stoker_converge.groups.shapes import Bounds
from stoker_converge.loop import Halted
from stoker_converge.publish import serving
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree
from stoker_converge.walk import Context, Gate, Walk
from stoker_hot.values import Json, JsonMap


class Dropped(Exception):
    """The signal changes nothing, for this reason."""


class Policy(NamedTuple):
    group: Json
    adjustment: float
    kind: str
    cooldown_seconds: float | None
    least_step: int

    @classmethod
    def of(cls, properties: JsonMap) -> "Policy":
        def either(native: str, aws: str) -> Json:
            return properties.get(native, properties.get(aws))

        return cls(
            either("auto_scaling_group_id", "AutoScalingGroupName"),
            either("scaling_adjustment", "ScalingAdjustment"),
            either("adjustment_type", "AdjustmentType").replace("_", "").lower(),
            either("cooldown", "Cooldown"),
            either("min_adjustment_step", "MinAdjustmentStep") or 0,
        )

    def size_after(self, size: int, bounds: Bounds) -> int:
        if self.kind == "exactcapacity":
            return bounds.clamp(int(self.adjustment))
        step = self.adjustment
        if self.kind == "percentchangeincapacity":
            share = size * step / 100
            whole = max(int(abs(share)), self.least_step, 1 if share else 0)
            step = math.copysign(whole, step) if step else 0
        return bounds.clamp(size + int(step))


class Resize(NamedTuple):
    group: Resource
    names: list[str]
    reason: str
    cooldown_seconds: float


def _group_of(tree: Tree, row: Resource, reference: Json) -> Resource:
    for rows in (tree.existing(row.requires), tree.owners.values()):
        for group in rows:
            scales = group.resolved_type in (schemas.SCALING_GROUP, schemas.AWS_GROUP)
            if scales and group.nested_id and reference in (group.nested_id, facts.reference(tree, group)):
                return group
    raise Dropped("its group is not an autoscaling group of this stack")


def _affects(tree: Tree, group: Resource, other: Resource) -> bool:
    return group is other or any(
        node // 2 == other.id for node in order.graph_above(tree, [order.first_node(group)])
    )


def decide(tree: Tree, row: Resource, resizing: Iterable[Resource]) -> Resize:
    policy = Policy.of(row.properties)
    group = _group_of(tree, row, policy.group)
    assert group.nested_id
    if any(one.retired or one.action == "DELETE" for one in (group, *tree.ancestors(group))):
        raise Dropped(f"{group.path} has been replaced or removed")
    if group.action == "SUSPEND":
        raise Dropped(f"{group.path} is suspended")
    for other in resizing:
        if _affects(tree, group, other) or _affects(tree, other, group):
            raise Dropped(f"{other.path} is being resized")
    if (left := group.data.get("cooldown_until", 0) - tree.now) > 0:
        raise Dropped(f"{group.path} cools down for {math.ceil(left)} s more")
    if "names" not in group.data:
        raise Dropped(f"{group.path} was never opened")
    bounds = stored_shape(tree, group, {}).bounds
    assert bounds
    names = [name for name in group.data["names"] if not has_failed(tree, group.nested_id, name)]
    size = policy.size_after(len(names), bounds)
    if size == len(names) and group.status != "FAILED" and names == group.data["names"]:
        raise Dropped(f"{group.path} already has {size} members")
    limit = tree.libraries[tree.stacks[group.nested_id].revision].limits.max_resources
    if size > len(names) and len(tree.rows) + size - len(names) > limit:
        raise Dropped(f"{size} members would pass the limit of {limit} resources in one tree")
    return Resize(
        group,
        resize(tree, group.nested_id, names, size),
        f"{row.path} scales it from {len(names)} to {size}",
        bounds.cooldown_seconds if policy.cooldown_seconds is None else policy.cooldown_seconds,
    )


async def scale(walk: Walk, group: Resource, visit: frames.Visit) -> None:
    """Members that are complete stay as they are, whatever their definition was."""
    assert group.nested_id
    tree, stack = walk.tree, walk.tree.stacks[group.nested_id]
    place = stored_place(tree, stack, latest(stack), Context(Gate(), "eager"))
    members = Members(walk, place, group, stored_shape(tree, group, {}), visit)
    names: list[str] = group.data["names"]
    wanted, removed = set(names), True
    try:  # Failed members go first, since they may hold the quota that new ones need.
        if leaving := [name for name in tree.names[stack.id] if name not in wanted]:
            await members.remove(leaving)
    except Halted:
        removed, place.context.gate.closed = False, False
    missing = [name for name in names if not serving(tree, stack.id, name)]
    if missing or not leaving:
        await members.plan(missing)
        await members.change(missing, withdraw=False)
    if not removed:
        raise Halted
    members.store(cooldown_until=tree.now + walk.operation.options["cooldown_seconds"])
    containers.complete(walk, group, f"Scaled to {len(names)}", "scaling")


def after_failure(tree: Tree, group: Resource) -> None:
    """A later update keeps the size that was reached, not the one that was tried."""
    group.data = group.data | {"capacity": len(group.data.get("published", ()))}
    tree.save(group)
