"""Attempts as plain data, shared by the executor's and the reaper's decisions. No SQL here."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from stoker_converge.messages import Outcome, Task
from stoker_resources.contract import Checkpoint

Key: TypeAlias = tuple[str, int]
"""A root's id and a task's."""

Kept: TypeAlias = list[str] | Literal["undecided", "no twins"]
"""The objects that a stray sweep must spare; or the create has not ended; or it ended in no doubt."""


class Hint(NamedTuple):
    """Says that an attempt may be waiting. Only a claim makes sure."""

    root_id: str
    task_id: int
    project: str
    type: str
    pool: str


@dataclass(slots=True)
class Attempt:
    root_id: str
    project: str
    task: Task
    task_id: int
    """`task.id`, but negative for a stray sweep, whose `task.id` is that of the create it cleans up after."""
    deadline: float
    number: int = 1
    checkpoint: Checkpoint | None = None
    cancelled: bool = False
    unsure: bool = False
    """An earlier attempt may have done something that no checkpoint tells of."""
    failures: int = 0
    """Errors that were worth a retry."""
    losses: int = 0
    """Executors that died under it with no known culprit."""
    kills: int = 0
    """Executors that died while it was the one suspect in its plug-in."""

    @property
    def key(self) -> Key:
        return self.root_id, self.task_id

    @property
    def suspect(self) -> bool:
        """One lost executor is bad luck. After two, its first calls are made in isolation."""
        return self.losses >= 2 or self.kills > 0


@dataclass(slots=True)
class Ending:
    """The outcome of an attempt, and its successor if it has one."""

    attempt: Attempt
    outcome: Outcome
    next: Attempt | None = None
    delay: float = 0


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    failures: int = 5
    """Retries after errors that a type calls passing."""
    kills: int = 3
    """Executors that a task may be blamed for."""
    losses: int = 10
    """Executors that may die under a task with nobody to blame."""
    first_delay: float = 1.0
    longest_delay: float = 30.0

    def delay(self, earlier: int, task_id: int) -> float:
        """Doubles with each earlier retry. The spread is by task, so it needs no random source."""
        spread = 0.75 + task_id * 0.618 % 1 / 4
        return min(self.first_delay * 2.0 ** min(earlier, 20), self.longest_delay) * spread


def stray_id(attempt: Attempt) -> int:
    """The `task_id` of the sweep after this attempt of a create was fenced."""
    return -(attempt.task_id << 16 | attempt.number & 0xFFFF)
