"""Gives each row the safest deletion policy that an unfinished update asked for, or that it had before.

A failed update stores new policies only in the rows that it reached. Without this pass, a delete that
follows would destroy an object that the user had just asked to retain. That includes an object that the
update has replaced, because the old object is the one with the data.
"""

from contextlib import suppress
from typing import Final

from stoker_converge.container_types.group_spec import (
    MembersUnknown,
    group_spec,
    is_group,
    unknown_launch_configuration,
)
from stoker_converge.model.rows import Resource, Stack
from stoker_converge.runtime.traversal import Traversal
from stoker_converge.state import bindings
from stoker_converge.state.resolver import RowResolver
from stoker_hot.diagnostics.errors import Fault, NotKnownYet, TemplateError
from stoker_hot.stack.definitions import (
    ResourceDefinition,
    define_resource,
    resolve_deletion_policy,
    resolve_resource,
)
from stoker_hot.stack.evaluation import Evaluation
from stoker_hot.stack.scope import Scope

_SAFETY: Final = {"Delete": 0, "Snapshot": 1, "Retain": 2}
_CANNOT_EVALUATE: Final = (Fault, TemplateError, NotKnownYet, MembersUnknown, LookupError, TypeError)
"""The update may have failed on just such an error, and a delete must work all the same."""


async def keep_safest(traversal: Traversal, stack: Stack, except_revision: int | None = None) -> None:
    """Raise the policies in a stack whose last update did not finish, unless that update is running now."""
    latest = bindings.latest_key(stack)
    if latest == stack.settled_binding or stack.bindings[latest].revision == except_revision:
        return
    for key in list(stack.bindings):
        with suppress(*_CANNOT_EVALUATE):
            scope = bindings.stored_scope(traversal.tree, stack, key)
            if not scope.is_group:
                await _visit_stack(traversal, stack.id, scope)


async def _visit_stack(traversal: Traversal, stack_id: str, scope: Scope) -> None:
    for name, declaration in scope.template.resources.items():
        if traversal.tree.generations(stack_id, name):
            await _visit(traversal, stack_id, scope, define_resource(name, declaration, Evaluation(scope)))


async def _visit(traversal: Traversal, stack_id: str, scope: Scope, definition: ResourceDefinition) -> None:
    tree = traversal.tree
    await traversal.scheduler.spend(1)
    for row in list(tree.generations(stack_id, definition.name)) if stack_id in tree.stacks else ():
        if row.id not in tree.rows or not row.started or (row.retired and row.action == "DELETE"):
            continue
        evaluation = Evaluation(scope, RowResolver.of_current(tree, stack_id))
        with suppress(*_CANNOT_EVALUATE):
            policy = resolve_deletion_policy(definition, evaluation)
            if _SAFETY[policy] > _SAFETY[row.deletion_policy]:
                row.deletion_policy = policy
                tree.save(row)
            if row.nested_id:
                await _visit_inside(traversal, row, scope, definition, evaluation)
        scope.template_set.work += evaluation.meter.spent


async def _visit_inside(
    traversal: Traversal, row: Resource, scope: Scope, definition: ResourceDefinition, evaluation: Evaluation
) -> None:
    assert row.nested_id
    tree, resolved = traversal.tree, resolve_resource(definition, evaluation)
    identity = tree.identity(tree.stacks[row.nested_id])
    if definition.schema is None or not is_group(definition.schema.name):
        if definition.schema is None or definition.schema.name == row.resolved_type:
            await _visit_stack(
                traversal, row.nested_id, scope.unchecked_nested_scope(definition, resolved, identity)
            )
        return
    # An instance that comes from a launch configuration has no deletion policy of its own.
    spec = group_spec(definition.schema.name, resolved.properties, {}, unknown_launch_configuration)
    group_scope = scope.group_scope(definition, identity)
    for name in list(tree.names[row.nested_id]):
        with suppress(*_CANNOT_EVALUATE, ValueError):
            member = group_scope.unchecked_member(name, spec.snippet(name), Evaluation(group_scope))
            await _visit(traversal, row.nested_id, group_scope, member)
