"""The response bodies for previews and validations."""

from typing import NotRequired, TypedDict

from stoker_api.schemas.responses.common import Link
from stoker_api.schemas.responses.errors import TemplateDiagnostic
from stoker_converge.plan.preview import ResourceChange
from stoker_hot.values import Json, JsonMap


class HeatIdentity(TypedDict):
    """Identifies a stack, or with `path` a resource in it, in Heat's form."""

    tenant: str
    stack_name: str
    stack_id: str
    path: str


class PreviewedResource(TypedDict):
    """A resource in a preview, in Heat's form."""

    resource_name: str
    resource_type: str
    physical_resource_id: str
    resource_action: str
    resource_status: str
    resource_status_reason: str
    resource_identity: HeatIdentity
    stack_identity: HeatIdentity
    stack_name: str
    properties: JsonMap
    attributes: dict[str, None]
    required_by: list[str]
    description: str
    creation_time: None
    updated_time: None
    path: str
    parent_resource: NotRequired[str]


class PreviewedStack(TypedDict):
    """The stack that a create would make. In `resources`, a nested stack is a list of the same form."""

    id: str
    links: list[Link]
    stack_name: str
    description: str
    template_description: str
    parameters: dict[str, str]
    creation_time: str
    updated_time: None
    deletion_time: None
    capabilities: list[str]
    notification_topics: list[str]
    disable_rollback: bool
    timeout_mins: int | None
    tags: list[str]
    parent: None
    resources: list[PreviewedResource | list[Json]]


class CreatePreviewResponse(TypedDict):
    """What a create would make. `error` says why the create would fail, if it would."""

    stack: PreviewedStack
    changes: list[ResourceChange]
    error: str | None
    warnings: list[TemplateDiagnostic]


class HeatResourceChanges(TypedDict):
    """The resources of an update's preview, in Heat's five lists."""

    unchanged: list[PreviewedResource]
    updated: list[PreviewedResource]
    replaced: list[PreviewedResource]
    added: list[PreviewedResource]
    deleted: list[PreviewedResource]


class UpdatePreviewResponse(TypedDict):
    """What an update would change. `error` says why the update would fail, if it would."""

    resource_changes: HeatResourceChanges
    changes: list[ResourceChange]
    error: str | None
    warnings: list[TemplateDiagnostic]


class ValidatedParameter(TypedDict):
    """A parameter of a valid template, with CloudFormation's keys. Rules are as the template wrote them."""

    Type: str
    Description: Json
    NoEcho: str
    Label: Json
    Default: NotRequired[Json]
    Value: NotRequired[Json]
    Tags: NotRequired[Json]
    MinValue: NotRequired[Json]
    MaxValue: NotRequired[Json]
    MinLength: NotRequired[Json]
    MaxLength: NotRequired[Json]
    Step: NotRequired[Json]
    Offset: NotRequired[Json]
    AllowedValues: NotRequired[list[Json]]
    AllowedPattern: NotRequired[str]
    CustomConstraint: NotRequired[str]
    ConstraintDescription: NotRequired[str]


class ValidatedNestedStack(TypedDict):
    """The parameters of a nested stack of a valid template."""

    Type: str
    Description: str
    Parameters: dict[str, ValidatedParameter]
    ParameterGroups: NotRequired[list[JsonMap]]
    NestedParameters: NotRequired[dict[str, "ValidatedNestedStack"]]


class ValidationResponse(TypedDict):
    """The parameters and the environment of a valid template. `NestedParameters` needs `show_nested`."""

    Description: str
    Parameters: dict[str, ValidatedParameter]
    ParameterGroups: NotRequired[list[JsonMap]]
    NestedParameters: NotRequired[dict[str, ValidatedNestedStack]]
    Environment: JsonMap
    Warnings: NotRequired[list[TemplateDiagnostic]]
