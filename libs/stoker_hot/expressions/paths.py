"""Selects a part of a value by keys and indexes."""

from collections.abc import Sequence

from stoker_hot.values import UNKNOWN, Json


def select_path(
    value: Json, path: Sequence[Json], *, missing: Json = None, numeric_strings: bool = False
) -> Json:
    """Return the part of `value` at `path`, or `missing` if there is none. As in Heat, that is not an error.

    With `numeric_strings`, a string such as "0" indexes a list too.
    """
    for key in path:
        if value is UNKNOWN or key is UNKNOWN:
            return UNKNOWN
        if not isinstance(key, str | int) or not isinstance(value, dict | list | str):
            return missing
        try:
            index: Json = int(key) if numeric_strings and not isinstance(value, dict) else key
            value = value[index]
        except (LookupError, TypeError, ValueError):
            return missing
    return value
