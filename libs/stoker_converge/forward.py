"""The forward walk: through each stack's resources in order, and into its nested stacks and groups."""

from dataclasses import replace
from typing import cast

from stoker_converge import bindings, cleanup, containers, frames, generations
from stoker_converge.compare import Comparison, Verdict, Want, resolved_type
from stoker_converge.facts import UNKNOWN_ATTRIBUTES, RowFacts
from stoker_converge.groups.shapes import UnknownShape, is_group
from stoker_converge.groups.update import update_group
from stoker_converge.publish import publish_outputs
from stoker_converge.rows import Action, Resource
from stoker_converge.walk import Context, Place, Walk
from stoker_hot.diagnostics.errors import NotKnownYet, TemplateError
from stoker_hot.stack.definitions import ResourceDefinition
from stoker_hot.values import UNKNOWN, JsonMap


async def walk_stack(walk: Walk, place: Place) -> None:
    definitions = await frames.definitions(walk, place.scope)
    facts = RowFacts.current(walk.tree, place.stack.id)
    place.context.gate.check()
    frames.let_go(walk, place, definitions)
    await frames.plan(walk, place, definitions)
    await walk.loop.graph(
        {name: definition.requires for name, definition in definitions.items()},
        lambda name: visit(walk, place, definitions[name], facts, ()),
    )
    frames.close(walk, place, definitions)
    publish_outputs(walk.tree, place, facts)


async def visit(
    walk: Walk, place: Place, definition: ResourceDefinition, facts: RowFacts, after: tuple[str, ...]
) -> None:
    tree, context, name = walk.tree, place.context, definition.name
    if not context.following:
        while tree.locks and (lock := tree.locks.get((place.stack.id, name))):
            await lock
        walk.claimed.setdefault(place.stack.id, set()).add(name)
    context.gate.check()
    try:
        want = frames.want_of(walk, place, definition, facts, after)
    except TemplateError as error:
        row = tree.current(place.stack.id, name)
        if row is not None and row.pending:  # Its status belongs to the action in flight.
            walk.errors.append((row.path, tree.scrub(str(error), row)))
            walk.halt(context.gate)
        row = row or tree.add(place.stack, name, definition.type, resolved_type(definition))
        walk.fail(context.gate, row, _failing_action(row), str(error))
    row = await generations.converge(walk, place, want, _expand)
    if not context.following:
        walk.mark_passed(row)
    if context.batch is None and tree.retired:
        for old in tree.generations(place.stack.id, name):
            if old.retired and old.cleanup in cleanup.EARLY:
                cleanup.delete_eagerly(walk, old)


def _failing_action(row: Resource) -> Action:
    return "DELETE" if row.action == "DELETE" else "UPDATE" if row.started else "CREATE"


def _adoption(walk: Walk, place: Place, row: Resource) -> JsonMap | None:
    if place.context.adopt is None:
        return None
    entry = place.context.adopt.get(row.name)
    if not isinstance(entry, dict) or not isinstance(entry.get("resources") or {}, dict):
        walk.fail(place.context.gate, row, "ADOPT", "The data to adopt has nothing for this nested stack")
    return entry


def _open(walk: Walk, place: Place, row: Resource, want: Want, comparison: Comparison) -> None:
    """A walk that is taken up again passes through what it had opened without a new event."""
    again = row.started and row.acted == walk.traversal
    if not row.started:
        creates = place.context.adopt is None
        reason = f"Replacing: {comparison.reason}" if row.replaces else f"Creating {row.type}"
        containers.begin(walk, row, "CREATE" if creates else "ADOPT", reason)
        if walk.dry:
            row.physical_id = cast(str, UNKNOWN)
    elif not (again and row.status == "IN_PROGRESS"):
        same = comparison.verdict == Verdict.SAME
        if not (again and same and row.defined == place.binding and not row.broken):
            containers.begin(
                walk, row, "UPDATE", "Updating its members" if same else f"Updating: {comparison.reason}"
            )
    row.properties, row.metadata, row.defined = (
        want.resolved.properties,
        want.resolved.metadata,
        place.binding,
    )
    walk.tree.also_require(row, want.requires)
    walk.tree.save(row)


async def _expand(walk: Walk, place: Place, row: Resource, want: Want, comparison: Comparison) -> None:
    tree, outer = walk.tree, place.context
    if outer.following and comparison.verdict == Verdict.SAME and not row.broken and row.status == "COMPLETE":
        tree.require(row, want.requires)
        tree.save(row)
        return
    outer.gate.check()
    entry = _adoption(walk, place, row)
    _open(walk, place, row, want, comparison)
    assert row.nested_id
    stack = tree.stacks[row.nested_id]
    chosen = outer.chosen or bool(want.resolved.update_policy.get("cleanup"))
    context = replace(
        outer, cleanup=want.cleanup, chosen=chosen, adopt=entry and (entry.get("resources") or {})
    )
    try:
        if is_group(row.resolved_type):
            scope = place.scope.group_scope(want.definition, tree.identity(stack))
            inner = bindings.enter(tree, stack, scope, place.revision, context)
            await update_group(walk, inner, row, want.resolved.update_policy, entry, visit)
        else:
            scope = place.scope.nested_scope(want.definition, want.resolved, tree.identity(stack))
            await walk_stack(walk, bindings.enter(tree, stack, scope, place.revision, context))
    except (NotKnownYet, UnknownShape):
        if not walk.dry:
            raise
        row.attributes = UNKNOWN_ATTRIBUTES
    except TemplateError as error:
        fail_container(walk, context, row, error)
    tree.require(row, want.requires)
    tree.save(row)
    containers.complete(walk, row, "All that it holds is complete")


def fail_container(walk: Walk, context: Context, row: Resource, error: TemplateError) -> None:
    row.acted = walk.traversal
    containers.end_failed(walk, row, walk.tree.scrub(str(error), row))
    walk.halt(context.gate)
