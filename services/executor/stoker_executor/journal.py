"""What the run of an attempt needs from the world. PostgreSQL provides it, and so can a simulator."""

from typing import Protocol

from stoker_resources.contract import Checkpoint
from stoker_store.work import Attempt, Ending, Kept, Key


class Fenced(Exception):
    """The attempt is no longer this executor's. It may pass through a plug-in, from a call to its host."""


class Journal(Protocol):
    """The writes return once they are stored, outlast outages, and raise `Fenced` if they were refused."""

    def check(self) -> None:
        """Raises `Fenced` if the lease may have run out."""

    async def save(self, attempt: Attempt, checkpoint: Checkpoint) -> None: ...

    async def park(self, attempt: Attempt, checkpoint: Checkpoint) -> None:
        """Gives the attempt up until its delay is over, its deadline comes or its channel has news."""

    async def end(self, ending: Ending) -> None:
        """Stores the outcome unless the task is detached, and queues the next attempt if there is one.

        The last outcome of a create that was unsure, or took several attempts, also records the object
        that was kept.
        """

    def stray(self, attempt: Attempt) -> None:
        """Queues a detached sweep, with no fence: this create may have made an object that nobody knows."""

    async def kept(self, attempt: Attempt) -> Kept: ...

    async def accuse(self, suspect: Key | None) -> None:
        """Records on the lease whom to blame if this executor dies now."""
