"""What happens to a stack's rows before and after its resources are visited."""

from collections.abc import Awaitable, Callable, Container, Mapping
from typing import TypeAlias

from stoker_converge import bindings, cleanup
from stoker_converge.compare import Want, resolved_type
from stoker_converge.facts import RowFacts
from stoker_converge.rows import Resource
from stoker_converge.walk import Place, Walk
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.stack.definitions import ResourceDefinition
from stoker_hot.stack.scope import Scope

Visit: TypeAlias = Callable[[Walk, Place, ResourceDefinition, RowFacts, tuple[str, ...]], Awaitable[None]]
"""Takes one resource forward. The names are neighbours that it follows though its definition has none."""

ROW_COST = 0.25
"""Of adding a row, where resuming a story costs one."""


def want_of(
    walk: Walk, place: Place, definition: ResourceDefinition, facts: RowFacts, after: tuple[str, ...] = ()
) -> Want:
    facts = RowFacts(walk.tree, facts.find)
    resolved = place.scope.resolve(definition, facts)
    if walk.operation.action == "RESTORE":
        path = f"{place.stack.path}.{definition.name}" if place.stack.path else definition.name
        restore = walk.operation.options["resources"].get(path, {}).get("restore") or {}
        properties = {
            key: value for key, value in (resolved.properties | restore).items() if value is not None
        }
        resolved = resolved._replace(properties=properties) if restore else resolved
    rows = map(facts.find, (*definition.requires, *after))
    policy = resolved.update_policy.get("cleanup") or place.context.cleanup
    return Want(definition, resolved, [row.id for row in rows if row], policy, facts.read)


async def definitions(walk: Walk, scope: Scope) -> Mapping[str, ResourceDefinition]:
    """Costly conditions are worked out over several steps, so that other stacks get their turns."""
    for cost in scope.analyze_in_slices():
        await walk.loop.spend(cost)
    return scope.resources


def check_room(walk: Walk, place: Place, added: int) -> None:
    """Validation cannot count the members of a group whose size comes from a resource."""
    limit = walk.tree.libraries[place.revision].limits.max_resources
    if added > limit or (added > 0 and len(walk.tree.rows) - len(walk.tree.retired) + added > 2 * limit):
        raise TemplateError(f"{added} more resources would pass the limit of {limit} in one tree")


def unwanted(walk: Walk, place: Place, wanted: Container[str]) -> list[Resource]:
    names = walk.tree.names[place.stack.id]
    return [row for name, rows in names.items() if name not in wanted for row in rows]


async def plan(walk: Walk, place: Place, wanted: Mapping[str, ResourceDefinition]) -> None:
    """Gives each new resource a row, so that it shows before it starts."""
    tree = walk.tree
    new = [definition for name, definition in wanted.items() if name not in tree.names[place.stack.id]]
    check_room(walk, place, len(new))
    for definition in new:
        row = tree.add(place.stack, definition.name, definition.type, resolved_type(definition))
        row.depends_on = list(definition.requires)
        await walk.loop.spend(ROW_COST)
        place.context.gate.check()


def let_go(walk: Walk, place: Place, wanted: Container[str]) -> None:
    """Stops the work on removed resources, and starts on those that need not wait for the whole tree."""
    context, rows = place.context, unwanted(walk, place, wanted)
    # A walk that is taken up again may find that it had a removed resource follow a group.
    cleanup.cancel_work(walk.tree, rows, "an update removed it", sparing=walk.traversal)
    for row in rows:
        if context.cleanup != "deferred" and row.cleanup == "deferred":
            row.cleanup = context.cleanup
        if not row.started:
            cleanup.retire(walk, row)
        elif row.cleanup in cleanup.EARLY and context.batch is None:
            cleanup.retire(walk, row)
            cleanup.delete_eagerly(walk, row)


def close(walk: Walk, place: Place, wanted: Container[str]) -> None:
    """A removed resource is retired only now, so until here it still follows the groups that it reads."""
    place.context.gate.check()
    for row in unwanted(walk, place, wanted):
        row.interim |= place.context.following and not row.retired
        cleanup.retire(walk, row)
    bindings.settle(walk.tree, place)
