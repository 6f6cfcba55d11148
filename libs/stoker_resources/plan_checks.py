"""Checks of a plan that plug-ins add, such as a check of quotas. A check warns, and never refuses a plan.

A check runs in one of the API's workers, and may block. As for a constraint, the caller's token is in
`stoker_resources.caller.TOKEN`. Without a token, a check must do no I/O.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from stoker_hot.values import Json
from stoker_resources.registry import entry_points

PLAN_CHECKS_GROUP = "stoker.plan_checks"

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PlannedObject:
    """What a plan does to one resource's object."""

    type: str
    """The name of the type, after any mapping in the resource registry."""
    path: str
    """The resource's path from the top-level stack."""
    action: Literal["create", "update", "replace", "delete"]
    before: Mapping[str, Json] | None
    """The object's properties now; None for a create."""
    after: Mapping[str, Json] | None
    """Its properties afterwards, without the values that are not known yet; None for a delete."""


PlanCheck: TypeAlias = Callable[[Sequence[PlannedObject]], list[str]]
"""Takes all the objects that a plan changes, and returns warnings for the user."""


def load_plan_checks() -> dict[str, PlanCheck]:
    """Return the installed checks, by the names of their entry points. One that fails to load is left out."""
    checks: dict[str, PlanCheck] = {}
    for entry in entry_points(PLAN_CHECKS_GROUP):
        try:
            checks.setdefault(entry.name, entry.load())
        except (Exception, SystemExit) as error:
            _log.warning('The plan check "%s" (%s) is left out: %r', entry.name, entry.value, error)
    return checks


def run_plan_checks(checks: Mapping[str, PlanCheck], objects: Sequence[PlannedObject]) -> list[str]:
    """Return the warnings of all checks.

    A check that raises an exception gives one warning. Only the exception's class is reported, because its
    text may quote a sensitive property.
    """
    warnings: list[str] = []
    for name, check in checks.items():
        try:
            warnings += check(objects)
        except Exception as error:
            warnings.append(f'The plan check "{name}" failed with {type(error).__name__}.')
    return warnings
