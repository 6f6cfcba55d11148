"""Evaluates resource definitions into desired states."""

from collections.abc import Mapping

from stoker_converge.model.operations import Converge
from stoker_converge.model.snapshots import SnapshotEntry
from stoker_converge.runtime.traversal import StackContext, Traversal
from stoker_converge.state.diff import DesiredState, DiffMode
from stoker_converge.state.resolver import RowResolver
from stoker_converge.state.row_marks import inherited_marks
from stoker_converge.state.upgrades import SchemaUpgrade
from stoker_hot.schema import TypeSchema
from stoker_hot.stack.definitions import ResolvedResource, ResourceDefinition
from stoker_hot.stack.field_marks import NO_FIELD_MARKS
from stoker_hot.stack.scope import Scope


async def definitions_of(traversal: Traversal, scope: Scope) -> Mapping[str, ResourceDefinition]:
    """Return the stack's enabled resources. Costly conditions take several steps, so others can run."""
    for cost in scope.analyze_in_slices():
        await traversal.scheduler.spend(cost)
    return scope.resources


def desired_state(
    traversal: Traversal,
    context: StackContext,
    definition: ResourceDefinition,
    resolver: RowResolver,
    after: tuple[str, ...] = (),
) -> DesiredState:
    """Evaluate a definition, or raise `TemplateError`. `after` names extra dependencies in its stack."""
    resolver = RowResolver(traversal.tree, resolver.find)  # A new one, to learn which names are read.
    inherited = (
        inherited_marks(traversal.tree, context.stack.id) if context.scope.is_group else NO_FIELD_MARKS
    )
    resolved, goal = context.scope.resolve(definition, resolver, inherited), traversal.operation.goal
    root = traversal.tree.root
    pending = root.restored if traversal.operation.action == "ROLLBACK" else root.to_restore
    if isinstance(goal, Converge) and (to_restore := goal.restore or pending):
        path = f"{context.stack.path}.{definition.name}" if context.stack.path else definition.name
        if entry := to_restore.get(path):
            resolved = _from_snapshot(resolved, entry, definition.schema)
    dependencies = map(resolver.find, (*definition.requires, *after))
    return DesiredState(
        definition=definition,
        resolved=resolved,
        requires=[row.id for row in dependencies if row],
        cleanup=resolved.update_policy.get("cleanup") or context.inherited.cleanup,
        reads_from=resolver.names_read,
    )


def _from_snapshot(
    resolved: ResolvedResource, entry: SnapshotEntry, schema: TypeSchema | None
) -> ResolvedResource:
    """Override the properties with those that create the object from its snapshot. Null removes one."""
    overrides = entry.restore_properties
    if schema is not None and schema.name == entry.resolved_type:
        overrides = SchemaUpgrade(schema, entry.schema_version).some_properties(overrides)
    properties = {key: value for key, value in (resolved.properties | overrides).items() if value is not None}
    if schema is not None:
        properties = SchemaUpgrade(schema, schema.version).properties(properties)  # Adds missing defaults.
    return resolved._replace(properties=properties, given=resolved.given | overrides)


def diff_mode(traversal: Traversal, context: StackContext) -> DiffMode:
    """Return how to compare in this context. A refresh of dependents repairs and renews nothing."""
    operation = traversal.operation
    if not isinstance(operation.goal, Converge) or context.inherited.refreshing:
        return DiffMode(traversal.number)
    return DiffMode(
        traversal.number, repair_drift=operation.goal.repair_drift, user_update=operation.action == "UPDATE"
    )
