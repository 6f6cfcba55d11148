"""A rolling update: add members, change the outdated ones in batches, and last remove the spare ones.

Its plan is stored with the group, since the members that it has half changed no longer tell it.
"""

from itertools import islice

from stoker_converge.groups.batches import Members
from stoker_converge.groups.membership import fresh_names
from stoker_converge.groups.shapes import Batches, numbered
from stoker_converge.publish import serving
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.values import JsonMap


def split(members: Members, batches: Batches, names: list[str]) -> list[list[str]]:
    parts = [names[start : start + batches.size] for start in range(0, len(names), batches.size)]
    pauses, timeout = batches.pause_seconds * (len(parts) - 1), members.walk.operation.timeout_seconds
    if pauses >= timeout:
        raise TemplateError(f"the pauses between its batches take {pauses:g} s; the timeout is {timeout:g} s")
    return parts


def plan(members: Members, batches: Batches, names: list[str], outdated: list[str]) -> JsonMap:
    tree, data, stack_id = members.tree, members.group.data, members.place.stack.id
    wanted, before = set(names), data["names"]
    known = dict.fromkeys((*before, *tree.names[stack_id]))
    leaving = [name for name in known if name not in wanted and tree.current(stack_id, name)]
    spare = [name for name in leaving if serving(tree, stack_id, name)]
    floor = min(batches.min_in_service, len(names))
    shortfall = max(0, floor + min(batches.size, len(outdated)) - len(names) - len(spare))
    if members.shape.bounds:  # The extra members stay, and the oldest outdated ones go in their place.
        extra, displaced = fresh_names(tree, shortfall), set(outdated[:shortfall])
        spare += outdated[:shortfall]
        names, outdated = [name for name in names if name not in displaced] + extra, outdated[shortfall:]
    else:
        extra = list(islice(numbered({*known, *names, *data["skip"]}), shortfall))
        spare += extra
    missing = [name for name in dict.fromkeys(names + extra) if not serving(tree, stack_id, name)]
    shown = set(names + spare)
    order = dict.fromkeys((*before, *names, *spare) if members.shape.bounds else (*names, *spare))
    published = {row.name for row in tree.existing(data["published"])}
    adding = split(members, batches, missing)
    roll = {
        "traversal": members.walk.traversal,
        "names": names,
        "failed": [name for name in leaving if name not in shown],
        "batches": adding + split(members, batches, sorted(outdated, key=published.__contains__)),
        "adding": len(adding),
        "pause_seconds": batches.pause_seconds,
        "spare": spare,
        "extra": extra,
        "done": 0,
    }
    members.store(names=[name for name in order if name in shown], roll=roll, pause=None, withdrawn=None)
    return roll


async def run(members: Members, roll: JsonMap) -> list[str]:
    """Gives the names of the members that stay."""
    tree, stack_id, batches = members.tree, members.place.stack.id, roll["batches"]
    if roll["failed"]:
        await members.remove(roll["failed"])
        members.store(roll=(roll := roll | {"failed": []}))
    await members.plan([name for batch in batches[roll["done"] : roll["adding"]] for name in batch])
    for name in (name for batch in batches[: roll["done"]] for name in batch):  # By an earlier planner.
        for row in tree.subtree(tree.generations(stack_id, name)):
            members.walk.mark_passed(row)
    for index in range(roll["done"], len(batches)):
        await members.pause_before(index, roll["pause_seconds"])
        await members.change(batches[index], withdraw=index >= roll["adding"])
        members.store(roll=roll | {"done": index + 1})
    if roll["spare"]:
        await members.remove(roll["spare"])
    changed = {name for batch in batches for name in batch}
    names: list[str] = roll["names"]
    await members.walk_plainly([name for name in names if name not in changed])
    for row in filter(None, (tree.current(stack_id, name) for name in roll["extra"])):
        if row.nested_id and row.action == "CREATE":  # As in Heat, where each batch updates them all.
            row.action = "UPDATE"
            tree.save(row)
    return names
