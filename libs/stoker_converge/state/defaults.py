"""Keeps a change to a type's defaults from changing existing objects.

Each row records which of its properties came from defaults. As long as the template leaves such a property
out, the resource keeps its stored value, whatever the schema's default has become.
"""

from collections.abc import Mapping, Set

from stoker_converge.model.terms import PropertyPath
from stoker_hot.schema import Property
from stoker_hot.values import Json, JsonMap, same

_SCALARS = frozenset((str, int, float, bool))


def defaulted_paths(
    given: JsonMap, properties: JsonMap, fields: Mapping[str, Property], path: PropertyPath = ()
) -> list[PropertyPath]:
    """Return the paths in `properties` for which the template's own `given` properties have no value."""
    if not path and _is_flat(given, properties):
        return [(name,) for name in properties if name not in given]
    paths: list[PropertyPath] = []
    for name, value in properties.items():
        field, written = fields.get(name), given.get(name)
        if written is None and field is not None and field.old_names:
            for old_name in field.old_names:
                written = given.get(old_name) if written is None else written
        if written is None and (field is not None or name not in given):
            paths.append((*path, name))
        elif field is not None and (field.fields or field.item):
            paths += _defaulted_inside(written, value, field, (*path, name))
    return paths


def _is_flat(given: JsonMap, properties: JsonMap) -> bool:
    """Return whether each given value is a string, number or boolean under its current name."""
    return given.keys() <= properties.keys() and _SCALARS.issuperset(map(type, given.values()))


def _defaulted_inside(given: Json, value: Json, field: Property, path: PropertyPath) -> list[PropertyPath]:
    if field.fields and isinstance(given, dict) and isinstance(value, dict):
        return defaulted_paths(given, value, field.fields, path)
    if field.item and isinstance(given, list) and isinstance(value, list):
        pairs = enumerate(zip(given, value, strict=False))
        return [found for i, pair in pairs for found in _defaulted_inside(*pair, field.item, (*path, i))]
    return []


def without_defaults(value: Json, defaulted: Set[PropertyPath], path: PropertyPath = ()) -> Json:
    """Return the part of a value that the template gave."""
    if isinstance(value, dict):
        kept = (key for key in value if (*path, key) not in defaulted)
        return {key: without_defaults(value[key], defaulted, (*path, key)) for key in kept}
    if isinstance(value, list):
        return [without_defaults(item, defaulted, (*path, index)) for index, item in enumerate(value)]
    return value


class StoredDefaults:
    """Puts a row's stored default values into the properties that its template now resolves to."""

    def __init__(self, stored_paths: Set[PropertyPath], desired_paths: Set[PropertyPath]) -> None:
        self._stored_paths, self._desired_paths = stored_paths, desired_paths

    def apply(self, stored: Json, desired: Json, old: PropertyPath = (), new: PropertyPath = ()) -> Json:
        """Return `desired`, with the stored value wherever neither template gave one.

        `old` and `new` are the paths of the two values. They differ if a list item has moved.
        """
        if same(stored, desired):
            return desired
        if isinstance(stored, dict) and isinstance(desired, dict):
            return self._apply_to_map(stored, desired, old, new)
        if isinstance(stored, list) and isinstance(desired, list):
            return self._apply_to_list(stored, desired, old, new)
        return desired

    def _apply_to_map(self, stored: JsonMap, desired: JsonMap, old: PropertyPath, new: PropertyPath) -> Json:
        result = dict(desired)
        for key, value in stored.items():
            if key in desired and (*new, key) not in self._desired_paths:
                result[key] = self.apply(value, desired[key], (*old, key), (*new, key))
            elif (*old, key) in self._stored_paths:
                result[key] = value
        return result

    def _apply_to_list(
        self, stored: list[Json], desired: list[Json], old: PropertyPath, new: PropertyPath
    ) -> Json:
        """Match the items by what their templates gave, so that an inserted item disturbs no other."""
        by_given = {
            repr(without_defaults(item, self._stored_paths, (*old, index))): item
            for index, item in enumerate(stored)
        }
        return [
            by_given.get(repr(without_defaults(item, self._desired_paths, (*new, index))), item)
            for index, item in enumerate(desired)
        ]
