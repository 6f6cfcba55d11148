"""Encodes and decodes a column's values in any storage format that this release supports."""

from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple, TypeVar

import msgspec

from stoker_store.formats import blob_columns as columns
from stoker_store.formats import encoding
from stoker_store.formats.blob_columns import BlobColumn, RowKey
from stoker_store.formats.encoding import Encoded
from stoker_store.formats.errors import StorageError
from stoker_store.formats.format1 import operations, rows, tasks

T = TypeVar("T")

OLDEST_FORMAT: Final = 1
CURRENT_FORMAT: Final = 2


class Conversion(NamedTuple):
    """Converts one column's values, as plain maps, between a format and the next."""

    upgrade: Callable[[Any, RowKey], Any]
    downgrade: Callable[[Any], Any]


CONVERSIONS: Final[Mapping[int, Mapping[BlobColumn[Any], Conversion]]] = {
    1: {
        columns.ROOT_STATE: Conversion(operations.upgrade_root_state, operations.downgrade_root_state),
        columns.COMMAND: Conversion(operations.upgrade_command, operations.downgrade_command),
        columns.SNAPSHOT: Conversion(operations.upgrade_snapshot, operations.downgrade_snapshot),
        columns.STACK: Conversion(rows.upgrade_stack, rows.downgrade_stack),
        columns.RESOURCE: Conversion(rows.upgrade_resource, rows.downgrade_resource),
        columns.TASK: Conversion(tasks.upgrade_task, tasks.downgrade_task),
        columns.CHECKPOINT: Conversion(tasks.upgrade_checkpoint, tasks.downgrade_checkpoint),
        columns.OUTCOME: Conversion(tasks.upgrade_outcome, tasks.downgrade_outcome),
    },
}
"""By the older of the two formats. A column that is not listed has the same values in both."""


def encode(column: BlobColumn[T], value: T, format: int = CURRENT_FORMAT) -> Encoded:
    """Encode a value so that a release whose newest format is `format` can read it."""
    stored: Any = value
    for older in range(CURRENT_FORMAT - 1, format - 1, -1):
        if conversion := CONVERSIONS[older].get(column):
            stored = conversion.downgrade(encoding.to_maps(stored))
    return encoding.encode(stored, compress=column.compress, escape_as_json=format == 1)


def decode(column: BlobColumn[T], key: RowKey, flags: int, data: bytes, format: int) -> T:
    """Decode a value that was stored in `format`, and upgrade it to the current format."""
    value: T
    try:
        if format == CURRENT_FORMAT:
            value = encoding.decode(flags, data, column.type)
            return value
        stored = encoding.decode(flags, data)
        for older in range(format, CURRENT_FORMAT):
            if conversion := CONVERSIONS[older].get(column):
                stored = conversion.upgrade(stored, key)
        value = msgspec.convert(stored, column.type)
    except (msgspec.DecodeError, KeyError, TypeError, ValueError, AttributeError) as error:
        cause = str(error) if isinstance(error, msgspec.DecodeError) else type(error).__name__
        place = f"{column.table}.{column.name}"
        raise StorageError(f"a value in {place} is not valid in storage format {format}: {cause}") from None
    return value


def is_same_in(column: BlobColumn[Any], encoded: Encoded, format: int) -> bool:
    """Return whether bytes that were encoded in the current format are also valid in an older format."""
    if format == 1 and encoded.flags & encoding.ESCAPED:
        return False
    return not any(column in CONVERSIONS[older] for older in range(format, CURRENT_FORMAT))
