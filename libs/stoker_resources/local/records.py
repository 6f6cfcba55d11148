"""The stored format of the files in the local types' folder.

Executors of different releases share the folder, so a stored name never changes. Unknown fields are
ignored. `shim.py` writes a run's two records with the standard library, and must use the same names.
"""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from stoker_hot.values import JsonMap

CLAIM_FORMAT = 1

RecordType = TypeVar("RecordType", bound=Struct)


class ProcessIdentity(Struct, array_like=True, frozen=True):
    """One process, stored as `[pid, fingerprint]`."""

    pid: int
    fingerprint: str | None
    """Tells the process from a later one with the same pid; None if the process had already ended."""


class StartRecord(Struct, frozen=True):
    """The file `started` of a run. It names no program if the run was stopped before it began."""

    started_at: float | None = field(default=None, name="at")
    port: int | None = field(default=None, name="port")
    program: ProcessIdentity | None = field(default=None, name="program")
    shim: ProcessIdentity | None = field(default=None, name="keeper")


class ExitRecord(Struct, frozen=True):
    """The file `ended` of a run."""

    exit_status: int = field(name="status")
    """Negative if a signal ended the program."""


class ClaimRecord(Struct, kw_only=True):
    """The file in `claims` that says who owns one path."""

    format: int = field(default=CLAIM_FORMAT, name="format")
    path: str = field(name="path")
    root_id: str = field(name="root_id")
    """The root stack of all the owners."""
    owners: dict[str, JsonMap] = field(name="holders")
    """The properties of each owner, by create token, oldest first."""


def read_record(file: Path, record_type: type[RecordType]) -> RecordType | None:
    """Return the record in a file, or None if the file does not exist."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=record_type)
    except FileNotFoundError:
        return None


def encode_record(record: Struct) -> bytes:
    """Return a record as one line of JSON, with a space after each comma and colon."""
    return msgspec.json.format(msgspec.json.encode(record), indent=0)
