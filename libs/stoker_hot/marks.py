"""Marks, which say which parts of a value are sensitive.

A value is sensitive if it was computed from a hidden parameter, or from a property or attribute that its
type declares sensitive. Marks are kept beside the value, and follow its shape:

    False         nothing is sensitive
    True          the whole value is sensitive
    {key: marks}  in a map, the values of these keys have these marks
    [marks]       in a list, every item has these marks, so they hold even if items move
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from stoker_hot.schema import Property
from stoker_hot.values import MASK, UNKNOWN, Json

Marks: TypeAlias = Any


def map_marks(items: Iterable[tuple[str, Marks]]) -> Marks:
    """Return the marks of a map, given each key with the marks of its value."""
    return {key: marks for key, marks in items if marks} or False


def list_marks(items: Iterable[Marks]) -> Marks:
    """Return the marks of a list, given the marks of its items."""
    marks = merged(*items)
    return marks and [marks]


def merged(*all_marks: Marks) -> Marks:
    """Return marks that cover everything that any of the given marks cover."""
    result: Marks = False
    for marks in all_marks:
        if not marks or marks == result:
            continue
        if not result:
            result = marks
        elif isinstance(result, dict) and isinstance(marks, dict):
            result = result | {key: merged(result.get(key), inner) for key, inner in marks.items()}
        elif isinstance(result, list) and isinstance(marks, list):
            result = [merged(result[0], marks[0])]
        else:
            return True
    return result


def marks_at(marks: Marks, path: Iterable[Json]) -> Marks:
    """Return the marks of the part of a value at this path. An UNKNOWN step may lead to any part."""
    for step in path:
        if isinstance(marks, list):
            marks = marks[0]
        elif isinstance(marks, dict):
            marks = True if step is UNKNOWN else marks.get(str(step), False)
    return marks or False


def fitted(marks: Marks, value: Json) -> Marks:
    """Adapt marks to a value that may have been converted. A part whose shape has changed is marked whole."""
    if not marks or marks is True or value is UNKNOWN or value is None:
        return marks or False
    if isinstance(marks, dict) and isinstance(value, dict):
        return map_marks((key, fitted(inner, value[key])) for key, inner in marks.items() if key in value)
    if isinstance(marks, list) and isinstance(value, list):
        return list_marks(fitted(marks[0], item) for item in value)
    return True


def renamed(marks: Marks, fields: Mapping[str, Property]) -> Marks:
    """Move the marks of properties that were written under a former name to the current name."""
    if not isinstance(marks, dict):
        return marks
    result = dict(marks)
    for name, field in fields.items():
        if inner := merged(*(result.pop(key, False) for key in (name, *field.old_names))):
            if isinstance(inner, list) and field.item and field.item.fields:
                inner = [renamed(inner[0], field.item.fields)]
            result[name] = renamed(inner, field.fields) if field.fields else inner
    return result


def declared_marks(values: Json, fields: Mapping[str, Property]) -> Marks:
    """Return the marks of those values whose properties are declared sensitive."""
    marks = {}
    for name, value in values.items() if isinstance(values, dict) else ():
        if (field := fields.get(name)) is None:
            continue
        if field.sensitive or (field.item and field.item.sensitive):
            marks[name] = True
        elif field.fields:
            marks[name] = declared_marks(value, field.fields)
        elif field.item and (item_fields := field.item.fields) and isinstance(value, list):
            marks[name] = list_marks(declared_marks(item, item_fields) for item in value)
    return map_marks(marks.items()) if marks else False


def masked(value: Json, marks: Marks) -> Json:
    """Return the value with the mask in place of each marked part. Null stays null."""
    if not marks or value is None:
        return value
    if isinstance(marks, dict) and isinstance(value, dict):
        return {key: masked(item, marks.get(key)) for key, item in value.items()}
    if isinstance(marks, list) and isinstance(value, list):
        return [masked(item, marks[0]) for item in value]
    return MASK


def masked_items(values: Mapping[str, Json], marks: Marks) -> dict[str, Json]:
    """Like `masked`, for a map whose keys must stay visible, such as a resource's properties."""
    return {key: masked(value, marks_at(marks, [key])) for key, value in values.items()}


def marked_parts(value: Json, marks: Marks) -> Iterator[Json]:
    """Yield the parts of a value that are marked."""
    if isinstance(marks, dict) and isinstance(value, dict):
        for key, inner in marks.items():
            yield from marked_parts(value.get(key), inner)
    elif isinstance(marks, list) and isinstance(value, list):
        for item in value:
            yield from marked_parts(item, marks[0])
    elif marks and value is not None:
        yield value
