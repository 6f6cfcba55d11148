"""Refuses the actions that protection, an applied plan, or the rules of automatic repair forbid.

Each check runs just before the action would be dispatched. A dry run makes the same checks, which is how the
API refuses a request before anything has changed.
"""

from collections.abc import Collection, Iterable

from stoker_converge.container_types.group_spec import is_group
from stoker_converge.model.plans import Impact, PlanLimits
from stoker_converge.model.rows import Resource
from stoker_converge.primitives.scheduler import Halted
from stoker_converge.runtime.traversal import Traversal
from stoker_converge.state.diff import ChangeAction, DesiredState, Diff, effects_of, presumed_properties
from stoker_converge.state.publish import is_readable
from stoker_converge.state.tree import Tree
from stoker_hot.values import has_unknown

_NOUNS: dict[Impact, str] = {
    "create": "its creation",
    "update": "an update",
    "restart": "a restart",
    "rebuild": "a rebuild",
    "one_way": "a change that cannot be undone",
    "replace": "a replacement",
}


def impacts_of(row: Resource, desired: DesiredState, diff: Diff, uses_drift: bool) -> set[Impact]:
    """Return what bringing the row to the desired state does. A container has no object to update."""
    if diff.action == ChangeAction.REPLACE:
        return {"replace"}
    if diff.action == ChangeAction.NONE or desired.is_container:
        return set()
    new = desired.resolved.properties
    effects = effects_of(desired.definition.schema, presumed_properties(row, new, uses_drift), new)
    return {"update", *effects.values()}


def check_change(
    traversal: Traversal, row: Resource, desired: DesiredState, diff: Diff, uses_drift: bool
) -> None:
    """Halt if the row may not be updated or replaced as the diff says."""
    tree, wants_protection = traversal.tree, bool(desired.resolved.update_policy.get("protect"))
    limits = _limits(traversal)
    if not (limits or tree.protected or wants_protection or traversal.operation.is_repair):
        return
    impacts = impacts_of(row, desired, diff, uses_drift)
    if "replace" in impacts or "rebuild" in impacts:
        is_uncertain = any(has_unknown(desired.resolved.properties.get(key)) for key in diff.changed)
        verb = "replace" if "replace" in impacts else "rebuild"
        doing = f"{'may' if is_uncertain else 'would'} {verb} it ({diff.reason})"
        for inner in tree.subtree([row]):
            cause = _why_kept(traversal, inner, doing, wants_protection)
            if cause and traversal.refuse(inner, cause, is_protection=True):
                raise Halted
    if limits and row.id <= limits.last_id:
        _check_shown(traversal, limits, row, impacts)


def check_create(traversal: Traversal, row: Resource) -> None:
    """Halt if an applied plan does not show that this row's object is created."""
    if limits := _limits(traversal):
        _check_shown(traversal, limits, row, {"create"})


def may_retire(traversal: Traversal, row: Resource) -> bool:
    """Return whether the row may be replaced or removed, with all inside it. If not, record why."""
    tree, limits = traversal.tree, _limits(traversal)
    if row.retired or not row.started:
        return True
    if limits and not (
        row.id > limits.last_id or row.id in traversal.planned_removals or _is_open(limits, row.path)
    ):
        return not traversal.refuse(row, "The plan does not show that it is deleted")
    return not (tree.protected or traversal.operation.is_repair) or may_delete(traversal, [row])


def may_delete(traversal: Traversal, rows: Iterable[Resource]) -> bool:
    """Return whether the objects in and below these rows may be deleted. If not, record why."""
    tree, refused = traversal.tree, False
    for row in tree.subtree(rows) if tree.protected or traversal.operation.is_repair else ():
        is_settled = is_retained(tree, row) or row.gone_read_traversal == traversal.number
        if not is_settled and (cause := _why_kept(traversal, row, "would delete it")):
            refused |= traversal.refuse(row, cause, is_protection=True)
    return not refused


def is_protected(tree: Tree, row: Resource) -> bool:
    """Return whether the row or a container around it is protected."""
    chain = (row, *tree.ancestors(row)) if tree.protected else ()
    return any(one.protected or one.was_protected for one in chain)


def is_retained(tree: Tree, row: Resource) -> bool:
    """Return whether the deletion policy of the row, or of a container around it, leaves its object."""
    return any(one.deletion_policy == "Retain" for one in (row, *tree.ancestors(row)))


def is_known_gone(row: Resource) -> bool:
    """Return whether an operation has found the row's object gone. A scan's finding may be old."""
    return row.loss == "gone" and row.tainted


def has_object_to_lose(tree: Tree, row: Resource) -> bool:
    """Return whether the row has an object that was created in full, and that no update has given up."""
    is_given_up = row.action == "DELETE" or any(one.retired for one in (row, *tree.ancestors(row)))
    return is_readable(row) and not (row.nested_id or is_given_up or is_known_gone(row))


def why_repair_keeps(tree: Tree, row: Resource) -> str | None:
    """Return why an automatic repair may not replace, rebuild or delete the row's object, or None."""
    schema = tree.catalog.get(row.resolved_type)
    holds_data = schema.holds_data if schema else "persistent"
    if row.nested_id or row.retired or row.physical_id is None or not is_readable(row):
        return None
    if row.loss == "gone":
        return "it held data, so it is not created again empty" if holds_data == "persistent" else None
    if is_protected(tree, row):
        return "it is protected"
    is_dead_member = row.loss and any(is_group(owner.resolved_type) for owner in tree.ancestors(row))
    return None if holds_data == "none" or (holds_data == "ephemeral" and is_dead_member) else "it holds data"


def _why_kept(traversal: Traversal, row: Resource, doing: str, wants_protection: bool = False) -> str | None:
    """Return why the row's object must stay as it is, or None. `doing` says what would happen to it."""
    tree = traversal.tree
    if traversal.operation.is_repair:
        cause = why_repair_keeps(tree, row)
        return cause and f"The repair {doing}, but {cause}"
    if has_object_to_lose(tree, row) and (wants_protection or is_protected(tree, row)):
        return f"It is protected, and this operation {doing}"
    return None


def _limits(traversal: Traversal) -> PlanLimits | None:
    plan = traversal.tree.root.plan
    return plan.limits if plan and not traversal.is_dry_run else None


def _is_open(limits: PlanLimits, path: str) -> bool:
    return any(path.startswith(f"{container}.") for container in limits.open_paths)


def _check_shown(
    traversal: Traversal, limits: PlanLimits, row: Resource, impacts: Collection[Impact]
) -> None:
    shown = limits.impacts.get(row.path, ())
    unshown = [noun for impact, noun in _NOUNS.items() if impact in impacts and impact not in shown]
    if unshown and "replace" not in shown and not _is_open(limits, row.path):
        traversal.refuse(row, f"The plan does not show {unshown[-1]}")
        raise Halted
