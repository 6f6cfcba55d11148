"""Between the planner's dataclasses and table rows."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Final

from asyncpg import Record

from stoker_converge.messages import Event
from stoker_converge.rows import Progress, Resource, Stack
from stoker_store.vault import Vault

EVENT_COLUMNS: Final = ", ".join(field.name for field in dataclasses.fields(Event))

_NAME_CHARACTERS = 600
"""At four bytes each, this many still fit an index entry."""


def text(value: str) -> str:
    """What a text column can hold of `value`. Use it on both sides of a comparison."""
    if not value.isascii():
        value = value.encode("utf-8", "replace").decode()
    return value.replace("\0", "\ufffd")


def optional_text(value: str | None) -> str | None:
    return None if value is None else text(value)


def name_text(value: str) -> str:
    """`text`, for an indexed column."""
    return text(value[:_NAME_CHARACTERS])


def columns(rows: Iterable[Sequence[Any]], width: int) -> list[Sequence[Any]]:
    """One array for each column, as `unnest` takes them."""
    return list(zip(*rows, strict=True)) or [()] * width


def resource_from(vault: Vault, body: bytes) -> Resource:
    return Resource(**vault.open(body))


def stack_from(vault: Vault, row: Record) -> Stack:
    """Needs `id`, `name`, `created_at` and `body`."""
    if row["body"] is None:
        return Stack(row["id"], row["name"], None, None, "", 0, row["created_at"])
    return Stack(**vault.open(row["body"]))


def progress_from(vault: Vault, row: Record) -> Progress:
    """Needs `id`, `project` and `progress` of a root."""
    if row["progress"] is None:
        return Progress(row["id"], row["project"])
    return Progress(**vault.open(row["progress"]))


def event_from(row: Record) -> Event:
    """Needs `EVENT_COLUMNS`, and nothing else."""
    return Event(*row)
