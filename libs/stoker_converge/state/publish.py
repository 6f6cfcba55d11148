"""Publishes a nested stack's outputs and a group's members, which is what their dependents read.

Published values change only through this module, at moments that the traversal chooses. So a dependent
never sees a half-updated container.
"""

from collections.abc import Container

from stoker_converge.container_types.group_spec import is_group
from stoker_converge.model.rows import Resource, Stack
from stoker_converge.state import bindings
from stoker_converge.state.resolver import (
    OutputResolver,
    RowResolver,
    attribute_of,
    has_unknown_attributes,
    mark_container_attributes,
    published_members,
)
from stoker_converge.state.tree import Tree
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.stack_types import CFN_OUTPUT_PREFIX, CFN_STACK, HEAT_STACK
from stoker_hot.values import Json


def is_healthy(row: Resource) -> bool:
    """Return whether the row was created in full, and has not been damaged or begun to be deleted since."""
    incomplete = row.action in ("CREATE", "ADOPT") and row.status != "COMPLETE"
    damaged = row.tainted or row.prepared_for_replace or row.failed_update is not None
    return row.started and not (damaged or incomplete or row.action == "DELETE")


def is_readable(row: Resource | None) -> bool:
    """Return whether `get_resource` and `get_attr` have real values for the row."""
    if row is None or not row.started:
        return False
    return bool(row.nested_id) or row.action not in ("CREATE", "ADOPT") or row.status == "COMPLETE"


def in_service(tree: Tree, stack_id: str, name: str) -> Resource | None:
    """Return the generation to publish: the current one if it is healthy, else the newest healthy one."""
    best = None
    for row in tree.generations(stack_id, name):
        if is_healthy(row) and (best is None or best.retired):
            best = row
    return best


def _attribute_or_none(tree: Tree, group: Resource, attribute: str) -> Json:
    """Return a group's attribute. A member's broken output fails only the resources that read it."""
    try:
        return attribute_of(tree, group, attribute, ())
    except TemplateError:
        return None


def publish_members(tree: Tree, group: Resource, withdrawn: Container[str] = ()) -> None:
    """Make the group's attributes show its healthy members, except the `withdrawn` names."""
    assert group.nested_id
    state = group.group_state()
    rows = (in_service(tree, group.nested_id, name) for name in state.names or () if name not in withdrawn)
    state.published = [row.id for row in rows if row]
    tree.forget_group_values(group)
    if not has_unknown_attributes(group):
        keys = tree.catalog[group.resolved_type].attributes
        group.attributes = {key: _attribute_or_none(tree, group, key) for key in keys}
    mark_container_attributes(tree, group)
    tree.save(group)


def publish_outputs(tree: Tree, stack: Stack, scope: Scope, resolver: RowResolver) -> None:
    """Evaluate the stack's outputs, and make them the attributes of the resource that owns the stack."""
    stack.outputs = scope.outputs(OutputResolver(tree, resolver.find))
    tree.recorder.save_stack(stack)
    if owner := tree.owners.get(stack.id):
        values = {key: output["value"] for key, output in stack.outputs.items()}
        if stack.outputs.get("OS::stack_id", {}).get("error"):  # Keep what `get_resource` gave so far.
            values["OS::stack_id"] = owner.attributes.get("OS::stack_id")
        if owner.resolved_type == HEAT_STACK:
            values = {"stack_name": stack.name, "outputs": values}
        elif owner.resolved_type == CFN_STACK:
            values = {CFN_OUTPUT_PREFIX + key: value for key, value in values.items()}
        owner.attributes = values
        mark_container_attributes(tree, owner)
        tree.save(owner)


def republish(tree: Tree, stack: Stack) -> None:
    """Evaluate what the stack publishes again, from its stored binding, after a row inside has changed.

    A group neither withdraws nor adds a member. A nested stack uses its settled binding, because a parent
    that has not been updated yet expects the outputs of that template.
    """
    owner = tree.owners.get(stack.id)
    if owner and is_group(owner.resolved_type):
        shown = {row.name for row in published_members(tree, owner)}
        publish_members(tree, owner, {name for name in owner.group_state().names or () if name not in shown})
    elif key := (owner and stack.settled_binding) or bindings.latest_key(stack):
        scope = bindings.stored_scope(tree, stack, key)

        def find(name: str) -> Resource | None:
            row = tree.current(stack.id, name)
            if owner and not (row and is_readable(row) and bindings.key_of(tree, row) == key):
                row = in_service(tree, stack.id, name) or row
            if owner and stack.settled_binding and not is_readable(row) and name in scope.resources:
                raise TemplateError(f'"{name}" has been deleted, and has no complete replacement')
            return row

        publish_outputs(tree, stack, scope, RowResolver(tree, find))
