"""The event that records each change of status, and each signal."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from stoker_converge.model.terms import Action, Status

EventKind: TypeAlias = Literal["stack", "resource", "signal", "scaling", "executor_lost", "drift", "repair"]


@dataclass(slots=True)
class Event:
    """One row of the `events` table. The fields are in the order of the store's `EVENT_COLUMNS`."""

    sequence: int
    """Counts from 1 within the tree, with no gaps."""
    at: float
    kind: EventKind
    stack_id: str
    stack_name: str
    name: str
    """The resource's name, or the stack's name in a stack event."""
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
