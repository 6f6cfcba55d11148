"""Shows a stack's events: as plain lines, or on a terminal above a live summary of the running resources."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stoker_cli.client.screen import Screen, Span, status_span, to_rich_text
from stoker_hot.values import JsonMap

if TYPE_CHECKING:
    from rich.console import RenderableType

_MAX_RUNNING_SHOWN = 8
_STATUS_COLUMN_WIDTH = 22


def event_status(event: JsonMap) -> str:
    """Return an event's status as Heat writes it, such as `CREATE_COMPLETE`."""
    return f"{event['action']}_{event['status']}"


def event_line(event: JsonMap) -> list[Span]:
    """Return an event as one line: its time, status, path and reason."""
    clock = time.strftime("%H:%M:%S", time.localtime(event["at"]))
    status = event_status(event)
    attempt = f" (attempt {event['attempt']})" if (event["attempt"] or 1) > 1 else ""
    return [
        (clock + "  ", "dim"),
        status_span(status),
        " " * max(2, _STATUS_COLUMN_WIDTH - len(status)),
        (event["path"] or event["name"], "bold"),
        attempt,
        " (stack)" if _is_nested_stack_event(event) else "",
        ("  " + event["reason"], "red" if event["status"] == "FAILED" else "dim"),
    ]


def _is_nested_stack_event(event: JsonMap) -> bool:
    return bool(event["kind"] == "stack" and event["path"])


def _events_to_show(page: JsonMap) -> list[JsonMap]:
    """Return a page's events, without nested stacks' own events, which repeat those of their containers."""
    return [event for event in page["events"] if not _is_nested_stack_event(event)]


@dataclass
class _LiveSummary:
    """The stack's status and its resources' paths by state, for the live part of the display."""

    name: str
    status: str = ""
    waiting: int = 0
    complete: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    running: dict[str, JsonMap] = field(default_factory=dict)
    """The latest event of each resource that is in progress."""
    started: float = field(default_factory=time.monotonic)

    def update(self, page: JsonMap) -> None:
        """Apply one page of the progress route."""
        self.status, self.waiting = page["status"], page["waiting"]
        for event in page["events"]:
            if event["kind"] not in ("resource", "executor_lost"):
                continue
            path = event["path"]
            self.running.pop(path, None)
            self.complete.discard(path)
            self.failed.discard(path)
            if event["status"] == "IN_PROGRESS":
                self.running[path] = event
            elif event["status"] == "FAILED":
                self.failed.add(path)
            else:
                self.complete.add(path)

    def render(self) -> "RenderableType":
        """Return a line of counts, and a line for each of the first running resources."""
        from rich.console import Group

        counts = {
            "complete": len(self.complete),
            "running": len(self.running),
            "failed": len(self.failed),
            "waiting": self.waiting,
        }
        summary = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
        elapsed = f"  {time.monotonic() - self.started:.0f} s"
        lines: list[list[Span]] = [
            [(self.name, "bold"), " ", status_span(self.status), "  " + summary, (elapsed, "dim")]
        ]
        for path, event in list(self.running.items())[:_MAX_RUNNING_SHOWN]:
            action = event["action"].lower()
            lines.append(["  ", (action, "yellow"), " " + path, ("  " + event["reason"], "dim")])
        if len(self.running) > _MAX_RUNNING_SHOWN:
            lines.append([(f"  and {len(self.running) - _MAX_RUNNING_SHOWN} more", "dim")])
        texts = [to_rich_text(line) for line in lines]
        for text in texts:
            text.no_wrap, text.overflow = True, "ellipsis"
        return Group(*texts)


@contextmanager
def progress_display(screen: Screen, stack_name: str) -> Iterator[Callable[[JsonMap], None]]:
    """Yield a function that shows one page of the progress route.

    A pipe gets a line for every event. A terminal gets a line for each finished action, above a live summary.
    """
    if not screen.is_terminal:
        yield lambda page: screen.lines(map(event_line, _events_to_show(page)))
        return
    from rich.live import Live

    summary = _LiveSummary(stack_name)
    with Live(
        console=screen.console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:

        def show(page: JsonMap) -> None:
            summary.update(page)
            finished = (event for event in _events_to_show(page) if event["status"] != "IN_PROGRESS")
            screen.lines(map(event_line, finished))
            live.update(summary.render(), refresh=True)

        yield show
