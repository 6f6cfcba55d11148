"""The allowed changes of an attempt's state. Each statement that makes one has a guard from this table.

The manual's state diagram is generated from the table.
"""

from enum import StrEnum
from typing import Literal, TypeAlias

from stoker_converge.model.transitions import StateMachine

AttemptState: TypeAlias = Literal["QUEUED", "PARKED", "RUNNING", "ENDED"]
"""The state of a row of `attempts`. An ENDED task has no row."""


class AttemptTrigger(StrEnum):
    """Why an attempt's state changes. The value is the description in the manual."""

    CLAIMED = "It is due, and an executor takes it under its lease."
    CHECKPOINTED = "The executor stores a checkpoint."
    PARKED = "The action waits for a signal. It is queued at once if the signal has already come."
    WOKEN = "A signal comes, or the planner cancels the task."
    RETRIED = "A transient error or a lost executor ends the attempt, and the next one is queued."
    RELEASED = "The executor shuts down, and leaves the task to another."
    FINISHED = "The action succeeds, fails, times out or is cancelled."
    EXPIRED = "The reaper ends a waiting task that is overdue or cancelled, or whose pool nobody serves."


ATTEMPT = StateMachine[AttemptState, AttemptTrigger](
    "task",
    [
        (AttemptTrigger.CLAIMED, ("QUEUED", "PARKED"), ("RUNNING",)),
        (AttemptTrigger.CHECKPOINTED, ("RUNNING",), ("RUNNING",)),
        (AttemptTrigger.PARKED, ("RUNNING",), ("PARKED", "QUEUED")),
        (AttemptTrigger.WOKEN, ("PARKED",), ("QUEUED",)),
        (AttemptTrigger.RETRIED, ("RUNNING",), ("QUEUED",)),
        (AttemptTrigger.RELEASED, ("RUNNING",), ("QUEUED",)),
        (AttemptTrigger.FINISHED, ("RUNNING",), ("ENDED",)),
        (AttemptTrigger.EXPIRED, ("QUEUED", "PARKED"), ("ENDED",)),
    ],
)

# One expression, because a plain `lease IS NULL` would tempt PostgreSQL to scan the index of due attempts.
_STATE = """CASE WHEN a.lease IS NOT NULL THEN 'RUNNING' WHEN a.channel IS NOT NULL THEN 'PARKED'
    ELSE 'QUEUED' END"""


def allows(trigger: AttemptTrigger) -> str:
    """Return an SQL condition that holds for the rows of `attempts a` to which the trigger may apply."""
    states = ", ".join(f"'{state}'" for state in ATTEMPT.sources(trigger))
    return f"{_STATE} IN ({states})"
