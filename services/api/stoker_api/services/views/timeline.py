"""An operation as bars over time, and the chain of them that decided how long it took."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from stoker_converge.model.events import Event


@dataclass(slots=True)
class TimelineOperation:
    number: int
    action: str
    status: str
    """As the stack last read in it: after a failed update, it may be ROLLBACK_COMPLETE."""
    started_at: float
    ended_at: float | None
    first_sequence: int


@dataclass(slots=True)
class TimelineAttempt:
    number: int
    started_at: float
    ended_at: float | None = None
    status: str = "IN_PROGRESS"
    lost: bool = False
    """Its executor died."""
    reason: str = ""


@dataclass(slots=True)
class TimelineBar:
    """One action on one generation of a resource."""

    path: str
    type: str
    action: str
    first_sequence: int
    last_sequence: int
    attempts: list[TimelineAttempt] = field(default_factory=list)
    critical: bool = False


def operations(own_events: Iterable[Event]) -> list[TimelineOperation]:
    found: dict[int, TimelineOperation] = {}
    for event in own_events:
        operation = found.setdefault(
            event.operation,
            TimelineOperation(event.operation, event.action, "", event.at, None, event.sequence),
        )
        operation.status = f"{event.action}_{event.status}"
        operation.ended_at = None if event.status == "IN_PROGRESS" else event.at
    return list(found.values())


def bars(events: Sequence[Event]) -> list[TimelineBar]:
    """In order of their start. An action that an earlier operation began starts with this one."""
    containers = {event.path for event in events if event.kind == "stack"}
    latest: dict[int, TimelineBar] = {}
    result: list[TimelineBar] = []
    for event in events:
        if event.resource_id is None or event.kind not in ("resource", "executor_lost"):
            continue
        if event.path in containers:
            continue  # A nested stack or group only repeats what its members do.
        bar = latest.get(event.resource_id)
        if bar is None or not _continues(bar, event):
            if event.status == "COMPLETE" and event.attempt is None:
                continue  # A note, such as a pause at a hook: no action ran.
            bar = TimelineBar(event.path, event.type, event.action, event.sequence, event.sequence)
            if event.status != "IN_PROGRESS" and event.attempt and event.resource_id not in latest:
                bar.attempts.append(TimelineAttempt(event.attempt, events[0].at))
            latest[event.resource_id] = bar
            result.append(bar)
        _extend(bar, event)
    return result


def _continues(bar: TimelineBar, event: Event) -> bool:
    last = bar.attempts[-1]
    retried = last.status == "FAILED" and (event.attempt or 0) > last.number
    return bar.action == event.action and (last.ended_at is None or retried)


def _extend(bar: TimelineBar, event: Event) -> None:
    last = bar.attempts[-1] if bar.attempts else None
    if last and last.ended_at is None and (event.attempt or 0) > last.number:
        # A retry that was announced by its successor alone.
        last.ended_at, last.status, last.reason = event.at, "FAILED", event.reason
    if last is None or last.ended_at is not None:
        last = TimelineAttempt(event.attempt or 1, event.at)
        bar.attempts.append(last)
    last.status, last.reason, last.lost = event.status, event.reason, event.kind == "executor_lost"
    if event.status != "IN_PROGRESS":
        last.ended_at = event.at
    bar.last_sequence = event.sequence


def critical_path(all_bars: Sequence[TimelineBar], needs: Mapping[str, Sequence[str]]) -> list[TimelineBar]:
    """From the first bar to the one that ended last, or has run longest. `needs` is by path.

    The planner starts a resource in the step that frees it. So what held a bar back is among the
    last to end before its start, even across unchanged resources, batches and clean-up, of which
    the rows keep no edges. Edges only choose between bars that ended in the same step.
    """
    ended = sorted((bar for bar in all_bars if bar.attempts[-1].ended_at), key=lambda bar: bar.last_sequence)
    ends = [bar.last_sequence for bar in ended]
    running = (bar for bar in all_bars if bar.attempts[-1].ended_at is None)
    current = next(running, ended[-1] if ended else None)
    path: list[TimelineBar] = []
    while current is not None:
        path.append(current)
        wanted = {needed for owner in _lineage(current.path) for needed in needs.get(owner, ())}
        current = _last_to_end(ended, bisect_left(ends, current.first_sequence), wanted)
    return path[::-1]


def most_relevant(all_bars: Sequence[TimelineBar], limit: int, until: float) -> list[TimelineBar]:
    """Failures first, then the critical path, then the longest; they keep their order."""

    def interest(bar: TimelineBar) -> tuple[bool, bool, float]:
        seconds = (bar.attempts[-1].ended_at or until) - bar.attempts[0].started_at
        return any(attempt.status == "FAILED" for attempt in bar.attempts), bar.critical, seconds

    return sorted(heapq.nlargest(limit, all_bars, key=interest), key=lambda bar: bar.first_sequence)


def _last_to_end(ended: Sequence[TimelineBar], count: int, wanted: set[str]) -> TimelineBar | None:
    if not count:
        return None
    last = ended[count - 1]
    for index in range(count - 1, -1, -1):
        if ended[index].attempts[-1].ended_at != last.attempts[-1].ended_at:
            break
        if not wanted.isdisjoint(_lineage(ended[index].path)):
            return ended[index]
    return last


def _lineage(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
