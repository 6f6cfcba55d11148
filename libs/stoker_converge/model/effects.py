"""The result of one step of the engine."""

from dataclasses import dataclass, field

from stoker_converge.model.events import Event
from stoker_converge.model.rows import Resource, RootState, Stack
from stoker_converge.model.snapshots import SnapshotEntries
from stoker_converge.model.tasks import Task
from stoker_converge.model.terms import Status


@dataclass(slots=True, kw_only=True)
class SnapshotResult:
    """How a snapshot operation ended, and what it captured."""

    id: str
    status: Status
    reason: str
    revision: int
    entries: SnapshotEntries


@dataclass(slots=True)
class Effects:
    """All that one step decided. The planner stores it in one transaction, before the tree's next step."""

    root_state: RootState
    stacks: list[Stack] = field(default_factory=list)
    added: list[Resource] = field(default_factory=list)
    changed: list[Resource] = field(default_factory=list)
    moved: list[Resource] = field(default_factory=list)
    """The changed rows that have a new stack, name or path. They are not in `changed`."""
    removed: list[int] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)
    cancels: list[int] = field(default_factory=list)
    """The ids of the tasks to cancel, which may include tasks of this step. Each still gets an outcome."""
    renewed_deadline: float | None = None
    """A new deadline for all the tree's tasks that are not detached."""
    events: list[Event] = field(default_factory=list)
    snapshots: list[SnapshotResult] = field(default_factory=list)
    rollbacks: dict[str, int] = field(default_factory=dict)
    """By stack id: the revision that a rollback has begun to return to. Its tags and options return too."""
    ends_operation: bool = False
    """The step holds the root's final event. It must not be stored if the API has meanwhile accepted
    another operation on the root, because that operation's client would take the event for its own."""
    internal_errors: list[Exception] = field(default_factory=list)
    """Exceptions that the engine itself raised, for the log. Each has failed its operation."""
    more: bool = False
    """The step used up its budget, so the planner must take another even without new input."""
