"""The records that parsing produces. They are separate so that using them does not import PyYAML."""

from typing import NamedTuple

from stoker_hot.diagnostics.errors import DocumentPath
from stoker_hot.values import Json


class SourceSpan(NamedTuple):
    """A range of characters on one line. Lines and columns count from 1."""

    line: int
    column: int
    width: int


class DuplicateKey(NamedTuple):
    """A key that occurs twice in one map, with both its values."""

    path: DocumentPath
    first: Json
    second: Json
