"""Renames and removes the keys of stored maps."""

from collections.abc import Mapping

from stoker_hot.values import JsonMap
from stoker_store.formats.errors import StorageError

_NEEDS_FORMAT_2 = "this value needs storage format 2, and the cluster still writes format 1"


class Renames:
    """The keys of one record whose names differ between the two formats, given as `old="new"`."""

    def __init__(self, **new_names: str) -> None:
        self._new = new_names
        self._old = {new: old for old, new in new_names.items()}

    def upgrade(self, stored: JsonMap) -> JsonMap:
        return _renamed(stored, self._new)

    def downgrade(self, stored: JsonMap) -> JsonMap:
        return _renamed(stored, self._old)


def _renamed(stored: JsonMap, names: Mapping[str, str]) -> JsonMap:
    return {names.get(key, key): value for key, value in stored.items()}


def remove_new_fields(stored: JsonMap) -> None:
    """Remove `salt` and `schema_version`, which format 1 lacks. Refuse if that would lose anything."""
    if stored.pop("salt", "") or stored.pop("schema_version", 1) != 1:
        raise StorageError(_NEEDS_FORMAT_2)


def remove_unused(stored: JsonMap, *keys: str) -> None:
    """Remove fields that format 1 lacks, and that the API leaves empty until the cluster writes format 2."""
    values = [stored.pop(key) for key in keys]
    if any(values):
        raise StorageError(_NEEDS_FORMAT_2)
