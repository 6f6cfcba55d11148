"""The messages. Each only names rows that are already committed, so any may be lost, late or repeated."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

# Topics, without the prefix that the transport adds.
INBOX = "inbox"
EVENTS = "events"
REJECTED = "rejected"


def tasks_topic(pool: str) -> str:
    return f"tasks.{pool}"


@dataclass(slots=True)
class CommandAccepted:
    """To the inbox: the API stored a command."""

    root_id: str
    number: int
    kind: str


@dataclass(slots=True)
class AttemptsEnded:
    """To the inbox: these tasks have a stored outcome."""

    root_id: str
    task_ids: Sequence[int]


@dataclass(slots=True)
class Wake:
    """To the inbox: a timer is due, or an earlier message seems lost."""

    root_id: str
    reason: str = ""


@dataclass(slots=True)
class TasksQueued:
    """To the pool's topic. Messages take the partitions in turn, so send several to spread a batch."""

    root_id: str
    pool: str
    task_ids: Sequence[int]
    project: str = ""
    type: str = ""
    """With the project, it lets an executor take turns and keep its limits before it claims."""


Message: TypeAlias = CommandAccepted | AttemptsEnded | Wake | TasksQueued


def topic_of(message: Message) -> str:
    return tasks_topic(message.pool) if isinstance(message, TasksQueued) else INBOX
