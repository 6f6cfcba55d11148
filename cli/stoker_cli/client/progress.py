"""Watching a stack: its events as they come, and how an operation ends."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from stoker_cli.client.api import Api, StackRef
from stoker_cli.client.errors import Refused, Unreachable
from stoker_cli.client.screen import Screen, Span, status, styled
from stoker_hot.values import JsonMap

if TYPE_CHECKING:
    from rich.console import RenderableType

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5
_PATIENCE_SECONDS = 60
"""How long the API may be away, as in a restart, before a watcher gives up."""
_RUNNING_SHOWN = 8


def pages(api: Api, stack: StackRef, after: int) -> Iterator[JsonMap]:
    """The stack's state and its new events, for ever. It asks less often while nothing happens."""
    pause, answered = _FIRST_PAUSE_SECONDS, time.monotonic()
    while True:
        try:
            page = api.get(f"{stack.url}/progress", after=after)
        except (Unreachable, Refused) as error:
            passing = isinstance(error, Unreachable) or error.code >= 500
            if not passing or time.monotonic() - answered > _PATIENCE_SECONDS:
                raise
            time.sleep(_LONGEST_PAUSE_SECONDS)
            continue
        yield page
        after, answered = page["sequence"], time.monotonic()
        pause = _FIRST_PAUSE_SECONDS * 2 if page["events"] else min(pause * 1.3, _LONGEST_PAUSE_SECONDS)
        if not page["more"]:
            time.sleep(pause)


def state_of(event: JsonMap) -> str:
    return f"{event['action']}_{event['status']}"


def _of_nested_stack(event: JsonMap) -> bool:
    return bool(event["kind"] == "stack" and event["path"])


def _news(page: JsonMap) -> list[JsonMap]:
    """A nested stack's own events repeat those of the resource that holds it."""
    return [event for event in page["events"] if not _of_nested_stack(event)]


def event_line(event: JsonMap) -> list[Span]:
    clock = time.strftime("%H:%M:%S", time.localtime(event["at"]))
    state = state_of(event)
    attempt = f" (attempt {event['attempt']})" if (event["attempt"] or 1) > 1 else ""
    return [
        (clock + "  ", "dim"),
        status(state),
        " " * max(2, 22 - len(state)),
        (event["path"] or event["name"], "bold"),
        attempt,
        " (stack)" if _of_nested_stack(event) else "",
        ("  " + event["reason"], "red" if event["status"] == "FAILED" else "dim"),
    ]


@dataclass
class Ending:
    status: str
    reason: str
    superseded: bool = False
    """A later request took over before this one could finish."""


@dataclass
class _Tally:
    """What the live display shows."""

    name: str
    status: str = ""
    waiting: int = 0
    complete: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    running: dict[str, JsonMap] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def take(self, page: JsonMap) -> None:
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
            else:
                (self.failed if event["status"] == "FAILED" else self.complete).add(path)

    def picture(self) -> "RenderableType":
        from rich.console import Group

        counts = {
            "complete": len(self.complete), "running": len(self.running), "failed": len(self.failed),
            "waiting": self.waiting,
        }  # fmt: skip
        summary = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        seconds = f"  {time.monotonic() - self.started:.0f} s"
        lines = [styled([(self.name, "bold"), " ", status(self.status), "  " + summary, (seconds, "dim")])]
        for path, event in list(self.running.items())[:_RUNNING_SHOWN]:
            lines.append(
                styled(
                    ["  ", (event["action"].lower(), "yellow"), " " + path, ("  " + event["reason"], "dim")]
                )
            )
        if len(self.running) > _RUNNING_SHOWN:
            lines.append(styled([(f"  and {len(self.running) - _RUNNING_SHOWN} more", "dim")]))
        for line in lines:
            line.no_wrap, line.overflow = True, "ellipsis"
        return Group(*lines)


@contextmanager
def _display(screen: Screen, name: str) -> Iterator[Callable[[JsonMap], None]]:
    """A pipe gets every event. A terminal gets what has ended, above a live list of what runs."""
    if not screen.is_terminal:
        yield lambda page: screen.lines(map(event_line, _news(page)))
        return
    from rich.live import Live

    tally = _Tally(name)
    with Live(
        console=screen.console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as live:

        def show(page: JsonMap) -> None:
            tally.take(page)
            screen.lines(event_line(event) for event in _news(page) if event["status"] != "IN_PROGRESS")
            live.update(tally.picture(), refresh=True)

        yield show


def watch(api: Api, stack: StackRef, screen: Screen, after: int, operation: int | None) -> Ending:
    """Shows progress until the operation, with any rollback of it, has ended.

    With no number, it waits for whatever is running. With one, it judges by that operation's own
    last event, so the result of somebody else's request is never taken for ours.
    """
    ours: Ending | None = None
    with _display(screen, stack.name) as show:
        for page in pages(api, stack, after):
            show(page)
            for event in page["events"]:
                if operation is None or event["kind"] != "stack" or event["stack_id"] != stack.id:
                    continue
                if event["operation"] == operation:
                    running = event["status"] == "IN_PROGRESS"
                    ours = None if running else Ending(state_of(event), event["reason"])
                elif event["operation"] > operation:
                    return ours or Ending(state_of(event), "A later request took over", superseded=True)
            if not page["more"] and not page["status"].endswith("IN_PROGRESS"):
                break
    return Ending(page["status"], page["reason"])
