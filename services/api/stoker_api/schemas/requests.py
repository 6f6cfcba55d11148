"""The bodies of requests. They check what arrives, and describe it in the OpenAPI document."""

from typing import Annotated, Any, Final, Literal

import msgspec
from msgspec import Meta, Struct

from stoker_hot.values import Json, JsonMap

Name = Annotated[str, Meta(max_length=255)]
Reason = Annotated[str, Meta(max_length=10_000)]
MAX_TIMEOUT_MINUTES: Final = 10**7


class StackRequest(Struct):
    """A create, an update, a preview or a validation. Other keys are ignored."""

    stack_name: str | None = None
    template: str | dict[str, Any] | None = None
    template_url: str | None = None
    template_name: str | None = None
    files: dict[str, Any] | None = None
    files_container: str | None = None
    environment: str | dict[str, Any] | None = None
    environment_files: list[str] | None = None
    parameters: dict[str, Any] | None = None
    parameters_last: bool | None = None
    clear_parameters: list[str] | None = None
    tags: str | list[str] | None = None
    timeout_mins: Annotated[int, Meta(ge=0, le=MAX_TIMEOUT_MINUTES)] | None = None
    disable_rollback: bool | None = None
    converge: bool | None = None
    adopt_stack_data: str | dict[str, Any] | None = None


class ExportedResource(Struct):
    resource_id: str | None = None
    type: str | None = None
    resource_data: dict[str, Any] | None = None
    resources: "dict[str, ExportedResource] | None" = None


class Export(Struct):
    template: str | dict[str, Any]
    resources: dict[str, ExportedResource] = {}
    files: dict[str, Any] | None = None
    environment: dict[str, Any] | None = None


class RollbackTarget(Struct, forbid_unknown_fields=True):
    revision: Annotated[int, Meta(ge=1, lt=2**31)]


class ActionRequest(Struct, forbid_unknown_fields=True):
    """Exactly one key."""

    check: Any = None
    suspend: Any = None
    resume: Any = None
    cancel_update: Any = None
    cancel_without_rollback: Any = None
    retry: Any = None
    rollback: RollbackTarget | None = None


class MarkRequest(Struct, forbid_unknown_fields=True):
    mark_unhealthy: bool
    resource_status_reason: Reason | None = None


class SnapshotRequest(Struct):
    name: Name | None = None


ValueType = Literal["String", "Number", "CommaDelimitedList", "Json", "Boolean"]


class ConfigInput(Struct, forbid_unknown_fields=True):
    name: str
    type: ValueType = "String"
    description: str | None = None
    default: Any = None
    value: Any = None
    replace_on_change: bool = False


class ConfigOutput(Struct, forbid_unknown_fields=True):
    name: str
    type: ValueType = "String"
    description: str | None = None
    error_output: bool = False


class ConfigRequest(Struct):
    name: Name | None = None
    group: Name | None = None
    config: Any = None
    inputs: list[ConfigInput] | None = None
    outputs: list[ConfigOutput] | None = None
    options: dict[str, Any] | None = None


class DeploymentUpdateRequest(Struct):
    config_id: Name | None = None
    input_values: dict[str, Any] | None = None
    output_values: dict[str, Any] | None = None
    action: Name | None = None
    status: Name | None = None
    status_reason: Reason | None = None


class DeploymentRequest(Struct):
    config_id: Name
    server_id: Annotated[str, Meta(min_length=1, max_length=255)]
    input_values: dict[str, Any] | None = None
    action: Name | None = None
    status: Name | None = None
    status_reason: Reason | None = None


def request_body(shape: object, *, required: bool = True) -> JsonMap:
    """A route's `openapi_extra`. Routes read their own bodies, so FastAPI cannot tell."""
    (schema,), parts = msgspec.json.schema_components([shape], ref_template="{name}")

    def inlined(node: Json) -> Json:
        if isinstance(node, list):
            return [inlined(item) for item in node]
        if not isinstance(node, dict):
            return node
        return inlined(parts[node["$ref"]]) if "$ref" in node else {k: inlined(v) for k, v in node.items()}

    return {
        "requestBody": {"required": required, "content": {"application/json": {"schema": inlined(schema)}}}
    }
