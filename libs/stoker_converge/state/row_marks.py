"""Keeps each row's marks, which say which of its values are sensitive.

While an update runs, the marks of the properties cover both the old and the new values. The marks of a
resource's attributes only grow, because an attribute may still hold an old value after the update.
"""

from typing import Final

from msgspec.structs import replace

from stoker_converge.container_types import schemas
from stoker_converge.model.rows import NO_MARKS, Resource, RowMarks
from stoker_converge.state.masking import declared_attribute_marks, sensitive_properties
from stoker_converge.state.tree import Tree
from stoker_hot.marks import Marks, map_marks, marks_at, merged
from stoker_hot.masking import Masker
from stoker_hot.schema import TypeSchema
from stoker_hot.stack.field_marks import MEMBER_PROPERTIES, NO_FIELD_MARKS, FieldMarks

_VALUE_TYPE: Final = "OS::Heat::Value"
"""Its attribute `value` has the shape of its property `value`, and so takes the same marks."""


def add_marks(tree: Tree, row: Resource, fields: FieldMarks, schema: TypeSchema | None) -> None:
    """Add the marks of a definition to those that the row has."""
    old = row.marks or NO_MARKS
    is_leaf = schema is not None and schema.name not in schemas.CONTAINER_SCHEMAS
    attributes = _attribute_marks(schema, fields) if schema and is_leaf else False
    if attributes or fields != NO_FIELD_MARKS:
        old = RowMarks(
            properties=merged(old.properties, fields.properties),
            metadata=merged(old.metadata, fields.metadata),
            attributes=merged(old.attributes, attributes),
            physical_id=old.physical_id or fields.external_id,
        )
    if old != row.marks:
        row.marks = old
        mark_physical_id(tree, row)
        tree.save(row)


def narrow_marks(tree: Tree, row: Resource, fields: FieldMarks) -> None:
    """Drop the marks of earlier definitions, once the row has the values of this one."""
    marks = row.marks or NO_MARKS
    if (marks.properties, marks.metadata) != (fields.properties, fields.metadata) and not row.drift:
        row.marks = replace(marks, properties=fields.properties, metadata=fields.metadata)
        tree.save(row)


def mark_physical_id(tree: Tree, row: Resource) -> None:
    """Mark the physical id if the type has made it from a sensitive property, as a file's id is its path."""
    marks = row.marks
    if marks and marks.attributes is True and not marks.physical_id and isinstance(row.physical_id, str):
        masker = Masker(sensitive_properties(row, marks))
        if masker.message(row.physical_id) != row.physical_id:
            row.marks = replace(marks, physical_id=True)


def _attribute_marks(schema: TypeSchema, fields: FieldMarks) -> Marks:
    """Return the marks of a resource's attributes. Its type may have derived any of them from a secret."""
    if fields.properties is True or fields.metadata or fields.external_id:
        return True
    if schema.name == _VALUE_TYPE and not marks_at(fields.properties, ["type"]):
        return fields.properties
    for name in fields.properties or ():
        if name not in schema.properties or not schema.properties[name].write_only:
            return True
    return declared_attribute_marks(schema)


def inherited_marks(tree: Tree, stack_id: str) -> FieldMarks:
    """Return the marks that the members of a group take from its properties."""
    group = tree.owners.get(stack_id)
    marks = group and group.marks and group.marks.properties
    if group is None or not marks:
        return NO_FIELD_MARKS
    if group.resolved_type in (schemas.RESOURCE_GROUP, schemas.SCALING_GROUP):
        member = merged(*(marks_at(marks, [name]) for name in MEMBER_PROPERTIES))
        return FieldMarks(marks_at(member, ["properties"]), marks_at(member, ["metadata"]))
    if group.resolved_type == schemas.CHAIN:
        return FieldMarks(marks_at(marks, ["resource_properties"]))
    if group.resolved_type in schemas.DEPLOYMENT_GROUPS:
        return FieldMarks(merged(marks, map_marks([("server", bool(marks_at(marks, ["servers"])))])))
    return FieldMarks(properties=True, metadata=True)  # The members come from a launch configuration.
