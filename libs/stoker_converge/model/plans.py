"""The part of a saved plan that the planner enforces while it applies the plan."""

from typing import Literal, TypeAlias

from msgspec import Struct, field

Impact: TypeAlias = Literal["create", "update", "restart", "rebuild", "one_way", "replace"]
"""What an action does to a resource. The middle three are the effects of an update in place."""


class PlanLimits(Struct, frozen=True, kw_only=True):
    """The actions that a plan has shown. The planner starts no other."""

    impacts: dict[str, list[Impact]] = field(name="impacts")
    """By path. `replace` also allows any update in place."""
    removals: list[int] = field(name="removals")
    """The ids of the rows that may be replaced or removed."""
    open_paths: list[str] = field(name="open_paths")
    """The containers whose contents are known only later. Anything may happen inside those."""
    last_id: int = field(name="last_id")
    """Rows with a higher id are the operation's own, so it may change and remove them."""


class AppliedPlan(Struct, frozen=True, kw_only=True):
    """The plan that an operation applies."""

    id: str = field(name="id")
    """The names of new group members are derived from it, so they are those that the plan has shown."""
    limits: PlanLimits | None = field(name="limits", default=None)
    """None in the dry run that makes the plan."""
