"""Creates or updates a group: all at once, or in batches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from stoker_converge import frames
from stoker_converge.compare import Verdict, compare
from stoker_converge.facts import RowFacts
from stoker_converge.generations import mode_of
from stoker_converge.groups.batches import Members
from stoker_converge.groups.membership import fresh_names, membership, stored_shape
from stoker_converge.groups.shapes import Batches, UnknownShape, is_group, numbered
from stoker_converge.publish import is_sound, publish_members, serving
from stoker_converge.rows import Resource
from stoker_converge.walk import Place, Walk
from stoker_hot.errors import TemplateError, Undecided
from stoker_hot.library import Definition
from stoker_hot.values import JsonMap


async def update_group(
    walk: Walk, place: Place, group: Resource, policy: JsonMap, adopted: JsonMap | None, visit: frames.Visit
) -> None:
    tree, shape = walk.tree, stored_shape(walk.tree, group, policy)
    size = shape.bounds.clamp(shape.bounds.desired or 0) if shape.bounds else shape.size
    frames.check_room(walk, place, size - len(tree.names[place.stack.id]))
    names, skip = membership(tree, group, shape, adopted, undo=walk.operation.action == "ROLLBACK")
    members = Members(walk, place, group, shape, visit)
    before: list[str] = group.data.get("names", [])
    members.store(skip=skip, capacity=len(names))
    outdated: list[str] = []
    for name in names if shape.rolling and group.data.get("published") is not None else ():
        if serving(tree, place.stack.id, name) and _would_change(walk, place, members.definition(name)):
            outdated.append(name)
        await walk.loop.spend(frames.ROW_COST)
    place.context.gate.check()
    if shape.rolling and (outdated or group.data.get("rolling") == walk.traversal):
        names = await _roll(members, shape.rolling, before, names, outdated)
    else:
        members.store(names=names)
        wanted = set(names)
        for row in frames.unwanted(walk, place, wanted):
            row.cleanup = place.context.cleanup
        frames.let_go(walk, place, wanted)
        await members.plan(names)
        creating = shape.creating if not place.stack.settled else None
        await (_create_in_batches(members, creating, names) if creating else members.walk_plainly(names))
    frames.close(walk, place, set(names))
    publish_members(tree, group)
    if shape.bounds and not place.context.following:
        members.store(cooldown_until=tree.now + shape.bounds.cooldown_seconds)


def _in_batches(members: Members, batches: Batches, names: Sequence[str]) -> list[Sequence[str]]:
    parts = [names[start : start + batches.size] for start in range(0, len(names), batches.size)]
    pauses, timeout = batches.pause_seconds * (len(parts) - 1), members.walk.operation.timeout_seconds
    if pauses >= timeout:
        raise TemplateError(
            f"the pauses between its batches take {pauses:g} s, and the timeout is {timeout:g} s"
        )
    return parts


async def _create_in_batches(members: Members, batches: Batches, names: list[str]) -> None:
    made = {name for name in names if serving(members.tree, members.place.stack.id, name)}
    parts = _in_batches(members, batches, [name for name in names if name not in made])
    await members.walk_plainly([name for name in names if name in made])
    await members.finish_pause()
    for index, part in enumerate(parts):
        await members.pause(batches.pause_seconds if index else 0)
        await members.walk_plainly(part)


async def _roll(
    members: Members, batches: Batches, before: list[str], names: list[str], outdated: list[str]
) -> list[str]:
    """Adds members, changes the outdated ones, and last removes those that kept the group in service."""
    walk, tree, group, stack_id = members.walk, members.tree, members.group, members.place.stack.id
    wanted = set(names)
    known = dict.fromkeys((*before, *tree.names[stack_id]))
    leaving = [
        name for name in known if name not in wanted and (tree.current(stack_id, name) or name in before)
    ]
    spare = [name for name in leaving if serving(tree, stack_id, name)]
    resumed = group.data.get("rolling") == walk.traversal
    floor = min(batches.min_in_service, len(names))
    shortfall = max(0, floor + min(batches.size, len(outdated)) - len(names) - len(spare)) if outdated else 0
    if members.shape.bounds:  # The extra members stay, and the oldest outdated ones go in their place.
        extra, replaced = fresh_names(tree, shortfall), set(outdated[:shortfall])
        spare += outdated[:shortfall]
        names, outdated = [name for name in names if name not in replaced] + extra, outdated[shortfall:]
    else:
        extra = list(islice(numbered({*known, *names, *group.data["skip"]}), shortfall))
        spare += extra
    missing = [name for name in dict.fromkeys(names + extra) if not serving(tree, stack_id, name)]
    shown = set(names + spare)
    order = dict.fromkeys((*before, *names, *spare) if members.shape.bounds else (*names, *spare))
    members.store(names=[name for name in order if name in shown], rolling=walk.traversal)
    unpublished, changing = members.unpublished(), set(outdated + missing)
    outdated.sort(key=lambda name: name not in unpublished)
    current = [name for name in names if name not in changing]
    parts = [(part, False) for part in _in_batches(members, batches, missing)]
    parts += [(part, True) for part in _in_batches(members, batches, outdated)]

    if resumed:
        await members.catch_up(current)
    if failed := [name for name in leaving if name not in shown]:
        await members.remove(failed)
    await members.plan(missing)
    await members.finish_pause()
    for index, (part, withdraw) in enumerate(parts):
        await members.pause(batches.pause_seconds if index else 0)
        await members.change(part, withdraw)
    gone = [name for name in tree.names[stack_id] if resumed and name not in shown and name not in leaving]
    if spare or gone:
        await members.remove(spare + gone)
    await members.walk_plainly(current)
    for row in (tree.current(stack_id, name) for name in extra):
        if row and row.nested_id and row.action == "CREATE":  # As in Heat, where each batch updates them all.
            row.action = "UPDATE"
            tree.save(row)
    return names


def _would_change(walk: Walk, place: Place, definition: Definition) -> bool:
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
            scope, shape = place.scope.group(definition, tree.identity(stack)), stored_shape(tree, row, {})
            names = membership(tree, row, shape, None, undo=False).names
            inside = {name: scope.member(name, shape.snippet(name)) for name in names}
        else:
            scope = place.scope.child(definition, want.resolved, tree.identity(stack))
            inside = dict(scope.resources)
    except (TemplateError, Undecided, UnknownShape):
        return True
    inner = replace(place, stack=stack, scope=scope)
    removed = any(not row.retired for row in frames.unwanted(walk, inner, inside))
    return removed or any(_would_change(walk, inner, member) for member in inside.values())
