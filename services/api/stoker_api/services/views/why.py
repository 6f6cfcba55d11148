"""Why a stack has failed, or what it waits for."""

from collections.abc import Sequence

from stoker_converge.model.events import Event
from stoker_hot.values import JsonMap


def innermost(rows: Sequence[JsonMap], status: str) -> list[JsonMap]:
    """The rows with this status, less each nested stack that only echoes one of its own resources."""
    matching = [row for row in rows if row["status"].endswith(status)]
    echoed = {row["stack_id"] for row in matching}
    return [row for row in matching if row["nested_id"] not in echoed]


def failure_before_rollback(own_events: Sequence[Event]) -> str | None:
    """What went wrong before a rollback, which by then has taken the failed rows away."""
    failures = (event for event in reversed(own_events) if event.status == "FAILED")
    return next((event.reason for event in failures if event.action != "ROLLBACK"), None)


def blockers(rows: Sequence[JsonMap]) -> list[JsonMap]:
    """What keeps an operation from ending; first the hooks, because they wait for a person."""
    paused = [row for row in rows if row["hook"]]
    echoed = {row["stack_id"] for row in paused}
    running = innermost(rows, "IN_PROGRESS")
    return paused + [row for row in running if not row["hook"] and row["nested_id"] not in echoed]


def describe_wait(row: JsonMap, attempt: JsonMap | None) -> JsonMap:
    state, detail = _wait(row, attempt)
    return {
        **row,
        "state": state,
        "detail": detail,
        "attempt": attempt and attempt["attempt"],
        "executor": {"host": attempt["host"], "pid": attempt["pid"]} if attempt and attempt["pid"] else None,
        "deadline_in": attempt and attempt["deadline_in"],
    }


def _wait(row: JsonMap, attempt: JsonMap | None) -> tuple[str, str]:
    if row["hook"]:
        return "hook", f"is paused at the hook {row['hook']}"
    if attempt is None:
        return "planning", "waits for the planner's next step"
    if attempt["pid"]:
        executor = f"the executor with pid {attempt['pid']} on {attempt['host']}"
        if not attempt["alive"]:
            return "orphaned", f"was running in {executor}, whose lease has expired; a reaper will requeue it"
        return "running", f"is {'being cancelled' if attempt['cancelled'] else 'running'} in {executor}"
    if attempt["parked"]:
        return "signal", "waits for a signal"
    if not attempt["served"]:
        return "unserved", f"is queued, but no live executor serves the pool {attempt['pool']}"
    if attempt["due_in"] > 0:
        return "delayed", f"goes on in {attempt['due_in']:.0f} s"
    return "queued", f"is queued in the pool {attempt['pool']}"
