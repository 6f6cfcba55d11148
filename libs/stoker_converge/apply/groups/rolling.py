"""Plans and runs a rolling update: add members, update the outdated ones in batches, remove the surplus."""

from itertools import islice

from stoker_converge.apply.groups.batches import GroupMembers
from stoker_converge.apply.groups.membership import random_names
from stoker_converge.container_types.group_spec import BatchPolicy, numbered_names
from stoker_converge.model.group_state import RollingPlan
from stoker_converge.state.publish import in_service
from stoker_hot.diagnostics.errors import TemplateError


def split_into_batches(members: GroupMembers, policy: BatchPolicy, names: list[str]) -> list[list[str]]:
    """Split the names by the batch size. Raises `TemplateError` if the pauses alone outlast the timeout."""
    batches = [names[start : start + policy.size] for start in range(0, len(names), policy.size)]
    pauses, timeout = policy.pause_seconds * (len(batches) - 1), members.traversal.operation.timeout_seconds
    if pauses >= timeout:
        raise TemplateError(f"the pauses between its batches take {pauses:g} s; the timeout is {timeout:g} s")
    return batches


def plan(members: GroupMembers, policy: BatchPolicy, names: list[str], outdated: list[str]) -> RollingPlan:
    """Plan the update to the members `names`, of which `outdated` need a change, and store the plan.

    Extra members are added if the group would otherwise fall below `min_in_service` during a batch.
    """
    tree, state, stack_id = members.tree, members.state, members.context.stack.id
    wanted, before = set(names), state.names or []
    known = dict.fromkeys((*before, *tree.names[stack_id]))
    leaving = [name for name in known if name not in wanted and tree.current(stack_id, name)]
    remove_last = [name for name in leaving if in_service(tree, stack_id, name)]
    needed = min(policy.min_in_service, len(names)) + min(policy.size, len(outdated))
    shortfall = max(0, needed - len(names) - len(remove_last))
    if members.spec.bounds:  # In a scaling group the extra members stay, and the oldest outdated ones go.
        extra, displaced = random_names(tree, shortfall), set(outdated[:shortfall])
        remove_last += outdated[:shortfall]
        names, outdated = [name for name in names if name not in displaced] + extra, outdated[shortfall:]
    else:
        extra = list(islice(numbered_names({*known, *names, *state.removed_names}), shortfall))
        remove_last += extra
    missing = [name for name in dict.fromkeys(names + extra) if not in_service(tree, stack_id, name)]
    during_update = set(names + remove_last)
    in_order = dict.fromkeys((*(before if members.spec.bounds else ()), *names, *remove_last))
    published = {row.name for row in tree.existing(state.published or ())}
    adding = split_into_batches(members, policy, missing)
    updating = split_into_batches(members, policy, sorted(outdated, key=published.__contains__))
    state.rolling = RollingPlan(
        traversal=members.traversal.number,
        final_names=names,
        remove_first=[name for name in leaving if name not in during_update],
        batches=adding + updating,
        adding_batches=len(adding),
        pause_seconds=policy.pause_seconds,
        remove_last=remove_last,
        extra=extra,
    )
    state.names = [name for name in in_order if name in during_update]
    state.pause = state.withdrawal = None
    members.save()
    return state.rolling


async def run(members: GroupMembers, rolling: RollingPlan) -> None:
    """Run the plan, from the first batch that is not done."""
    tree, stack_id, batches = members.tree, members.context.stack.id, rolling.batches
    if rolling.remove_first:
        await members.remove(rolling.remove_first)
        rolling.remove_first = []
        members.save()
    done = rolling.batches_done
    await members.add_rows([name for batch in batches[done : rolling.adding_batches] for name in batch])
    for name in (name for batch in batches[:done] for name in batch):  # An earlier planner did these.
        for row in tree.subtree(tree.generations(stack_id, name)):
            members.traversal.release(row)
    for index in range(done, len(batches)):
        await members.pause_before(index, rolling.pause_seconds)
        await members.apply_batch(batches[index], withdraw=index >= rolling.adding_batches)
        rolling.batches_done = index + 1
        members.save()
    if rolling.remove_last:
        await members.remove(rolling.remove_last)
    changed = {name for batch in batches for name in batch}
    await members.apply_unpublished([name for name in rolling.final_names if name not in changed])
    for row in filter(None, (tree.current(stack_id, name) for name in rolling.extra)):
        if row.nested_id and row.action == "CREATE":  # Heat shows UPDATE: each of its batches updates all.
            row.action = "UPDATE"
            tree.save(row)
