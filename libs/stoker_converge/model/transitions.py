"""The allowed changes of status for stacks and resources. The engine refuses any other change.

The manual's state diagrams are generated from these tables.
"""

from collections.abc import Iterable
from enum import Enum, StrEnum
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

from stoker_converge.model.terms import Action, Status

State = TypeVar("State", bound=str)
Trigger = TypeVar("Trigger", bound=Enum)


class IllegalTransition(Exception):
    """The code asked for a change of state that its table does not allow."""


class Rule(NamedTuple):
    """Allows the trigger to move each of the source states to each of the target states."""

    trigger: Enum
    sources: tuple[str, ...]
    targets: tuple[str, ...]


class StateMachine(Generic[State, Trigger]):
    """A table of allowed transitions."""

    def __init__(
        self, name: str, rules: Iterable[tuple[Trigger, tuple[State, ...], tuple[State, ...]]]
    ) -> None:
        self.name = name
        self.rules = [Rule(*rule) for rule in rules]
        self._allowed = {
            (source, rule.trigger, target)
            for rule in self.rules
            for source in rule.sources
            for target in rule.targets
        }

    def check(self, source: State, trigger: Trigger, target: State) -> None:
        """Raise `IllegalTransition` unless the table allows this move."""
        if (source, trigger, target) not in self._allowed:
            raise IllegalTransition(f"a {self.name} cannot go from {source} to {target} on {trigger.name}")

    def sources(self, trigger: Trigger) -> list[str]:
        """Return the states from which the trigger is allowed."""
        return [source for rule in self.rules if rule.trigger is trigger for source in rule.sources]


Phase: TypeAlias = Literal["INIT", "IN_PROGRESS", "COMPLETE", "FAILED"]
"""A status without its action, except that INIT_COMPLETE, which has had no action, is a phase of its own."""


def phase_of(action: Action, status: Status) -> Phase:
    return "INIT" if action == "INIT" else status


class StackTrigger(StrEnum):
    """Why a stack's status changes. The value is the description in the manual."""

    STARTED = "An operation starts on it, and supersedes any operation that is running."
    QUEUED = "An operation on it must wait for other work in the tree."
    SUCCEEDED = "Its operation completes."
    FAILED = "Its operation fails, times out, or is cancelled or superseded."
    REJECTED = "The planner meets an internal error while it reads the request."
    ABANDONED = "The resource that owns it is abandoned."


class ResourceTrigger(StrEnum):
    """Why a resource's status changes. The value is the description in the manual."""

    DISPATCHED = "The planner queues an action for an executor."
    RETRIED = "An attempt met a transient error or lost its executor, and the next attempt is queued."
    SUCCEEDED = "The action succeeds."
    FAILED = "The action fails or is cancelled, or a check finds drift."
    DECLINED = "The type answers that the update needs a replacement. The earlier status returns."
    REJECTED = "Its definition cannot be evaluated, or a step that prepares its update fails."
    UP_TO_DATE = "An update finds that it already matches its definition."
    MARKED = "A user marks it unhealthy or healthy, or its lost object recovers."
    FORGOTTEN = "It is abandoned, retained or external, so its row is removed and its object stays."
    OPENED = "Work starts inside this nested stack or group."
    MEMBERS_SUCCEEDED = "The work inside this nested stack or group succeeds."
    MEMBERS_FAILED = "The work inside this nested stack or group fails or is stopped."


_IDLE: tuple[Phase, ...] = ("INIT", "COMPLETE", "FAILED")
_ENDED: tuple[Phase, ...] = ("COMPLETE", "FAILED")
_ANY: tuple[Phase, ...] = ("INIT", "IN_PROGRESS", "COMPLETE", "FAILED")
_STARTED: tuple[Phase, ...] = ("IN_PROGRESS", "COMPLETE", "FAILED")

ROOT_STACK = StateMachine[Phase, StackTrigger](
    "root stack",
    [
        (StackTrigger.STARTED, _ANY, ("IN_PROGRESS",)),
        (StackTrigger.QUEUED, _STARTED, ("IN_PROGRESS",)),
        (StackTrigger.SUCCEEDED, ("IN_PROGRESS",), ("COMPLETE",)),
        (StackTrigger.FAILED, ("IN_PROGRESS",), ("FAILED",)),
        (StackTrigger.REJECTED, _ANY, ("FAILED",)),
    ],
)

# Both its parent's operation and an operation sent to the nested stack itself set a nested stack's
# status. So one of the two can end when the other has already set a final status.
NESTED_STACK = StateMachine[Phase, StackTrigger](
    "nested stack",
    [
        (StackTrigger.STARTED, _ANY, ("IN_PROGRESS",)),
        (StackTrigger.QUEUED, _STARTED, ("IN_PROGRESS",)),
        (StackTrigger.SUCCEEDED, _STARTED, ("COMPLETE",)),
        (StackTrigger.FAILED, _STARTED, ("FAILED",)),
        (StackTrigger.REJECTED, _STARTED, ("FAILED",)),
        (StackTrigger.ABANDONED, _STARTED, ("COMPLETE",)),
    ],
)

RESOURCE = StateMachine[Phase, ResourceTrigger](
    "resource",
    [
        (ResourceTrigger.DISPATCHED, _IDLE, ("IN_PROGRESS",)),
        (ResourceTrigger.RETRIED, ("IN_PROGRESS",), ("IN_PROGRESS",)),
        (ResourceTrigger.SUCCEEDED, ("IN_PROGRESS",), ("COMPLETE",)),
        (ResourceTrigger.FAILED, ("IN_PROGRESS",), ("FAILED",)),
        (ResourceTrigger.DECLINED, ("IN_PROGRESS",), _ENDED),
        (ResourceTrigger.REJECTED, _IDLE, ("FAILED",)),
        (ResourceTrigger.UP_TO_DATE, ("FAILED",), ("COMPLETE",)),
        (ResourceTrigger.MARKED, _ENDED, _ENDED),
        (ResourceTrigger.FORGOTTEN, _ANY, ("COMPLETE",)),
    ],
)

# A container runs no action of its own. It stays IN_PROGRESS when a new operation supersedes the one that
# opened it, and a rolling batch can fail it while a delete or a batch inside it is still running.
CONTAINER = StateMachine[Phase, ResourceTrigger](
    "nested stack or group",
    [
        (ResourceTrigger.OPENED, _ANY, ("IN_PROGRESS",)),
        (ResourceTrigger.MEMBERS_SUCCEEDED, ("IN_PROGRESS", "FAILED"), ("COMPLETE",)),
        (ResourceTrigger.MEMBERS_FAILED, _STARTED, ("FAILED",)),
        (ResourceTrigger.REJECTED, _STARTED, ("FAILED",)),
        (ResourceTrigger.MARKED, _ENDED, _ENDED),
        (ResourceTrigger.FORGOTTEN, _STARTED, ("COMPLETE",)),
    ],
)
