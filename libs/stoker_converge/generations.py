"""Takes one name to its wanted definition: by keeping, updating, taking back or replacing a generation."""

from collections.abc import Awaitable, Callable

from stoker_converge import actions, cleanup, first
from stoker_converge.compare import NEW, Comparison, Mode, Verdict, Want, changed_keys, choose, presumed
from stoker_converge.hooks import pause_at
from stoker_converge.rows import Resource
from stoker_converge.walk import Place, Walk
from stoker_hot.values import JsonMap

Expand = Callable[[Walk, Place, Resource, Want, Comparison], Awaitable[None]]
"""Opens a nested stack or group, walks it and closes it."""


def label(walk: Walk, place: Place, row: Resource, want: Want) -> None:
    """Stores what the definition says beside properties; none of it needs an action."""
    definition, resolved = want.definition, want.resolved
    hooks = {hook: row.hooks.get(hook, 0) for hook in sorted(definition.hooks)} if definition.hooks else {}
    labels = (
        definition.type, list(definition.requires), want.cleanup, resolved.deletion_policy,
        resolved.external_id is not None, hooks,
    )  # fmt: skip
    if want.reads and (reads := list(dict.fromkeys((*row.reads, *want.reads)))) != row.reads:
        row.reads = reads
        walk.tree.save(row)
    if labels != (row.type, row.depends_on, row.cleanup, row.deletion_policy, row.external, row.hooks):
        row.type, row.depends_on, row.cleanup, row.deletion_policy, row.external, row.hooks = labels
        row.defined = place.binding
        walk.tree.save(row)


def mode_of(walk: Walk, place: Place) -> Mode:
    operation = walk.operation
    asked = operation.kind == "converge" and not place.context.following
    return Mode(
        walk.traversal,
        asked and bool(operation.options.get("converge")),
        asked and operation.action == "UPDATE",
    )


async def converge(walk: Walk, place: Place, want: Want, expand: Expand) -> Resource:
    tree, gate, name = walk.tree, place.context.gate, want.definition.name
    current = tree.current(place.stack.id, name)
    mode = mode_of(walk, place)
    repair = mode.repair
    if current and current.started:
        await _settle(walk, place, current, want, repair)
    gate.check()
    row, comparison = choose(tree.generations(place.stack.id, name), want, mode)
    if row is not None:
        _check_allowed(walk, place, row, want, comparison)
        if walk.observe:
            walk.observe(place, row, want, comparison)
        if comparison.verdict != Verdict.REPLACE:
            if row.retired:
                await _take_back(walk, place, row, current, want)
            if row.prepared:
                await actions.run_quietly(walk, gate, row, "undo_prepare")
            label(walk, place, row, want)
            if want.is_container:
                await expand(walk, place, row, want, comparison)
            else:
                comparison = await _update(walk, place, row, want, comparison, repair)
    if row is None or comparison.verdict == Verdict.REPLACE:
        if row is not None:
            _check_allowed(walk, place, row, want, comparison)
        row = await _create(walk, place, row, want, comparison, expand)
    if row.hooks and not place.context.following:
        created = row.acted == walk.traversal and row.action in ("CREATE", "ADOPT")
        await pause_at(walk, gate, row, "post-create" if created else "post-update")
    return row


async def _settle(walk: Walk, place: Place, row: Resource, want: Want, repair: bool) -> None:
    """Brings the current generation to rest, so that it can be compared."""
    tree, gate, schema = walk.tree, place.context.gate, want.definition.schema
    if row.pending:
        aim = row.pending.get("properties", row.properties)
        if schema and schema.pure_wait and changed_keys(aim, want.resolved.properties):
            actions.cancel(tree, row, "an update changed what it waits for")
        await actions.idle(tree, row)
    if row.id not in tree.rows:
        return
    if walk.has_failed(row):
        walk.halt(gate)
    if (row.acted == walk.traversal and row.action != "RESUME") or place.context.following:
        return
    if "pre-update" in want.definition.hooks:
        row.hooks = {"pre-update": 0} | row.hooks
        await pause_at(walk, gate, row, "pre-update")
    if row.nested_id or row.broken:
        return
    gate.check()
    if row.action == "SUSPEND":
        actions.dispatch(walk, row, "resume", "RESUME", "An update resumes what was suspended")
        await actions.succeed(walk, gate, row)
    if repair and not walk.dry and row.compared != walk.traversal:
        row.compared = walk.traversal
        await actions.run_quietly(walk, gate, row, "read")


def _check_allowed(walk: Walk, place: Place, row: Resource, want: Want, comparison: Comparison) -> None:
    """A refusal leaves the resource and its status as they are."""
    action = {Verdict.UPDATE: "update", Verdict.REPLACE: "replace"}.get(comparison.verdict)
    if comparison.refused:
        cause = f"{', '.join(comparison.refused)} cannot be changed once the resource exists"
    elif action in want.definition.restricted_actions:
        cause = f"{action} is restricted for resource."
    else:
        return
    walk.tree.announce(row, "UPDATE", "FAILED", cause)
    walk.errors.append((row.path, cause))
    walk.halt(place.context.gate)


async def _update(
    walk: Walk, place: Place, row: Resource, want: Want, comparison: Comparison, repair: bool
) -> Comparison:
    tree, resolved = walk.tree, want.resolved
    if comparison.verdict == Verdict.SAME:
        if row.requires != want.requires:
            tree.require(row, want.requires)
            row.defined = place.binding
            tree.save(row)
        if repair and row.drift:  # The template has caught up with the object.
            row.properties, row.drift = resolved.properties, None
            tree.save(row)
        if row.status == "FAILED" and not row.drift:
            tree.set_status(row, "UPDATE", "COMPLETE", "It already matches its definition")
        return comparison
    place.context.gate.check()
    takes = {"properties": resolved.properties, "metadata": resolved.metadata, "requires": want.requires}
    task = actions.dispatch(walk, row, "update", "UPDATE", f"Updating: {comparison.reason}", takes)
    task.previous = presumed(row, resolved.properties, repair)
    task.properties, task.metadata = resolved.properties, resolved.metadata
    tree.also_require(row, want.requires)
    row.defined = place.binding
    outcome = await actions.succeed(walk, place.context.gate, row)
    if outcome.kind == "replace":
        return comparison._replace(verdict=Verdict.REPLACE, why=outcome.reason or comparison.reason)
    return comparison


async def _make_way(walk: Walk, place: Place, old: Resource, want: Want) -> None:
    tree, context = walk.tree, place.context
    cleanup.cancel_work(tree, [old], "it is being replaced")
    schema = tree.catalog.get(old.resolved_type)
    holds_on = old.physical_id is not None and not (old.prepared or old.external or old.action == "DELETE")
    if schema and schema.prepares_replacement and holds_on:
        await actions.run_quietly(walk, context.gate, old, "prepare_replace")
    context.gate.check()
    old.cleanup, old.interim = want.cleanup, context.following
    cleanup.retire(walk, old)


async def _delete_first(walk: Walk, place: Place, name: str) -> None:
    tree = walk.tree
    doomed = [row for row in tree.generations(place.stack.id, name) if row.retired]
    used = (row for row in doomed if any(tree.users.get(one.id) for one in (row, *tree.ancestors(row))))
    for row in [] if walk.dry or place.context.following else list(used):
        doomed += first.cascade(tree, row, walk.foresee(), place.context.batch).rows
    for row in doomed:
        cleanup.retire(walk, row)
    for row in tree.existing(row.id for row in (*doomed, *reversed(doomed))):
        tree.bypass(row)
    await cleanup.Deletion(tree, tree.existing(row.id for row in doomed)).run(walk, place.context.gate)
    for row in doomed:
        walk.mark_passed(row)


async def _take_back(walk: Walk, place: Place, row: Resource, current: Resource | None, want: Want) -> None:
    if current and current.id in walk.tree.rows:
        await _make_way(walk, place, current, want)
    row.retired, row.interim = 0, False
    walk.tree.save(row)
    walk.tree.announce(row, row.action, row.status, "Taken back: it had been replaced, but not yet deleted")


async def _create(
    walk: Walk, place: Place, old: Resource | None, want: Want, comparison: Comparison, expand: Expand
) -> Resource:
    tree, gate, definition = walk.tree, place.context.gate, want.definition
    row = tree.current(place.stack.id, definition.name)
    if row and row.started:
        await _make_way(walk, place, row, want)
        row = None
    gate.check()
    if row is None:
        row = tree.add(place.stack, definition.name, definition.type, want.resolved_type)
        row.replaces = old.id if old else None
    if want.cleanup == "delete_first" and any(
        one.retired for one in tree.generations(place.stack.id, definition.name)
    ):
        if place.context.following:  # Readers are found by their edges, also by the next planner.
            label(walk, place, row, want)
            tree.require(row, want.requires)
            row.acted = walk.traversal
            tree.save(row)
        await _delete_first(walk, place, definition.name)
        gate.check()
    if walk.observe and old is None:
        walk.observe(place, row, want, NEW)
    label(walk, place, row, want)
    if row.hooks and not place.context.following:
        await pause_at(walk, gate, row, "pre-create")
    row.resolved_type, row.defined = want.resolved_type, place.binding
    if want.is_container:
        await expand(walk, place, row, want, comparison)
        return row
    adopted = _adopted(walk, place, row, want)
    row.properties, row.metadata, row.started = want.resolved.properties, want.resolved.metadata, True
    tree.require(row, want.requires)
    if adopted is None:
        reason = f"Replacing: {comparison.reason}" if old else f"Creating {definition.type}"
        actions.dispatch(walk, row, "create", "CREATE", reason)
    else:
        task = actions.dispatch(
            walk, row, "adopt", "CREATE" if row.external else "ADOPT", "Taking over an object"
        )
        task.physical_id, task.data = adopted.get("resource_id"), adopted.get("resource_data") or {}
        row.pending = {**(row.pending or {}), "physical_id": task.physical_id}
    await actions.succeed(walk, gate, row)
    return row


def _adopted(walk: Walk, place: Place, row: Resource, want: Want) -> JsonMap | None:
    if want.resolved.external_id is not None:
        return {"resource_id": want.resolved.external_id}
    if place.context.adopt is None:
        return None
    entry = place.context.adopt.get(row.name)
    if not isinstance(entry, dict) or entry.get("action") == "INIT":
        walk.fail(place.context.gate, row, "ADOPT", "The data to adopt has no object for this resource")
    return entry
