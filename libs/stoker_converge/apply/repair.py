"""The workflow of an automatic repair: confirm the drift, correct it, and update the dependents.

Everything is evaluated from stored definitions, as in a scaling. `runtime.guards` keeps the repair from
deleting what is protected or holds data. A failure stops only the resources that depend on the failed one.
"""

from collections.abc import Container, Sequence
from itertools import pairwise

from msgspec.structs import replace

from stoker_converge.apply import draining
from stoker_converge.apply.dependents import DependentRefresh
from stoker_converge.apply.desired import definitions_of
from stoker_converge.apply.groups.batches import REFRESH_LOCK, GroupMembers
from stoker_converge.apply.stored_spec import stored_spec
from stoker_converge.apply.visit import Visit
from stoker_converge.container_types.group_spec import is_group
from stoker_converge.destroy import cleanup, order
from stoker_converge.model.drift import RepairTarget
from stoker_converge.model.operations import Repair
from stoker_converge.model.rows import Resource
from stoker_converge.primitives.scheduler import Halted
from stoker_converge.runtime import dispatch, guards
from stoker_converge.runtime.traversal import CancelScope, Failure, Inherited, StackContext, Traversal
from stoker_converge.state import bindings, drift
from stoker_converge.state.diff import effects_of, forcing_keys
from stoker_converge.state.publish import is_healthy, is_readable
from stoker_converge.state.resolver import RowResolver
from stoker_converge.state.tree import Tree


def why_not_repairable(tree: Tree, row: Resource) -> str | None:
    """Return why a repair may not correct this row's drift, or None."""
    schema = tree.catalog.get(row.resolved_type)
    if schema is None or row.action == "SUSPEND":
        return "it is suspended" if schema else "its type is not installed"
    real = row.properties | (row.drift or {})
    if "one_way" in effects_of(schema, row.properties, real).values():
        return "the change cannot be undone"
    for marked in (one for one in (row, *tree.ancestors(row)) if drift.is_marked(one)):
        for inner in tree.subtree([marked]):
            if cause := guards.why_repair_keeps(tree, inner):
                subject = "" if inner is row else f"{inner.path}: "
                return f"{marked.path} is marked unhealthy, and may not be replaced ({subject}{cause})"
    effects = effects_of(schema, real, row.properties).values()
    needs_new_object = row.tainted or row.loss or forcing_keys(schema, tuple(row.drift or ()), row.properties)
    if needs_new_object or "replace" in effects or "rebuild" in effects:
        return guards.why_repair_keeps(tree, row)
    return None


def lost_dependency(tree: Tree, row: Resource, repaired: Container[int]) -> Resource | None:
    """Return a resource that the row needs and whose object is gone, apart from those being repaired."""
    for one in (row, *tree.ancestors(row)):
        for needed in (tree.current(one.stack_id, name) for name in one.depends_on):
            if needed and needed.id not in repaired and (needed.loss == "gone" or not is_readable(needed)):
                return needed
    return None


def row_of(tree: Tree, target: RepairTarget) -> Resource | None:
    """Return the target's current generation, unless an update or a scaling has removed the resource."""
    row = tree.current(target.stack_id, target.name) if target.stack_id in tree.stacks else None
    for one in (row, *tree.ancestors(row)) if row else ():
        owner = tree.owners.get(one.stack_id)
        is_leaving = owner and owner.group and one.name not in (owner.group.names or ())
        if one.retired or one.action == "DELETE" or is_leaving:
            return None
    return row


def _outermost_member(tree: Tree, row: Resource) -> Resource | None:
    """Return the member of the outermost group that is the row or holds it, or None outside any group."""
    chain = (row, *tree.ancestors(row))
    pairs = pairwise(chain)
    return next((inner for inner, owner in reversed(list(pairs)) if is_group(owner.resolved_type)), None)


class _RepairRun:
    """Repairs the targets in units: a resource outside any group, or all the targets inside one group."""

    def __init__(self, traversal: Traversal, visit: Visit) -> None:
        assert traversal.tree.root_state.repair
        self._traversal, self._tree, self._visit = traversal, traversal.tree, visit
        self._state = traversal.tree.root_state.repair
        self.failed = False

    async def run(self, paths: Sequence[str]) -> None:
        tree, scheduler = self._tree, self._traversal.scheduler
        confirmed: list[str] = []

        async def confirm(path: str) -> None:
            if await self._confirm(path):
                confirmed.append(path)

        await scheduler.visit_all([path for path in paths if self._state.targets[path].unfinished], confirm)
        units: dict[int, list[str]] = {}
        for path in sorted(confirmed):
            if row := self._row(path):
                member = _outermost_member(tree, row)
                units.setdefault(tree.owners[member.stack_id].id if member else row.id, []).append(path)
        stopped: set[int] = set()
        needed = self._dependencies(units)

        async def repair_unit(id: int) -> None:
            try:
                if stopped.intersection(needed[id]):
                    raise Halted
                await self._repair_unit(units[id])
            except Halted:
                stopped.add(id)
                self.failed = True

        await scheduler.visit_in_order(needed, repair_unit)
        await self._delete_leftovers()

    async def _delete_leftovers(self) -> None:
        """Delete what earlier repairs have replaced but had to keep, once no dependent can be outdated."""
        tree, targets = self._tree, self._state.targets.values()
        groups = (row for row in tree.failed.values() if row.nested_id and row.action != "CHECK")
        if not (any(target.unfinished for target in targets) or any(groups)):
            deletion = cleanup.Deletion(
                tree, [row for row in tree.retired.values() if row.retired_by_refresh or row.loss]
            )
            deletion.keep_what_is_in_use({id for id, row in tree.drifted.items() if row.loss})
            await deletion.run(self._traversal, CancelScope())

    def _row(self, path: str) -> Resource | None:
        return row_of(self._tree, self._state.targets[path])

    def _dependencies(self, units: dict[int, list[str]]) -> dict[int, list[int]]:
        """Return, for each unit, the units to repair before it. Old edges may form a cycle, which is cut."""
        tree = self._tree
        dependents = {}
        for id in units:
            row = tree.rows[id]
            starts = list(tree.generations(row.stack_id, row.name))
            if row.replaces and row.replaces not in tree.rows:  # `delete_first` has removed the edges.
                starts += (other for other in tree.members(row.stack_id) if row.name in other.depends_on)
            dependents[id] = {one for start in starts for one in order.transitive_dependents(tree, start)}
        in_order = sorted(units, key=lambda id: -len(dependents[id]))
        return {
            id: [other for other in in_order[:index] if id in dependents[other]]
            for index, id in enumerate(in_order)
        }

    async def _confirm(self, path: str) -> bool:
        """Read the target's object again, and return whether to go on. A failed read confirms nothing."""
        traversal, tree = self._traversal, self._tree
        if row := self._row(path):
            await dispatch.until_idle(tree, row)
        if (row := self._row(path)) is None:
            return self._finish(path, None)
        is_done = traversal.acted_on(row) or row.drift_read_traversal == traversal.number
        if drift.has_object_to_read(row) and not is_done:
            row.drift_read_traversal, row.read_error = traversal.number, None
            dispatch.start(traversal, row, "read", None)
            await dispatch.until_idle(tree, row)
        if row.drift_read_traversal == traversal.number and row.read_error is not None:
            return self._give_up(row, f"It could not be read again: {row.read_error}")
        if cause := why_not_repairable(tree, row):
            self._finish(path, None)
            return self._give_up(row, f"It is not repaired, because {cause}")
        if row.loss and not row.tainted:
            drift.taint_as_lost(tree, row, drift.describe(row))
        traversal.repaired_ids.add(row.id)
        return True

    def _give_up(self, row: Resource, cause: str) -> bool:
        self._traversal.failures.append(Failure(row.path, cause))
        self.failed = True
        return False

    def _finish(self, path: str, reason: str | None) -> bool:
        """Record that the target needs no more work, with an event if there is a reason. Returns False."""
        target = replace(self._state.targets[path], unfinished=False)
        self._state.targets = self._state.targets | {path: target}
        if reason and (row := self._row(path)):
            self._tree.emit_event(row, "UPDATE", "COMPLETE", reason, kind="repair")
        return False

    async def _repair_unit(self, paths: list[str]) -> None:
        tree = self._tree
        rows = [row for row in map(self._row, paths) if row]
        for row in rows:
            if needed := lost_dependency(tree, row, {one.id for one in rows}):
                self._give_up(row, f"It needs {needed.path}, whose object is gone")
                raise Halted
        if rows and (member := _outermost_member(tree, rows[0])):
            await self._repair_members(tree.owners[member.stack_id], rows)
        elif rows:
            await self._repair_resource(rows[0])
        for path in paths:
            self._finish(path, "Repaired")

    async def _repair_resource(self, row: Resource) -> None:
        """Repair a resource that no group holds, refresh its dependents, and delete what was replaced."""
        traversal, tree = self._traversal, self._tree
        stack, name = tree.stacks[row.stack_id], row.name
        inherited = Inherited(
            cancel_scope=CancelScope(), cleanup="eager", batch_group_id=row.id, refreshing=True
        )
        context = StackContext.stored(tree, stack, stack.settled_binding, inherited)
        definitions = await definitions_of(traversal, context.scope)
        await traversal.lock((stack.id, name))
        try:
            await self._visit(traversal, context, definitions[name], RowResolver.of_current(tree, stack.id))
        finally:
            traversal.unlock((stack.id, name))
        source, refresh = tree.current(stack.id, name), DependentRefresh(traversal, inherited, self._visit)
        assert source
        await traversal.lock(REFRESH_LOCK)
        try:
            await refresh.run(source)
            generations = tree.generations(stack.id, name)
            reached = tree.existing(
                {id for one in generations for id in order.transitive_dependents(tree, one)}
            )
            deletion = cleanup.Deletion(tree, [one for one in reached if one.retired_by_refresh])
            deletion.keep_what_is_in_use(refresh.skipped)
        finally:
            traversal.unlock(REFRESH_LOCK)
        await deletion.run(traversal, inherited.cancel_scope)

    async def _repair_members(self, group: Resource, rows: list[Resource]) -> None:
        """Replace the dead members together, and then correct the others one at a time.

        A member is withdrawn and drained first if it is dead, or if the correction interrupts it.
        """
        traversal, tree = self._traversal, self._tree
        assert group.nested_id
        stack, inherited = (
            tree.stacks[group.nested_id],
            Inherited(cancel_scope=CancelScope(), cleanup="eager"),
        )
        context = StackContext.stored(tree, stack, bindings.latest_key(stack), inherited)
        members = GroupMembers(traversal, context, group, stored_spec(tree, group, {}), self._visit)
        dead, interrupted, names = set(), set(), set()
        for row in rows:
            member = _outermost_member(tree, row)
            assert member
            names.add(member.name)
            if (
                row.loss
                or not (is_healthy(row) and is_healthy(member))
                or member.id not in (group.group_state().published or ())
            ):
                dead.add(member.name)
            elif _interrupts(tree, row):
                interrupted.add(member.name)
        if dead:
            await members.apply_batch(sorted(dead), withdraw=True, drain=True)
        for name in sorted(names - dead):
            await members.apply_batch([name], withdraw=name in interrupted, drain=name in interrupted)
        inside = [row for name in sorted(names) for row in tree.generations(stack.id, name)]
        await draining.undrain_leftovers(traversal, context.cancel_scope, inside)


def _interrupts(tree: Tree, row: Resource) -> bool:
    """Return whether correcting the row's drift restarts, rebuilds or replaces its object."""
    schema, changed = tree.catalog[row.resolved_type], tuple(row.drift or ())
    effects = effects_of(schema, row.properties | (row.drift or {}), row.properties)
    return bool(effects or forcing_keys(schema, changed, row.properties))


async def repair(traversal: Traversal, goal: Repair, visit: Visit) -> None:
    """Repair the goal's resources. Halts at the end if any could not be repaired."""
    run = _RepairRun(traversal, visit)
    await run.run(goal.paths)
    if run.failed:
        raise Halted
