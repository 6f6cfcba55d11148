"""Creates or updates a group: all at once, or in batches."""

from dataclasses import replace

from stoker_converge import frames
from stoker_converge.compare import Verdict, compare
from stoker_converge.facts import RowFacts
from stoker_converge.generations import mode_of
from stoker_converge.groups import rolling
from stoker_converge.groups.batches import Members
from stoker_converge.groups.membership import membership, stored_shape
from stoker_converge.groups.shapes import UnknownShape, is_group
from stoker_converge.publish import is_sound, publish_members, serving
from stoker_converge.rows import Resource
from stoker_converge.walk import Place, Walk
from stoker_hot.diagnostics.errors import NotKnownYet, TemplateError
from stoker_hot.stack.definitions import ResourceDefinition
from stoker_hot.values import JsonMap


async def update_group(
    walk: Walk, place: Place, group: Resource, policy: JsonMap, adopted: JsonMap | None, visit: frames.Visit
) -> None:
    tree, shape = walk.tree, stored_shape(walk.tree, group, policy)
    size = shape.bounds.clamp(shape.bounds.desired or 0) if shape.bounds else shape.size
    frames.check_room(walk, place, size - len(tree.names[place.stack.id]))
    members = Members(walk, place, group, shape, visit)
    roll = group.data.get("roll")
    if not (roll and roll["traversal"] == walk.traversal):
        roll = None
        names, skip = membership(
            tree, group, shape, adopted, walk.operation.action == "ROLLBACK", place.context.following
        )
        members.store(skip=skip, desired=shape.bounds and shape.bounds.desired, capacity=len(names))
        if shape.rolling and "published" in group.data and (outdated := await _outdated(members, names)):
            roll = rolling.plan(members, shape.rolling, names, outdated)
    place.context.gate.check()
    if roll:
        names = await rolling.run(members, roll)
    else:
        await _all_at_once(members, names)
    frames.close(walk, place, set(names))
    publish_members(tree, group)
    members.store(roll=None, pause=None, withdrawn=None)
    if shape.bounds and not place.context.following:
        members.store(cooldown_until=tree.now + shape.bounds.cooldown_seconds)


async def _all_at_once(members: Members, names: list[str]) -> None:
    walk, place, wanted = members.walk, members.place, set(names)
    members.store(names=names)
    for row in frames.unwanted(walk, place, wanted):
        row.cleanup = place.context.cleanup
        walk.tree.save(row)
    frames.let_go(walk, place, wanted)
    await members.plan(names)
    creating = None if place.stack.settled else members.shape.creating
    for index, part in enumerate(rolling.split(members, creating, names) if creating else [names]):
        await members.pause_before(index, creating.pause_seconds if creating else 0)
        await members.walk_plainly(part)


async def _outdated(members: Members, names: list[str]) -> list[str]:
    walk, place, outdated = members.walk, members.place, []
    for name in names:
        if serving(walk.tree, place.stack.id, name) and await _would_change(
            walk, place, members.definition(name)
        ):
            outdated.append(name)
        await walk.loop.spend(frames.ROW_COST)
    return outdated


async def _would_change(walk: Walk, place: Place, definition: ResourceDefinition) -> bool:
    """Whether a visit would act on anything. It stops at the first change, so all values are known."""
    tree = walk.tree
    row = tree.current(place.stack.id, definition.name)
    if row is None or not is_sound(row) or row.pending or row.status == "IN_PROGRESS":
        return True
    try:
        want = frames.want_of(walk, place, definition, RowFacts.current(tree, place.stack.id))
        if compare(row, want, mode_of(walk, place)).verdict != Verdict.SAME:
            return True
        if not row.nested_id:
            return False
        stack = tree.stacks[row.nested_id]
        if is_group(row.resolved_type):
            scope, shape = (
                place.scope.group_scope(definition, tree.identity(stack)),
                stored_shape(tree, row, {}),
            )
            names = membership(tree, row, shape, None, undo=False, following=place.context.following).names
            inside = {name: scope.define_member(name, shape.snippet(name)) for name in names}
        else:
            scope = place.scope.nested_scope(definition, want.resolved, tree.identity(stack))
            inside = dict(await frames.definitions(walk, scope))
    except (TemplateError, NotKnownYet, UnknownShape):
        return True
    inner = replace(place, stack=stack, scope=scope)
    for member in inside.values():
        await walk.loop.spend(frames.ROW_COST)
        if await _would_change(walk, inner, member):
            return True
    return any(not row.retired for row in frames.unwanted(walk, inner, inside))
