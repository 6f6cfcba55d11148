"""Prepares values for the unencrypted columns, and for statements that take whole batches."""

from collections.abc import Iterable, Sequence
from typing import Any, Final

EVENT_COLUMNS: Final = (
    "sequence, at, kind, stack_id, stack_name, name, path, action, status, reason, resource_id, type,"
    " physical_id, attempt, operation, trace"
)
"""In the order of the fields of `Event`, so that `Event(*row)` reads one."""

_MAX_INDEXED_CHARS = 600
"""At four bytes each, this many characters still fit an index entry."""


def text(value: str) -> str:
    """Return the value without the characters that PostgreSQL refuses. Use it in comparisons too."""
    if not value.isascii():
        value = value.encode("utf-8", "replace").decode()
    return value.replace("\0", "\ufffd")


def optional_text(value: str | None) -> str | None:
    return None if value is None else text(value)


def indexed_text(value: str) -> str:
    """Like `text`, but also cut to the length that an index accepts."""
    return text(value[:_MAX_INDEXED_CHARS])


def as_arrays(rows: Iterable[Sequence[Any]], width: int = 0) -> list[Sequence[Any]]:
    """Return one array for each column, as `unnest` takes them. `width` is needed if there may be no rows."""
    return list(zip(*rows, strict=True)) or [()] * width


def join_by_key(table: str, *key: str) -> str:
    """Return a condition that joins a table to a batch `g` with one index look-up for each row of the batch.

    With a plain `=`, PostgreSQL may instead scan the index of a table that it believes empty, and compare
    each row with the whole batch. Under the session settings in `database`, `ANY` rules that plan out.
    """
    first, *rest = key
    return " AND ".join([f"{table}.{first} = ANY(ARRAY[g.{first}])", *(f"{table}.{c} = g.{c}" for c in rest)])
