"""The response bodies for saved plans and safeguards."""

from typing import TypedDict

from stoker_api.schemas.responses.errors import TemplateDiagnostic
from stoker_converge.plan.preview import ResourceChange
from stoker_store.api.plans import PlanState


class PlanSummary(TypedDict):
    """A plan as a list shows it. `kind` names its request, such as `update`; `counts` are by verdict."""

    id: str
    stack_name: str
    stack_id: str
    kind: str
    state: PlanState
    needs_approval: bool
    author: str
    approver: str | None
    creation_time: str
    approval_time: str | None
    expiry_time: str
    counts: dict[str, int]
    error: str | None


class PlanDetail(PlanSummary):
    """A plan with its changes. Unchanged resources are left out. `notes` has the warnings about quotas."""

    summary: str
    changes: list[ResourceChange]
    warnings: list[TemplateDiagnostic]
    notes: list[str]


class PlanResponse(TypedDict):
    """A plan."""

    plan: PlanDetail


class PlanSummaryResponse(TypedDict):
    """A plan that has been approved or applied."""

    plan: PlanSummary


class PlanListResponse(TypedDict):
    """Plans, newest first."""

    plans: list[PlanSummary]


class PlanMarkdownResponse(TypedDict):
    """A plan as Markdown."""

    markdown: str


class SafeguardsResponse(TypedDict):
    """A root stack's safeguards."""

    protected: bool
    requires_approval: bool
