"""Renames and removes the keys of stored maps."""

from collections.abc import Mapping

from stoker_hot.values import JsonMap
from stoker_store.formats.errors import StorageError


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
        raise StorageError("this value needs storage format 2, and the cluster still writes format 1")
