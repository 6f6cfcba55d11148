"""Lists every encrypted column, with the type of its values and the key of its rows."""

from dataclasses import dataclass
from typing import Any, Final, Generic, TypeAlias, TypeVar

from msgspec import Struct, field

from stoker_converge.model.commands import Command
from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_converge.model.snapshots import SnapshotEntries
from stoker_converge.model.tasks import Outcome, Task
from stoker_converge.model.terms import Values
from stoker_hot.values import Json, JsonMap

T = TypeVar("T")

RowKey: TypeAlias = tuple[str | int, ...]
"""The values of a row's primary key, in the order of `BlobColumn.key`."""


@dataclass(frozen=True, eq=False)
class BlobColumn(Generic[T]):
    """One `bytea` column. A blob decrypts only under the table, column and row key that it was made for."""

    table: str
    name: str
    key: tuple[str, ...]
    type: Any
    compress: bool = True


class StoredCheckpoint(Struct, frozen=True, kw_only=True):
    """The stored form of a plug-in's `Checkpoint`."""

    state: Values = field(name="state")
    physical_id: str | None = field(name="physical_id")
    delay: float = field(name="delay")
    channel: str | None = field(name="channel")
    seen: int = field(name="seen")
    id_only: bool = field(name="id_only", default=False)
    """It holds only the id that a failed create reported, so the type has nothing to poll."""


ROOT_STATE: Final = BlobColumn[RootState]("roots", "progress", ("id",), RootState)
CREDENTIALS: Final = BlobColumn[JsonMap]("roots", "credentials", ("id",), Values)
STACK: Final = BlobColumn[Stack]("stacks", "body", ("id",), Stack)
REVISION: Final = BlobColumn[JsonMap]("revisions", "body", ("root_id", "number"), Values)
"""The result of `Bundle.to_json`."""
COMMAND: Final = BlobColumn[Command]("commands", "body", ("root_id", "number"), Command)
RESOURCE: Final = BlobColumn[Resource]("resources", "body", ("root_id", "id"), Resource)
TASK: Final = BlobColumn[Task]("attempts", "task", ("root_id", "task_id"), Task)
CHECKPOINT: Final = BlobColumn[StoredCheckpoint](
    "attempts", "checkpoint", ("root_id", "task_id"), StoredCheckpoint
)
OUTCOME: Final = BlobColumn[Outcome]("outcomes", "body", ("root_id", "task_id", "attempt"), Outcome)
KEPT_ID: Final = BlobColumn[str | None]("kept", "physical_id", ("root_id", "task_id"), str | None)
SIGNAL: Final = BlobColumn[Json]("signals", "body", ("project", "channel", "number"), Any, compress=False)
"""Not compressed, so that the limit on a channel's stored bytes also bounds a reader's memory."""
RECORD: Final = BlobColumn[JsonMap]("records", "body", ("project", "kind", "id"), Values)
SNAPSHOT: Final = BlobColumn[SnapshotEntries]("snapshots", "body", ("root_id", "id"), SnapshotEntries)

BLOB_COLUMNS: Final[tuple[BlobColumn[Any], ...]] = (
    ROOT_STATE, CREDENTIALS, STACK, REVISION, COMMAND, RESOURCE, TASK, CHECKPOINT, OUTCOME, KEPT_ID, SIGNAL,
    RECORD, SNAPSHOT,
)  # fmt: skip
