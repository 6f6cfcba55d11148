"""Polls a stack's progress route, and finds out how an operation ends."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from stoker_cli.client.api import ApiClient, StackRef
from stoker_cli.client.errors import ErrorResponse, ServerUnreachable
from stoker_cli.client.event_display import event_status, progress_display
from stoker_cli.client.interrupts import defer_interrupt
from stoker_cli.client.screen import Screen
from stoker_hot.values import JsonMap

_MIN_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 0.5
_MAX_OUTAGE_SECONDS = 60
"""How long the API may be unavailable, as during a restart, before the command gives up."""


def poll_progress(api: ApiClient, stack: StackRef, after: int) -> Iterator[JsonMap]:
    """Yield pages with the stack's status and its events after the sequence number `after`, without end.

    The interval between polls grows while there are no new events.
    """
    interval, last_response_at = _MIN_POLL_SECONDS, time.monotonic()
    while True:
        try:
            page = api.get(f"{stack.url}/progress", after=after)
        except (ServerUnreachable, ErrorResponse) as error:
            transient = isinstance(error, ServerUnreachable) or error.code >= 500
            if not transient or time.monotonic() - last_response_at > _MAX_OUTAGE_SECONDS:
                raise
            time.sleep(_MAX_POLL_SECONDS)
            continue
        yield page
        after, last_response_at = page["sequence"], time.monotonic()
        interval = _MIN_POLL_SECONDS * 2 if page["events"] else min(interval * 1.3, _MAX_POLL_SECONDS)
        if not page["more"]:
            time.sleep(interval)


@dataclass
class OperationResult:
    """The final status of an operation, and its reason."""

    status: str
    reason: str
    superseded: bool = False
    """True if a later operation replaced this one before it finished."""
    started_as: str | None = None
    """The action of the operation's first event. A failure may have turned it into a rollback since."""


def watch_operation(
    api: ApiClient, stack: StackRef, screen: Screen, *, after: int, operation: int | None = None
) -> OperationResult:
    """Show progress until the operation, and any rollback of it, has ended, and return the result.

    Without `operation`, this waits for whichever operation is running. With an operation's number, it checks
    that operation's own events, so that the result of another user's later request is never reported as this
    one's.
    """
    own_result: OperationResult | None = None
    started_as: str | None = None
    with progress_display(screen, stack.name) as show:
        for page in poll_progress(api, stack, after):
            with defer_interrupt():
                show(page)
            for event in page["events"]:
                if operation is None or event["kind"] != "stack" or event["stack_id"] != stack.id:
                    continue
                if event["operation"] == operation:
                    started_as = started_as or event["action"]
                    result = OperationResult(event_status(event), event["reason"], started_as=started_as)
                    own_result = None if event["status"] == "IN_PROGRESS" else result
                elif event["operation"] > operation:
                    return own_result or OperationResult(
                        event_status(event), "A later request superseded this one", superseded=True
                    )
            if not page["more"] and not page["status"].endswith("IN_PROGRESS"):
                break
    return OperationResult(page["status"], page["reason"], started_as=started_as)
