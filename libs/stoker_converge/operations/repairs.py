"""Decides which drift is repaired and when, and records how each repair has ended.

A repair starts only at the end of a periodic scan. So no timer is needed, and each repair sees a freeze.
"""

from typing import Final

from msgspec.structs import replace

from stoker_converge.apply.repair import lost_dependency, row_of, why_not_repairable
from stoker_converge.model.drift import RepairState, RepairTarget, ScanSummary
from stoker_converge.model.operations import Repair
from stoker_converge.model.rows import Resource, RootState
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
STABLE_SECONDS: Final = 60
"""A resource's attempts are forgotten once it has stayed in order for this long after its next was due."""
_MAX_NAMED: Final = 3
_FAILURE: Final = "repair"
_DRIFT: Final = "drift"


def choose(tree: Tree, mode: DriftMode, scan: ScanSummary, *, frozen: bool) -> Repair | None:
    """Return the repair to start now, if any, and give the tree a warning for the drift that must stay."""
    state = tree.root_state.repair = tree.root_state.repair or RepairState()
    rows = _wanted(tree, state, mode, scan)
    if not (rows or state.targets):
        set_warning(tree.root_state, _FAILURE, None)
    if not rows or frozen:
        _warn(tree, scan, rows[0] if rows else None, "Repair is frozen")
        if not (state.targets or any(subject.startswith(_DRIFT) for subject in tree.root_state.warnings)):
            tree.root_state.repair = None  # Scans that find nothing need no longer be reported.
        return None
    if cause := _why_held(tree, scan, rows):
        _warn(tree, scan, rows[0], f"Repair is held, because {cause}")
        return None
    refused = {row.id: cause for row in rows if (cause := why_not_repairable(tree, row))}
    allowed = {row.id for row in rows if row.id not in refused}
    while blocked := {
        id: needed for id in allowed if (needed := lost_dependency(tree, tree.rows[id], allowed))
    }:
        refused |= {id: f"it needs {needed.path}, whose object is gone" for id, needed in blocked.items()}
        allowed -= blocked.keys()
    for id in sorted(allowed):
        target = state.targets.get(tree.rows[id].path)
        if target and not target.unfinished and _due_at(target) > tree.now:
            refused[id] = "it drifts again after each repair, so the next attempt waits"
    notes = [f"{tree.rows[id].path} is not repaired, because {cause}" for id, cause in refused.items()]
    more = [f"and {len(notes) - _MAX_NAMED} more"] * (len(notes) > _MAX_NAMED)
    _warn(tree, scan, tree.rows[min(refused)] if refused else None, "; ".join(notes[:_MAX_NAMED] + more))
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
        stable_at = max(target.ended_at, _due_at(target)) + STABLE_SECONDS
        if row.id in rows or not (_is_in_pool(tree, row, scan) and stable_at < scan.started_at):
            kept[path] = target
    state.targets = kept
    in_pool = (rows[id] for id in sorted(rows) if _is_in_pool(tree, rows[id], scan))
    return [row for row in in_pool if (row.drift_mode or mode) == "repair"]


def _is_in_pool(tree: Tree, row: Resource, scan: ScanSummary) -> bool:
    schema = tree.catalog.get(row.resolved_type)
    return schema is not None and schema.pool == scan.pool


def _why_held(tree: Tree, scan: ScanSummary, rows: list[Resource]) -> str | None:
    """Return why nothing in the tree is repaired, or None."""
    root = tree.root
    if root.action in ("SUSPEND", "DELETE"):
        return f"the stack is {root.action}_{root.status}"
    stacks = {one.stack_id: tree.stacks[one.stack_id] for row in rows for one in (row, *tree.ancestors(row))}
    has_failed = root.unfinished or (root.status == "FAILED" and root.action not in ("CHECK", "SNAPSHOT"))
    if has_failed or any(stack.settled_binding != bindings.latest_key(stack) for stack in stacks.values()):
        return "the last change of the stack did not finish"
    lost = sum(bool(row.loss) and _is_in_pool(tree, row, scan) for row in tree.drifted.values())
    checked = scan.checked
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
    set_warning(tree.root_state, _FAILURE, failure and f"A repair failed. {failure.rstrip('.')}.")


def _warn(tree: Tree, scan: ScanSummary, row: Resource | None, warning: str) -> None:
    """Warn of drift that stays, with an event on the row if that is news. With no row, stop warning."""
    subject, warning = f"{_DRIFT} {scan.pool}", f"{warning}."[:MAX_CAUSE_CHARS]
    if row and tree.root_state.warnings.get(subject) != warning:
        tree.emit_event(row, "UPDATE", "FAILED", warning, kind="repair")
    set_warning(tree.root_state, subject, warning if row else None)


def set_warning(state: RootState, key: str, warning: str | None) -> None:
    """Set or remove one of the warnings that the stack list shows."""
    others = {other: text for other, text in state.warnings.items() if other != key}
    state.warnings = others | {key: warning[:MAX_CAUSE_CHARS]} if warning else others


def forget(state: RootState) -> None:
    """Drop the warnings about repair, because the stack's policy has been turned off or down."""
    state.warnings = {
        key: text for key, text in state.warnings.items() if not key.startswith((_FAILURE, _DRIFT))
    }
