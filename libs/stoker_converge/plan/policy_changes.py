"""Finds the changes to a resource's policies. They need no action, but decide what later ones may do."""

from dataclasses import dataclass

from stoker_converge.model.rows import Resource
from stoker_converge.state.tree import Tree
from stoker_hot.values import Json, JsonMap


@dataclass(slots=True, kw_only=True)
class PolicyChange:
    """One changed policy. The API shows these fields under these names."""

    policy: str
    old: Json
    new: Json


def policy_changes(before: Tree, old_row: Resource, after: Tree, new_row: Resource) -> list[PolicyChange]:
    """Compare a resource's policies before and after a dry run."""
    old, new = _policies(before, old_row), _policies(after, new_row)
    return [PolicyChange(policy=name, old=old[name], new=new[name]) for name in old if old[name] != new[name]]


def _policies(tree: Tree, row: Resource) -> JsonMap:
    """Return the row's own policies. What it only takes from its container is shown there, not here."""
    owner = tree.owners.get(row.stack_id)
    return {
        "protect": row.protected or row.was_protected,
        "deletion_policy": row.deletion_policy,
        "external": row.external,
        "drift.mode": None if owner and owner.drift_mode == row.drift_mode else row.drift_mode,
        "drift.ignore": [name for name in row.drift_ignore if not (owner and name in owner.drift_ignore)],
    }
