"""The response bodies for stacks, their outputs and their exports."""

from typing import NotRequired, TypedDict

from stoker_api.schemas.responses.common import Link
from stoker_hot.values import Json, JsonMap


class OutputSummary(TypedDict):
    """An output without its value. `description` is as the template wrote it, so it need not be text."""

    output_key: str
    description: Json


class OutputDetail(OutputSummary):
    """An output with its value. If the output cannot be evaluated, `output_error` says why."""

    output_value: Json
    output_error: NotRequired[str]


class StackSummary(TypedDict):
    """A stack as a list shows it. `project` is present only in a list of all projects' stacks.

    An imported stack has `origin`, its id in Heat, and `needs_credentials`, which is true while it cannot
    scale or repair. `in_heat` marks a stack that Heat holds.

    A root has `drifted` if it is watched and resources have drifted, and `warning` if a scaling or a repair
    has failed, or repair is held.
    """

    id: str
    links: list[Link]
    stack_name: str
    description: str
    stack_status: str
    stack_status_reason: str
    creation_time: str
    updated_time: str | None
    deletion_time: str | None
    stack_owner: str | None
    parent: str | None
    stack_user_project_id: str
    tags: list[str] | None
    project: NotRequired[str]
    origin: NotRequired[str]
    needs_credentials: NotRequired[bool]
    in_heat: NotRequired[bool]
    drifted: NotRequired[int]
    warning: NotRequired[str]


class WithOutputs(TypedDict):
    """A stack's outputs. They are left out of lists, for a deleted stack, and on request."""

    outputs: NotRequired[list[OutputDetail]]


class StackDetail(StackSummary, WithOutputs):
    """A stack with its parameters and options.

    `path` names the containers from the root down to the stack, and is empty for a root. `revision` is the
    number of the revision that the stack last took. `sequence` is the number of its tree's last event.
    """

    template_description: str
    parameters: dict[str, str]
    capabilities: list[str]
    notification_topics: list[str]
    disable_rollback: bool
    timeout_mins: int | None
    root_id: str
    path: str
    revision: int
    sequence: int
    protected: bool
    requires_approval: bool
    drift_mode: str


class StackReference(TypedDict):
    """The id and the URL of a stack."""

    id: str
    links: list[Link]


class StackCreatedResponse(TypedDict):
    """The stack whose create or adopt was accepted."""

    stack: StackReference


class StackResponse(TypedDict):
    """One stack."""

    stack: StackDetail


class StackListResponse(TypedDict):
    """A list of stacks.

    `count` is present only if the query sets `with_count`. `links` leads to the next page, if there is one.
    """

    stacks: list[StackSummary]
    count: NotRequired[int]
    links: NotRequired[list[Link]]


class StackDetailListResponse(TypedDict):
    """A list of stacks with their parameters."""

    stacks: list[StackDetail]


class StackLocationResponse(TypedDict):
    """The URL that the `Location` header redirects to."""

    location: str


class OutputResponse(TypedDict):
    """One output."""

    output: OutputDetail


class OutputListResponse(TypedDict):
    """A stack's outputs."""

    outputs: list[OutputSummary]


class ExportedResource(TypedDict):
    """A resource in an export.

    `resource_id` is its physical id, and `replaced_ids` are those of replaced objects that are not deleted
    yet. A container also has the keys of a stack's export, such as `id`, `template` and `resources`.
    """

    name: str
    type: str
    resource_id: str | None
    action: str
    status: str
    metadata: Json
    resource_data: JsonMap
    attributes: NotRequired[JsonMap]
    replaced_ids: NotRequired[list[str]]
    id: NotRequired[str]
    project_id: NotRequired[str]
    stack_user_project_id: NotRequired[str]
    template: NotRequired[JsonMap]
    environment: NotRequired[JsonMap]
    resources: NotRequired[dict[str, "ExportedResource"]]


class ExportedStack(TypedDict):
    """The keys that every stack in an export has, whether it is the top stack or a nested one."""

    name: str
    id: str
    action: str
    status: str
    project_id: str
    stack_user_project_id: str
    template: JsonMap
    environment: JsonMap
    resources: dict[str, ExportedResource]


class ExportResponse(ExportedStack):
    """All that an adopt needs to take over a stack's objects. Hidden values are not masked."""

    files: dict[str, str]
    tags: list[str]
