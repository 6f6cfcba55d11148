"""The reaper's decisions, with no SQL and no clock of their own."""

from dataclasses import dataclass, replace
from typing import Literal

from stoker_converge.messages import Outcome
from stoker_store.work import Attempt, Ending, Key, RetryPolicy

OVERDUE_GRACE_SECONDS = 10.0
"""Past an attempt's deadline, its executor has this long to end it before the reaper does."""
UNSERVED_SECONDS = 10.0
"""How long an attempt waits for the first executor of its pool."""


def after_loss(attempt: Attempt, executor: str, accused: Key | None, policy: RetryPolicy) -> Ending:
    """Judges an attempt whose executor's lease ran out. `accused` is the suspect that the lease named.

    A death with a culprit costs the bystanders nothing. One without makes them all more suspect.
    """
    reason = f"executor {executor} was lost"
    next = replace(attempt, number=attempt.number + 1, unsure=True)
    if accused is None:
        next.losses += 1
    elif accused == attempt.key:
        next.kills += 1
    if next.kills >= policy.kills:
        reason += f"; this action was running alone each of the last {next.kills} times that one died"
    elif next.losses >= policy.losses:
        reason += f"; this action has now lost {next.losses} executors"
    else:
        # Only a culprit backs off: the others have already waited for a whole lease.
        delay = policy.delay(attempt.kills, attempt.task_id) if next.kills > attempt.kills else 0
        return Ending(attempt, _outcome(attempt, "lost", reason, True, executor), next, delay)
    return Ending(attempt, _outcome(attempt, "failed", reason, True, executor))


def after_deadline(attempt: Attempt, running: bool) -> Ending:
    """Judges an attempt that no executor has ended in time: none took it, or its plug-in will not stop."""
    unsure = attempt.unsure or running
    if attempt.cancelled:
        return Ending(attempt, _outcome(attempt, "cancelled", "the action was cancelled", unsure))
    reason = "the action timed out"
    if not running and attempt.checkpoint is None:
        reason += f" waiting for an executor of the pool {attempt.task.pool!r}"
    return Ending(attempt, _outcome(attempt, "failed", reason, unsure))


def without_pool(attempt: Attempt) -> Ending:
    task = attempt.task
    reason = (
        f"{task.type} runs in the pool {task.pool!r}, which no executor serves; "
        f"an operator can add it to an executor's STOKER_POOLS"
    )
    return Ending(attempt, _outcome(attempt, "failed", reason, attempt.unsure))


@dataclass(slots=True)
class Watch:
    """Says when leases may be judged: after one lease of unbroken contact with the database.

    While the reaper could not see, executors may have been unable to renew.
    """

    lease_seconds: float
    since: float | None = None
    last: float = 0

    def contact(self, now: float) -> bool:
        if self.since is None or now - self.last > max(self.lease_seconds / 2, 1):
            self.since = now
        self.last = now
        return now - self.since >= self.lease_seconds

    def outage(self) -> None:
        self.since = None


def _outcome(
    attempt: Attempt,
    kind: Literal["lost", "failed", "cancelled"],
    reason: str,
    unsure: bool,
    executor: str | None = None,
) -> Outcome:
    task = attempt.task
    physical_id = attempt.checkpoint.physical_id if attempt.checkpoint else None
    return Outcome(
        task.id, task.resource_id, attempt.number, kind, reason, physical_id, unsure=unsure, executor=executor
    )
