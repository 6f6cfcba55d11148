"""A stack's events: as a list, and as a stream of server-sent events."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Final, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from stoker_api import formats
from stoker_api.deps import (
    RESOURCE,
    STACK,
    Count,
    StartedStack,
    ThisStack,
    admit,
    context_of,
    links_of,
    load_stack,
)
from stoker_api.encoding import encode
from stoker_api.errors import ApiError, BadRequest, NotFound, quoted
from stoker_api.replies import reply, streamed
from stoker_bus.cloudevents import cloud_event
from stoker_converge.messages import Event, event_id
from stoker_hot.values import JsonMap
from stoker_store.api.events import EventFilter, list_events
from stoker_store.api.stacks import StackView
from stoker_store.database import UNAVAILABLE

_HEARTBEAT_SECONDS: Final = 10.0
"""Also how often a stream's token is checked again."""

router = APIRouter(tags=["events"])


class Wanted(BaseModel):
    limit: int | None = Field(None, ge=0, le=2**53)
    marker: str = ""
    after: int | None = Field(
        None, ge=0, le=2**53, description="A sequence number; the order is then ascending."
    )
    sort_keys: list[Literal["event_time", "created_at", "resource_type"]] = []
    sort_dir: Literal["asc", "desc"] | None = None
    nested_depth: int = Field(0, ge=0, lt=2**31)
    resource_status: list[str] = []
    resource_action: list[str] = []
    resource_type: list[str] = []


class WantedOfStack(Wanted):
    resource_name: list[str] = []


def _sequence_of(stack: StackView, id: str) -> int | None:
    if re.fullmatch("[0-9a-f]{12}", digits := id[-12:]) and event_id(stack.root_id, int(digits, 16)) == id:
        return int(digits, 16)
    return None


async def _listed(request: Request, stack: StackView, wanted: Wanted, kept: EventFilter) -> Response:
    marker = _sequence_of(stack, wanted.marker)
    if wanted.marker and marker is None:
        raise BadRequest(f"The marker {quoted(wanted.marker)} is not the id of an event of this stack.")
    kept = replace(
        kept,
        depth=wanted.nested_depth,
        after=wanted.after,
        states=wanted.resource_status,
        actions=wanted.resource_action,
        types=wanted.resource_type,
    )
    direction = wanted.sort_dir or ("asc" if wanted.sort_keys or wanted.after is not None else "desc")
    found = list_events(
        context_of(request).db,
        stack,
        kept,
        by_type=wanted.sort_keys[:1] == ["resource_type"],
        descending=direction == "desc",
        marker=marker,
        limit=wanted.limit,
    )
    links, nested = links_of(request), wanted.nested_depth > 0
    pages = ([formats.event(links, stack, row, with_root=nested) for row in page] async for page in found)
    return await streamed("events", pages)


async def _first(request: Request, stack: StackView, kept: EventFilter) -> Event | None:
    found = [page[0] async for page in list_events(context_of(request).db, stack, kept, limit=1)]
    return found[0] if found else None


@router.get(STACK + "/events")
async def list_stack_events(
    request: Request, stack: StartedStack, wanted: Annotated[WantedOfStack, Query()]
) -> Response:
    """Newest first, unless it is sorted otherwise."""
    return await _listed(request, stack, wanted, EventFilter(names=wanted.resource_name))


@router.get(RESOURCE + "/events")
async def list_resource_events(
    request: Request, stack: StartedStack, resource_name: str, wanted: Annotated[Wanted, Query()]
) -> Response:
    if await _first(request, stack, EventFilter(resource=resource_name, depth=wanted.nested_depth)) is None:
        raise NotFound(f"No events were found for the resource {quoted(resource_name)}.")
    return await _listed(request, stack, wanted, EventFilter(resource=resource_name))


@router.get(RESOURCE + "/events/{event_id}")
async def show_event(request: Request, stack: ThisStack, resource_name: str, event_id: str) -> Response:
    """Events keep no properties, which may hold hidden values, so `resource_properties` is empty."""
    kept = EventFilter(resource=resource_name, sequence=_sequence_of(stack, event_id) or -1)
    if (row := await _first(request, stack, kept)) is None:
        raise NotFound(f"The event {quoted(event_id)} could not be found.")
    shown = formats.event(links_of(request), stack, row, with_root=False)
    return reply({"event": shown | {"resource_properties": {}}})


@router.get(STACK + "/events/stream", response_class=StreamingResponse)
async def stream_events(
    request: Request,
    stack: ThisStack,
    after: Count = None,
    last_event_id: Annotated[int | None, Header(ge=0, le=2**53)] = None,
    format: Literal["cloudevents", "heat"] = "cloudevents",
) -> Response:
    """Server-sent events of the stack and all below it. The stream ends once the stack is deleted."""
    start = (after or 0) if last_event_id is None else last_event_id
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(
        _stream(request, stack, start, format), headers=headers, media_type="text/event-stream"
    )


async def _stream(request: Request, stack: StackView, position: int, format: str) -> AsyncIterator[bytes]:
    context, links, checked = context_of(request), links_of(request), time.monotonic()

    def shown(row: Event) -> JsonMap:
        if format == "heat":
            return formats.event(links, stack, row, with_root=True)
        return cloud_event(stack.root_id, stack.project, row)

    yield b"retry: 1000\n\n"
    # When the token or the database fails, the client reconnects and is told why.
    with suppress(ApiError, *UNAVAILABLE):
        while not context.watch.closed and (now := await load_stack(context, stack.project, stack.id)):
            async for page in list_events(context.db, stack, EventFilter(depth=None, after=position)):
                position = page[-1].sequence
                yield b"".join(b"id: %d\ndata: %s\n\n" % (row.sequence, encode(shown(row))) for row in page)
            if now.deleted_at is not None:
                return
            position = max(position, now.sequence)
            if not await context.watch.beyond(stack.root_id, position, _HEARTBEAT_SECONDS):
                yield b": idle\n\n"
            if time.monotonic() - checked >= _HEARTBEAT_SECONDS:
                await admit(request, "reader")
                checked = time.monotonic()
