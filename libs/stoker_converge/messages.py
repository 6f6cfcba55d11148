"""What goes into a planner's step, and what comes out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from stoker_converge.rows import Action, Progress, Resource, Stack, Status
from stoker_hot.values import Json, JsonMap

CommandKind: TypeAlias = Literal[
    "create", "update", "delete", "adopt", "abandon", "restore", "rollback", "cancel", "check", "suspend",
    "resume", "snapshot", "delete_snapshot", "scale", "unset_hook", "mark", "abandon_resource", "note",
]  # fmt: skip

STARTS: dict[CommandKind, Action] = {
    "create": "CREATE", "update": "UPDATE", "delete": "DELETE", "adopt": "ADOPT", "abandon": "DELETE",
    "restore": "RESTORE", "rollback": "ROLLBACK", "check": "CHECK", "suspend": "SUSPEND", "resume": "RESUME",
    "snapshot": "SNAPSHOT",
}  # fmt: skip
"""The commands that start an operation, and the action that their stack then shows."""


@dataclass(slots=True)
class Command:
    """A request that the API has accepted. `options` depends on the kind:

    - update: `converge` (bool)
    - adopt: `resources`, as an export gives them
    - restore: `resources`, as the snapshot stored them
    - snapshot: `snapshot_id`; delete_snapshot: `resources`, as the snapshot stored them
    - rollback: none; it returns to the last good revision. cancel: none; it only stops dispatch
    - scale: none; `resource_id` is the scaling policy
    - unset_hook: `hook`
    - mark: `unhealthy` (bool), `reason`
    - note: `reason`; it only records an event, for a signal that was stored or refused
    """

    number: int
    kind: CommandKind
    stack_id: str
    """The root, or the nested stack that the command is scoped to."""
    revision: int | None = None
    resource_id: int | None = None
    timeout_seconds: float = 3600
    rollback: bool = False
    """Whether a failure is rolled back."""
    options: JsonMap = field(default_factory=dict)
    trace: str | None = None
    """The request's W3C `traceparent`."""


Verb: TypeAlias = Literal[
    "create", "update", "delete", "adopt", "read", "suspend", "resume", "snapshot", "delete_snapshot",
    "prepare_replace", "undo_prepare", "sweep",
]  # fmt: skip


@dataclass(slots=True)
class Task:
    """One action for an executor, with all that it needs. It may take several attempts."""

    id: int
    """Unique within the tree."""
    resource_id: int
    verb: Verb
    type: str
    pool: str
    token: str
    """The generation's create token."""
    stack_id: str
    stack_name: str
    name: str
    path: str
    deadline: float
    properties: JsonMap
    """What is wanted, for a create, adopt or update; otherwise what is stored."""
    previous: JsonMap | None = None
    """For an update: the properties that the object has now."""
    physical_id: str | None = None
    """For a sweep: the one object to keep."""
    attributes: JsonMap = field(default_factory=dict)
    data: JsonMap = field(default_factory=dict)
    metadata: Json = None
    orphaned: bool = False
    """A delete must also look for twins."""
    detached: bool = False
    """No resource waits for it; its outcome is dropped."""
    not_before: float | None = None
    trace: str | None = None
    asked: Sequence[str] = ()
    """The `on_request` attributes that the tree's templates name."""


@dataclass(slots=True)
class Outcome:
    """How one attempt ended. `lost` and `retry` mean that the next attempt is already queued."""

    task_id: int
    resource_id: int
    attempt: int
    kind: Literal["done", "failed", "cancelled", "replace", "gone", "lost", "retry"]
    """`replace`: an update needs a replacement. `gone`: a read found no object."""
    reason: str = ""
    """For `lost`, it names the executor."""
    physical_id: str | None = None
    """Also after a failure, when a checkpoint names one."""
    attributes: JsonMap | None = None
    """None keeps what is stored; so too for `data`."""
    data: JsonMap | None = None
    observed: JsonMap | None = None
    """Of a read: the real values of the properties that the type can read. Of a snapshot: the
    properties that would restore it."""
    unsure: bool = False
    """Some attempt of this task was cut short, or did not learn whether its call took effect."""
    executor: str | None = None


@dataclass(slots=True)
class Event:
    sequence: int
    at: float
    kind: Literal["stack", "resource", "signal", "scaling", "executor_lost"]
    stack_id: str
    stack_name: str
    name: str
    """The resource's name, or the stack's in a stack event."""
    path: str
    action: Action
    status: Status
    reason: str
    resource_id: int | None = None
    type: str = "OS::Heat::Stack"
    physical_id: str | None = None
    attempt: int | None = None
    operation: int = 0
    """The number of the command whose operation was running."""
    trace: str | None = None


@dataclass(slots=True)
class SnapshotResult:
    id: str
    status: Status
    reason: str
    revision: int
    resources: JsonMap
    """By path; opaque outside this library."""


@dataclass(slots=True)
class Effects:
    """What one step decided. It is stored in one transaction, before the tree's next step."""

    progress: Progress
    stacks: list[Stack] = field(default_factory=list)
    added: list[Resource] = field(default_factory=list)
    changed: list[Resource] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    cancels: list[int] = field(default_factory=list)
    """Ids of tasks, perhaps of this very step. Each still owes a last outcome."""
    renewed_deadline: float | None = None
    """A new deadline for all the tree's tasks that are not detached."""
    events: list[Event] = field(default_factory=list)
    snapshots: list[SnapshotResult] = field(default_factory=list)
    ends_operation: bool = False
    """The step holds the root's final event. It must not be stored if the API has meanwhile accepted
    another operation on the root, because that client would take the event for its own."""
    faults: list[Exception] = field(default_factory=list)
    """Errors of the engine's own, to be logged. Each has failed its operation."""
    more: bool = False
    """The step used up its budget: take another, with or without inputs."""


def create_token(root_id: str, resource_id: int) -> str:
    """`uuid5(root_id, resource_id)`, spelt out because each task needs one and the uuid module is slow."""
    seed = bytes.fromhex(root_id.replace("-", "")) + b"%d" % resource_id
    digits = hashlib.sha1(seed, usedforsecurity=False).hexdigest()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


def event_id(root_id: str, sequence: int) -> str:
    """A stable UUID whose last twelve digits are the sequence number, so a marker needs no index."""
    return f"{root_id[:24]}{sequence:012x}"
