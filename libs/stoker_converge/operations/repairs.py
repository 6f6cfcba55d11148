"""Decides which drift is repaired and when, and records how each repair has ended.

A repair starts only at the end of a periodic scan. So no timer is needed, and each repair sees a freeze.
"""

from typing import Final

from msgspec.structs import replace

from stoker_converge.apply.repair import lost_dependency, row_of, why_not_repairable
from stoker_converge.model.drift import RepairState, RepairTarget, ScanSummary
from stoker_converge.model.operations import Repair
from stoker_converge.model.rows import REPAIR_WARNING, Resource, RootState
from stoker_converge.model.terms import DriftMode
from stoker_converge.runtime.reasons import MAX_CAUSE_CHARS
from stoker_converge.state import bindings, drift
from stoker_converge.state.tree import Tree

MAX_TARGETS: Final = 100
"""The most resources in one repair. If more than this many objects are lost, nothing is repaired."""
MIN_LOST_TO_HOLD: Final = 3
"""From this many lost objects on, nothing is repaired if they are more than half of those that were read."""
IMMEDIATE_ATTEMPTS: Final = 2
FIRST_DELAY_SECONDS: Final = 10
LONGEST_DELAY_SECONDS: Final = 3600
_MAX_NAMED: Final = 3


def choose(tree: Tree, mode: DriftMode, scan: ScanSummary, *, frozen: bool) -> Repair | None:
    """Return the repair to start now, if any, and give the tree a warning for the drift that must stay."""
    state = tree.root_state.repair = tree.root_state.repair or RepairState()
    state.checked = state.checked | {scan.pool: scan.checked}
    rows = _wanted(tree, state, mode, scan)
    if not rows or frozen:
        _warn(tree, rows[0] if rows else None, "Repair is frozen")
        return None
    if cause := _why_held(tree, state, rows):
        _warn(tree, rows[0], f"Repair is held, because {cause}")
        return None
    refused = {row.id: cause for row in rows if (cause := why_not_repairable(tree, row))}
    allowed = {row.id for row in rows if row.id not in refused}
    while blocked := {
        id: needed for id in allowed if (needed := lost_dependency(tree, tree.rows[id], allowed))
    }:
        refused |= {id: f"it needs {needed.path}, whose object is gone" for id, needed in blocked.items()}
        allowed -= blocked.keys()
    if not allowed:
        notes = [f"{tree.rows[id].path} is not repaired, because {cause}" for id, cause in refused.items()]
        more = [f"and {len(notes) - _MAX_NAMED} more"] * (len(notes) > _MAX_NAMED)
        _warn(tree, tree.rows[next(iter(refused))], "; ".join(notes[:_MAX_NAMED] + more))
    due = [row for row in rows if row.id in allowed and _due_at(state.targets.get(row.path)) <= tree.now]
    return _start(state, due[:MAX_TARGETS]) if due else None


def _wanted(tree: Tree, state: RepairState, mode: DriftMode, scan: ScanSummary) -> list[Resource]:
    """Return the rows that need a repair and whose mode asks for one. Forget the recovered ones."""
    rows = {row.id: row for row in tree.drifted.values() if row_of(tree, _target_for(row, 0)) is row}
    kept = {}
    for path, target in state.targets.items():
        if (row := row_of(tree, target)) is None or row.path != path:
            continue
        if target.unfinished:
            rows[row.id] = row
        is_scanned = tree.catalog[row.resolved_type].pool == scan.pool and target.ended_at < scan.started_at
        if row.id in rows or not is_scanned:
            kept[path] = target
    state.targets = kept
    return sorted(
        (row for row in rows.values() if (row.drift_mode or mode) == "repair"), key=lambda row: row.id
    )


def _why_held(tree: Tree, state: RepairState, rows: list[Resource]) -> str | None:
    """Return why nothing in the tree is repaired, or None."""
    root = tree.root
    if root.action in ("SUSPEND", "DELETE"):
        return f"the stack is {root.action}_{root.status}"
    stacks = {one.stack_id: tree.stacks[one.stack_id] for row in rows for one in (row, *tree.ancestors(row))}
    has_failed = root.unfinished or (root.status == "FAILED" and root.action not in ("CHECK", "SNAPSHOT"))
    if has_failed or any(stack.settled_binding != bindings.latest_key(stack) for stack in stacks.values()):
        return "the last change of the stack did not finish"
    lost, checked = sum(bool(row.loss) for row in tree.drifted.values()), sum(state.checked.values())
    if lost > MAX_TARGETS or (lost >= MIN_LOST_TO_HOLD and 2 * lost > checked):
        return f"too much seems to be gone at once: {lost} of {max(checked, lost)} objects"
    return None


def _due_at(target: RepairTarget | None) -> float:
    """Return when a resource may be repaired again. The delay doubles while its drift stays or returns."""
    if target is None or target.attempts < IMMEDIATE_ATTEMPTS:
        return 0
    doublings = min(target.attempts - IMMEDIATE_ATTEMPTS, 20)
    return target.ended_at + min(FIRST_DELAY_SECONDS * 2.0**doublings, LONGEST_DELAY_SECONDS)


def _target_for(row: Resource, attempts: int) -> RepairTarget:
    return RepairTarget(stack_id=row.stack_id, name=row.name, attempts=attempts)


def _start(state: RepairState, rows: list[Resource]) -> Repair:
    earlier = {path: target.attempts for path, target in state.targets.items()}
    state.targets = state.targets | {row.path: _target_for(row, earlier.get(row.path, 0) + 1) for row in rows}
    return Repair(paths=list(dict.fromkeys(row.path for row in rows)))


def announce(tree: Tree, goal: Repair) -> None:
    """Emit an event for each resource of a repair that has started."""
    assert tree.root_state.repair
    for target in map(tree.root_state.repair.targets.__getitem__, goal.paths):
        if row := row_of(tree, target):
            cause = drift.describe(row) if row.has_drifted else "Its last repair did not finish"
            attempt = f" (attempt {target.attempts})" * (target.attempts > 1)
            tree.emit_event(row, "UPDATE", "IN_PROGRESS", f"Repairing{attempt}. {cause}", kind="repair")


def note_end(tree: Tree, goal: Repair, failure: str | None) -> None:
    """Record that a repair has ended, with an event for each resource that it has not finished."""
    state = tree.root_state.repair
    assert state
    state.targets = state.targets | {
        path: replace(state.targets[path], ended_at=tree.now) for path in goal.paths
    }
    for target in map(state.targets.__getitem__, goal.paths):
        if target.unfinished and (row := row_of(tree, target)):
            tree.emit_event(row, "UPDATE", "FAILED", failure or "The repair was stopped", kind="repair")
    set_warning(tree.root_state, REPAIR_WARNING, failure and f"A repair failed. {failure}")


def _warn(tree: Tree, row: Resource | None, warning: str) -> None:
    """Set the tree's warning about repair, with an event on the row if it is new. With no row, remove it."""
    warning = warning[:MAX_CAUSE_CHARS]
    if row and tree.root_state.warnings.get(REPAIR_WARNING) != warning:
        tree.emit_event(row, "UPDATE", "FAILED", warning, kind="repair")
    set_warning(tree.root_state, REPAIR_WARNING, warning if row else None)


def set_warning(state: RootState, key: str, warning: str | None) -> None:
    """Set or remove one of the warnings that the stack list shows."""
    others = {other: text for other, text in state.warnings.items() if other != key}
    state.warnings = others | {key: warning[:MAX_CAUSE_CHARS]} if warning else others
