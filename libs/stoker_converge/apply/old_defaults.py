"""Works out which properties came from defaults, for rows from storage format 1, which did not record it.

The answer comes from the definition that the row was last brought to. If that cannot be told, nothing
is recorded, and all the row's properties count as given by the template.
"""

from contextlib import suppress

from stoker_converge.apply.stored_spec import stored_spec
from stoker_converge.container_types.group_spec import MembersUnknown
from stoker_converge.model.rows import Resource
from stoker_converge.state import bindings
from stoker_converge.state.defaults import defaulted_paths
from stoker_converge.state.publish import is_healthy
from stoker_converge.state.resolver import RowResolver
from stoker_converge.state.tree import Tree
from stoker_hot.diagnostics.errors import Fault, NotKnownYet, TemplateError
from stoker_hot.stack.definitions import define_resource, resolve_resource
from stoker_hot.stack.evaluation import Evaluation
from stoker_hot.values import JsonMap


def _is_unrecorded_and_settled(tree: Tree, row: Resource) -> bool:
    """Return whether the row has no such record, and its properties are those of its last definition."""
    unfinished = row.retired or row.in_flight or row.declined_update or row.status == "IN_PROGRESS"
    return row.defaulted is None and row.resolved_type in tree.catalog and is_healthy(row) and not unfinished


def _record(tree: Tree, row: Resource, given: JsonMap) -> None:
    row.defaulted = defaulted_paths(given, row.properties, tree.catalog[row.resolved_type].properties)
    tree.save(row)


def record_resource_defaults(tree: Tree, row: Resource) -> None:
    """Record a resource's defaults, from the binding that it has reached."""
    stack, key = tree.stacks[row.stack_id], bindings.key_of(tree, row)
    if key in stack.bindings and _is_unrecorded_and_settled(tree, row):
        with suppress(TemplateError, NotKnownYet, Fault):
            scope = bindings.stored_scope(tree, stack, key)
            if declaration := scope.template.resources.get(row.name):
                # Faults are ignored: the type's new schema may refuse what the old template says.
                evaluation = Evaluation(scope, RowResolver.of_current(tree, stack.id))
                definition = define_resource(row.name, declaration, evaluation)
                _record(tree, row, resolve_resource(definition, evaluation).given)


def record_member_defaults(tree: Tree, group: Resource) -> None:
    """Record the members' defaults, from the group's stored properties, before those are replaced."""
    assert group.nested_id
    members = [row for row in tree.members(group.nested_id) if _is_unrecorded_and_settled(tree, row)]
    if members and is_healthy(group) and group.status != "IN_PROGRESS":
        with suppress(TemplateError, MembersUnknown, LookupError):
            spec = stored_spec(tree, group, {})
            for row in members:
                _record(tree, row, spec.snippet(row.name)["properties"])
