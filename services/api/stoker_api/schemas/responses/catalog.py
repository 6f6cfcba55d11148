"""The response bodies that describe resource types and template versions."""

from typing import Literal, NotRequired, TypedDict

from stoker_hot.schema import Kind
from stoker_hot.values import Json, JsonMap


class ResourceTypeSummary(TypedDict):
    """The name and the description of a resource type."""

    resource_type: str
    description: str


class ResourceTypeListResponse(TypedDict):
    """A list of resource types: their names or, `with_description`, their summaries."""

    resource_types: list[str | ResourceTypeSummary]


class PropertySchema(TypedDict):
    """A property of a resource type. `schema` describes a map's keys or, under `*`, a list's items."""

    type: Kind
    required: bool
    update_allowed: bool
    immutable: bool
    description: NotRequired[str]
    default: NotRequired[Json]
    constraints: NotRequired[list[JsonMap]]
    schema: NotRequired[dict[str, "PropertySchema"]]


class AttributeSchema(TypedDict):
    """An attribute of a resource type. An attribute without `type` may have any value."""

    description: str
    type: NotRequired[Kind]


class SupportStatus(TypedDict):
    """Whether a resource type is deprecated. The other keys exist for Heat's clients."""

    status: Literal["SUPPORTED", "DEPRECATED"]
    message: None
    version: None
    previous_status: None


class ResourceTypeResponse(TypedDict):
    """The properties and attributes of a resource type."""

    resource_type: str
    properties: dict[str, PropertySchema]
    attributes: dict[str, AttributeSchema]
    support_status: SupportStatus
    description: NotRequired[str]


class TemplateVersionSummary(TypedDict):
    """A template version, with the other names that it has."""

    version: str
    type: Literal["cfn", "hot"]
    aliases: list[str]


class TemplateVersionListResponse(TypedDict):
    """The template versions that the server accepts."""

    template_versions: list[TemplateVersionSummary]


class TemplateFunctionSummary(TypedDict):
    """A template function. As in Heat, the key `functions` holds its one name."""

    functions: str
    description: str


class TemplateFunctionListResponse(TypedDict):
    """The functions of a template version."""

    template_functions: list[TemplateFunctionSummary]
