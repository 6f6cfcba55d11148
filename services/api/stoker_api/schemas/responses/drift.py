"""The response bodies for drift checks, drift policies and freezes."""

from typing import Literal, TypeAlias, TypedDict

from stoker_converge.model.terms import DriftMode
from stoker_converge.plan.fields import FieldChange
from stoker_store.drift.freezes import FreezeScope

DriftState: TypeAlias = Literal["modified", "gone", "unhealthy", "unknown"]


class DriftedResource(TypedDict):
    """A resource whose object differs from its definition or, with the state `unknown`, could not be read."""

    path: str
    type: str
    physical_id: str | None
    state: DriftState
    reason: str
    fields: list[FieldChange]


class DriftCheck(TypedDict):
    """One read of a tree's objects. `checked` counts the whole tree; the rest is empty until it completes."""

    id: str
    status: Literal["IN_PROGRESS", "COMPLETE"]
    checked: int
    drifted: int
    unknown: int
    resources: list[DriftedResource]


class DriftCheckResponse(TypedDict):
    """A drift check."""

    drift_check: DriftCheck


class FreezeDetail(TypedDict):
    """A freeze of automatic repair. `stack_id` and `stack_name` are null unless its scope is a stack."""

    scope: FreezeScope
    stack_id: str | None
    stack_name: str | None
    reason: str
    user: str
    creation_time: str


class FreezeListResponse(TypedDict):
    """The freezes that cover stacks of the project."""

    freezes: list[FreezeDetail]


class DriftPolicy(TypedDict):
    """A stack's drift policy, with what its periodic scans have found, and the freezes that cover it."""

    mode: DriftMode
    every_seconds: int
    last_scan_time: str | None
    drifted: int
    unknown: int
    warning: str | None
    freezes: list[FreezeDetail]


class DriftPolicyResponse(TypedDict):
    """A drift policy."""

    drift_policy: DriftPolicy
