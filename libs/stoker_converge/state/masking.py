"""Finds the secrets that an error about a resource could quote."""

from collections.abc import Iterator

from stoker_converge.model.rows import Resource, RowMarks
from stoker_hot.marks import Marks, declared_marks, marked_parts
from stoker_hot.masking import marked_texts, quotable_texts
from stoker_hot.schema import TypeSchema
from stoker_hot.values import JsonMap


def declared_row_marks(properties: JsonMap, schema: TypeSchema | None) -> RowMarks:
    """Return the marks that follow from the type's schema alone."""
    if schema is None:
        return RowMarks()
    return RowMarks(
        properties=declared_marks(properties, schema.properties),
        attributes=declared_attribute_marks(schema),
    )


def declared_attribute_marks(schema: TypeSchema) -> Marks:
    """Return the marks of the attributes that the type declares sensitive."""
    return {name: True for name, attribute in schema.attributes.items() if attribute.sensitive} or False


def sensitive_properties(row: Resource, marks: RowMarks) -> Iterator[str]:
    """Yield the strings in the marked parts of the properties and metadata that the row's type was given."""
    update = row.in_flight and row.in_flight.update
    for given in (row, update) if update else (row,):
        for value, value_marks in ((given.properties, marks.properties), (given.metadata, marks.metadata)):
            # A map that is marked whole has the names of the properties as its keys, which are no secret.
            values = list(value.values()) if value_marks is True and isinstance(value, dict) else value
            for part in marked_parts(values, value_marks):
                yield from quotable_texts(part)


def declared_secrets(row: Resource, schema: TypeSchema | None) -> Iterator[str]:
    """Yield the strings in the properties and attributes that the row's type declares sensitive."""
    update = row.in_flight and row.in_flight.update
    declared = declared_row_marks(row.properties | (update.properties if update else {}), schema)
    yield from sensitive_properties(row, declared)
    yield from marked_texts(row.attributes, declared.attributes)
