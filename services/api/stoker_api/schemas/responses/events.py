"""The response bodies for events."""

from typing import TypedDict

from stoker_api.schemas.responses.common import Link
from stoker_converge.model.events import EventKind
from stoker_hot.values import JsonMap


class EventSummary(TypedDict):
    """An event in Heat's form. `sequence` counts the events of a tree from 1, with no gaps."""

    id: str
    links: list[Link]
    event_time: str
    resource_name: str
    logical_resource_id: str
    physical_resource_id: str | None
    resource_status: str
    resource_status_reason: str
    resource_type: str
    sequence: int
    kind: EventKind
    path: str
    stack_id: str
    attempt: int | None
    operation: int
    time: float


class EventDetail(EventSummary):
    """An event that was requested by its id. `resource_properties` is always empty."""

    resource_properties: JsonMap


class EventResponse(TypedDict):
    """One event."""

    event: EventDetail


class EventListResponse(TypedDict):
    """A list of events."""

    events: list[EventSummary]
