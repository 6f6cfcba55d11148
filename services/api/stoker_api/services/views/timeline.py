"""Turns an operation's events into bars over time, and finds the critical path through the bars."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence

from stoker_api.schemas.responses.views import TimelineAttempt, TimelineBar, TimelineOperation
from stoker_converge.model.events import Event


def operations(own_events: Iterable[Event]) -> list[TimelineOperation]:
    """Summarise a stack's operations, from the stack's events about itself."""
    by_number: dict[int, TimelineOperation] = {}
    for event in own_events:
        operation = by_number.setdefault(
            event.operation,
            TimelineOperation(event.operation, event.action, "", event.at, None, event.sequence),
        )
        operation.status = f"{event.action}_{event.status}"
        operation.ended_at = None if event.status == "IN_PROGRESS" else event.at
    return list(by_number.values())


def bars(events: Sequence[Event]) -> list[TimelineBar]:
    """Return one bar for each action in an operation's events, in the order in which the actions started.

    The bar of an action that an earlier operation began starts at this operation's first event.
    """
    containers = {event.path for event in events if event.kind == "stack"}
    latest_by_resource: dict[int, TimelineBar] = {}
    result: list[TimelineBar] = []
    for event in events:
        if event.resource_id is None or event.kind not in ("resource", "executor_lost"):
            continue
        if event.path in containers:
            continue  # A nested stack or group only repeats what its members do.
        bar = latest_by_resource.get(event.resource_id)
        if bar is None or not _belongs_to_bar(bar, event):
            if event.status == "COMPLETE" and event.attempt is None:
                continue  # No action ran: the event only reports something, such as a pause at a hook.
            bar = TimelineBar(event.path, event.type, event.action, event.sequence, event.sequence)
            bar.stack_id, bar.name = event.stack_id, event.name
            if (
                event.status != "IN_PROGRESS"
                and event.attempt
                and event.resource_id not in latest_by_resource
            ):
                bar.attempts.append(TimelineAttempt(event.attempt, events[0].at))
            latest_by_resource[event.resource_id] = bar
            result.append(bar)
        _add_to_bar(bar, event)
    return result


def _belongs_to_bar(bar: TimelineBar, event: Event) -> bool:
    """Return whether the event is about the bar's running attempt, or about a retry of its action."""
    last = bar.attempts[-1]
    retried = last.status == "FAILED" and (event.attempt or 0) > last.number
    return bar.action == event.action and (last.ended_at is None or retried)


def _add_to_bar(bar: TimelineBar, event: Event) -> None:
    """Apply an event to the bar's last attempt, or start the bar's next attempt."""
    last = bar.attempts[-1] if bar.attempts else None
    if last and last.ended_at is None and (event.attempt or 0) > last.number:
        # The last attempt has no event for its failure: the next attempt's start implies it.
        last.ended_at = event.at
        last.status = "FAILED"
        last.reason = event.reason
    if last is None or last.ended_at is not None:
        last = TimelineAttempt(event.attempt or 1, event.at)
        bar.attempts.append(last)
    last.status = event.status
    last.reason = event.reason
    last.lost = event.kind == "executor_lost"
    if event.status != "IN_PROGRESS":
        last.ended_at = event.at
    bar.last_sequence = event.sequence


def critical_path(
    all_bars: Sequence[TimelineBar], dependencies: Mapping[str, Sequence[str]]
) -> list[TimelineBar]:
    """Return the chain of bars that decided how long the operation took, earliest first.

    The chain ends at the bar that has run longest or, if none is running, at the bar that ended last.
    The planner starts a resource in the step that unblocks it, so a bar's predecessor is among the last
    bars to end before its start. That also holds across unchanged resources, batches and clean-up, for
    which the rows keep no edges. `dependencies`, by path, only chooses among bars that ended in one step.
    """
    ended = sorted((bar for bar in all_bars if bar.attempts[-1].ended_at), key=lambda bar: bar.last_sequence)
    ends = [bar.last_sequence for bar in ended]
    running = (bar for bar in all_bars if bar.attempts[-1].ended_at is None)
    current = next(running, ended[-1] if ended else None)
    path: list[TimelineBar] = []
    while current is not None:
        path.append(current)
        dependency_paths = {
            dependency
            for own_path in _path_and_containers(current.path)
            for dependency in dependencies.get(own_path, ())
        }
        current = _predecessor(ended, bisect_left(ends, current.first_sequence), dependency_paths)
    return path[::-1]


def most_relevant(all_bars: Sequence[TimelineBar], limit: int, until: float) -> list[TimelineBar]:
    """Keep `limit` bars, in their order: failures first, then the critical path, then the longest."""

    def priority(bar: TimelineBar) -> tuple[bool, bool, float]:
        seconds = (bar.attempts[-1].ended_at or until) - bar.attempts[0].started_at
        return any(attempt.status == "FAILED" for attempt in bar.attempts), bar.critical, seconds

    return sorted(heapq.nlargest(limit, all_bars, key=priority), key=lambda bar: bar.first_sequence)


def _predecessor(ended: Sequence[TimelineBar], count: int, dependency_paths: set[str]) -> TimelineBar | None:
    """Return the last of the first `count` bars in `ended`. In a tie, prefer a dependency."""
    if not count:
        return None
    last = ended[count - 1]
    for index in range(count - 1, -1, -1):
        if ended[index].attempts[-1].ended_at != last.attempts[-1].ended_at:
            break
        if not dependency_paths.isdisjoint(_path_and_containers(ended[index].path)):
            return ended[index]
    return last


def _path_and_containers(path: str) -> list[str]:
    """Return the paths of a resource's containers, outermost first, and then the resource's own path."""
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
