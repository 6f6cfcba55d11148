"""Walking into a value by keys and indexes."""

from collections.abc import Sequence

from stoker_hot.values import UNKNOWN, Json


def select_path(value: Json, path: Sequence[Json], *, missing: Json = None, numerals: bool = False) -> Json:
    """The part of `value` at `path`. As in Heat, a path that leads nowhere is no error.

    With `numerals`, the text of a number indexes a list too.
    """
    for key in path:
        if value is UNKNOWN or key is UNKNOWN:
            return UNKNOWN
        if not isinstance(key, str | int) or not isinstance(value, dict | list | str):
            return missing
        try:
            index: Json = int(key) if numerals and not isinstance(value, dict) else key
            value = value[index]
        except (LookupError, TypeError, ValueError):
            return missing
    return value
