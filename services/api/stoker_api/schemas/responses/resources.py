"""The response bodies for resources."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from stoker_api.schemas.responses.common import Link
from stoker_hot.values import Json, JsonMap


class ResourceEntry(TypedDict):
    """A resource. A list has `description`, `attributes`, `properties` and `drift` only `with_detail`."""

    resource_name: str
    logical_resource_id: str
    physical_resource_id: str
    resource_type: str
    resource_status: str
    resource_status_reason: str
    creation_time: str
    updated_time: str
    required_by: Sequence[str]
    links: list[Link]
    path: str
    depends_on: list[str]
    hook: str | None
    parent_resource: NotRequired[str]
    description: NotRequired[str]
    attributes: NotRequired[JsonMap]
    properties: NotRequired[JsonMap]
    drift: NotRequired[JsonMap | None]


class ResourceResponse(TypedDict):
    """One resource, in detail."""

    resource: ResourceEntry


class ResourceListResponse(TypedDict):
    """A list of resources."""

    resources: list[ResourceEntry]


class MetadataResponse(TypedDict):
    """A resource's metadata."""

    metadata: Json
