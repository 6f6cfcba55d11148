"""The response bodies for imports from Heat."""

from typing import TypedDict

from stoker_hot.values import JsonMap


class ImportEntry(TypedDict):
    """A stack that was imported. `origin` is its id in Heat, and `notes` are those of `stoker import`.

    `state` is `copied`, `verified`, `releasing`, `released` or `abandoned`.
    """

    origin: str
    id: str
    project: str
    stack_name: str
    state: str
    deleted: bool
    needs_credentials: bool
    notes: JsonMap


class ImportResponse(TypedDict):
    """One import."""

    imported: ImportEntry


class ImportListResponse(TypedDict):
    """Imports, in the order of their origins."""

    imports: list[ImportEntry]
