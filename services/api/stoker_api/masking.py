"""Masks the sensitive parts of resources and outputs, for responses."""

from stoker_converge.model.rows import TEMPLATE_TYPE, Resource, RowMarks
from stoker_converge.state.masking import declared_row_marks
from stoker_hot.marks import Marks, masked, masked_items
from stoker_hot.masking import Masker
from stoker_hot.schema import Catalog
from stoker_hot.values import Json, JsonMap


def marks_of_row(row: Resource, catalog: Catalog) -> RowMarks:
    """Return the row's marks. A row from storage format 1 may not have any yet, so its schema gives them."""
    if row.marks is not None:
        return row.marks
    schema = catalog.get(row.resolved_type)
    if schema is None and row.resolved_type != TEMPLATE_TYPE:  # The plug-in is not installed here.
        return RowMarks(properties=True, attributes=True)
    return declared_row_marks(row.properties, schema)


def masked_value(value: Json, marks: Marks, masker: Masker) -> Json:
    """Mask the marked parts of a value, and any known secret in the other parts."""
    return masker.value(masked(value, marks))


def masked_fields(values: JsonMap, marks: Marks, masker: Masker) -> JsonMap:
    """Like `masked_value`, for a resource's properties or attributes, whose names stay visible."""
    return {name: masker.value(value) for name, value in masked_items(values, marks).items()}
