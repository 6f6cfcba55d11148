"""The interface through which an attempt runner stores its progress.

`BatchWriter` implements it.
"""

from typing import Protocol

from stoker_resources.contract import Checkpoint
from stoker_store.tasks.model import Attempt, AttemptEnd, AttemptKey, KeptObjects


class Fenced(Exception):
    """This executor no longer holds the attempt.

    `Host` methods raise it too, so it can propagate through a plug-in's code.
    """


class AttemptRecorder(Protocol):
    """Stores the checkpoints and outcomes of the attempts under one lease.

    A write returns once it is committed, and waits through a database outage. `save_checkpoint`, `park`
    and `end` raise `Fenced` if the write is refused.
    """

    def check_lease(self) -> None:
        """Raise `Fenced` if the lease may have expired."""

    async def save_checkpoint(self, attempt: Attempt, checkpoint: Checkpoint) -> None:
        """Store the checkpoint from which a later attempt would resume."""

    async def park(self, attempt: Attempt, checkpoint: Checkpoint) -> None:
        """Release the attempt until the checkpoint's delay ends, a signal arrives or the deadline passes."""

    async def end(self, ending: AttemptEnd) -> None:
        """Store the outcome if it is one that is reported, and queue the next attempt if there is one.

        If a create was unsure or took several attempts, its last outcome also records which object was kept.
        """

    def queue_orphan_sweep(self, attempt: Attempt) -> None:
        """Queue a sweep for an object that this create attempt may have made but did not record.

        This write is not fenced, because it is needed exactly when the lease is lost.
        """

    async def kept_objects(self, attempt: Attempt) -> KeptObjects:
        """Return the objects that this orphan sweep must not delete."""

    async def set_suspect(self, suspect: AttemptKey | None) -> None:
        """Record on the lease which attempt is responsible if this executor dies now."""
