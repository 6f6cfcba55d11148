"""Builds the preview of a create or an update from a dry run, with sensitive values masked."""

from dataclasses import dataclass, field

from stoker_converge.destroy import delete_first
from stoker_converge.model.operations import Converge, Operation
from stoker_converge.model.rows import Resource
from stoker_converge.model.terms import EARLY_POLICIES
from stoker_converge.plan.dry_run import DryRun, PlannedChange, Prediction
from stoker_converge.runtime import reasons
from stoker_converge.state.diff import ChangeAction, effects_of
from stoker_converge.state.masking import declared_row_marks
from stoker_converge.state.resolver import has_unknown_attributes
from stoker_converge.state.tree import Tree
from stoker_hot.marks import Marks, marks_at, masked, masked_items, merged
from stoker_hot.masking import Masker
from stoker_hot.schema import Effect
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown


@dataclass(slots=True, kw_only=True)
class PropertyChange:
    """One changed property. The API shows these fields under these names."""

    property: str
    old: Json
    new: Json
    """Each part that is known only later is null."""
    unknown: bool
    replaces: bool
    effect: Effect | None = None
    """What changing it in place does to the object."""


@dataclass(slots=True, kw_only=True)
class ResourceChange:
    """What the operation would do to one resource. The API shows these fields under these names."""

    path: str
    name: str
    type: str
    resolved_type: str
    """The type after the resource registry's mappings."""
    stack_id: str
    stack_name: str
    parent_resource: str | None
    depth: int
    physical_id: str | None
    container: bool
    verdict: Prediction
    properties: JsonMap
    depends_on: list[str]
    differences: list[PropertyChange] = field(default_factory=list)
    reason: str = ""
    deleted_early: bool = False
    """Its object may be deleted before the update has succeeded, so a rollback would create another."""


@dataclass(slots=True)
class Preview:
    """The predicted changes, in the order of their paths."""

    changes: list[ResourceChange]
    error: str | None = None
    """Why the operation would fail, if the dry run did."""
    cycle: list[str] | None = None
    """The steps that wait for each other, if the clean-up policies cannot be ordered."""


def preview(tree: Tree, *, stack_id: str, revision: int, now: float) -> Preview:
    """Predict what updating the stack to this revision would do. The tree is not changed."""
    tree.recorder.now = now
    operation = Operation(
        goal=Converge(revision=revision),
        action="UPDATE",
        stack_id=stack_id,
        number=tree.root_state.last_command + 1,
        timeout_seconds=float("inf"),
        traversal=tree.root_state.last_traversal + 1,
    )
    dry_run = DryRun(tree, operation)
    builder, traversal = _PreviewBuilder(dry_run), dry_run.traversal
    error = None if traversal.finished else reasons.failed("UPDATE", reasons.failures_of(traversal))
    return Preview(builder.changes(), error, builder.cycle())


class _PreviewBuilder:
    def __init__(self, dry_run: DryRun) -> None:
        self._planned, self._before, self._after = dry_run.changes, dry_run.before, dry_run.after
        stacks = (*self._before.stacks.values(), *self._after.stacks.values())
        self._masker = Masker(text for stack in stacks for text in stack.secrets)
        self._copies = dry_run.copies
        self._deletions = dry_run.planned_deletions()
        self._deleted_early: set[int] = set()
        for id in self._deletions:
            if dry_run.copies[id].cleanup in EARLY_POLICIES and dry_run.copies[id].retired:
                self._deleted_early.update(row.id for row in self._before.subtree([self._before.rows[id]]))

    def cycle(self) -> list[str] | None:
        """Return the first cycle that a `delete_first` replacement forms with its dependents' policies."""
        for change in self._planned.values():
            if change.before and change.prediction == "replaced" and change.desired.cleanup == "delete_first":
                group_id = change.context.inherited.batch_group_id
                if cycle := delete_first.cascade(
                    self._before, change.before, self._deletions, group_id
                ).cycle:
                    return cycle
        return None

    def changes(self) -> list[ResourceChange]:
        changes = [self._visited(change) for change in self._planned.values()]
        for row in self._before.rows.values():
            if not row.started or ((row.stack_id, row.name) in self._planned and not row.retired):
                continue
            if row.id not in self._after.rows:
                changes.append(
                    self._unvisited(row, "deleted", "an earlier update left it" if row.retired else "")
                )
            elif any(map(has_unknown_attributes, self._after.ancestors(row))):
                changes.append(
                    self._unvisited(row, "may_replace", "what its stack holds is known only later")
                )
        changed_stacks = {change.stack_id for change in changes if change.verdict != "unchanged"}
        for change in sorted(changes, key=lambda change: -change.depth):
            if change.container and change.verdict == "unchanged" and change.physical_id in changed_stacks:
                change.verdict, change.reason = "updated", "something inside it changes"
                changed_stacks.add(change.stack_id)
        return sorted(changes, key=lambda change: change.path.split("."))

    def _stored_marks(self, row: Resource) -> Marks:
        schema = self._before.catalog.get(row.resolved_type)
        return (row.marks or declared_row_marks(row.properties, schema)).properties

    def _masked(self, value: Json, marks: Marks) -> Json:
        return self._masker.value(masked(_unknown_as_null(value), marks))

    def _masked_properties(self, properties: JsonMap, marks: Marks) -> JsonMap:
        known = masked_items(_unknown_as_null(properties), marks)
        return {key: self._masker.value(value) for key, value in known.items()}

    def _visited(self, planned: PlannedChange) -> ResourceChange:
        """Describe a resource that the dry run's forward pass reached."""
        desired, stack, before, diff = planned.desired, planned.context.stack, planned.before, planned.diff
        new, new_marks = desired.resolved.properties, desired.resolved.marks.properties
        change = ResourceChange(
            path=planned.path,
            name=desired.definition.name,
            type=desired.definition.type,
            resolved_type=desired.resolved_type,
            stack_id=stack.id,
            stack_name=stack.name,
            parent_resource=stack.parent_resource,
            depth=stack.depth,
            physical_id=before.public_physical_id if before else None,
            container=desired.is_container,
            verdict=planned.prediction,
            properties=self._masked_properties(new, new_marks),
            depends_on=list(desired.definition.requires),
        )
        if before:
            old_marks = merged(self._stored_marks(before), new_marks)
            is_in_place = diff.action == ChangeAction.UPDATE
            effects = effects_of(desired.definition.schema, before.properties, new) if is_in_place else {}
            change.differences = [
                PropertyChange(
                    property=key,
                    old=self._masked(before.properties.get(key), marks_at(old_marks, [key])),
                    new=self._masked(new.get(key), marks_at(new_marks, [key])),
                    unknown=has_unknown(new.get(key)),
                    replaces=key in diff.forcing or effects.get(key) == "replace",
                    effect=None if change.verdict == "replaced" else effects.get(key),
                )
                for key in diff.changed
            ]
            if diff.changed or diff.cause:
                change.reason = diff.reason
            if change.verdict in ("unchanged", "updated") and self._is_resumed(before):
                change.verdict = "updated"
                change.reason = "; ".join(filter(None, (change.reason, "it is suspended, and is resumed")))
            change.deleted_early = before.id in self._deleted_early
        return change

    def _is_resumed(self, row: Resource) -> bool:
        return row.action == "SUSPEND" and not row.nested_id and self._copies[row.id].action != "SUSPEND"

    def _unvisited(self, row: Resource, prediction: Prediction, reason: str) -> ResourceChange:
        """Describe a resource that is deleted, or that is inside a container whose members are unknown."""
        stack = self._before.stacks[row.stack_id]
        return ResourceChange(
            path=row.path,
            name=row.name,
            type=row.type,
            resolved_type=row.resolved_type,
            stack_id=stack.id,
            stack_name=stack.name,
            parent_resource=stack.parent_resource,
            depth=stack.depth,
            physical_id=row.public_physical_id,
            container=bool(row.nested_id),
            verdict=prediction,
            properties=self._masked_properties(row.properties, self._stored_marks(row)),
            depends_on=row.depends_on,
            reason=reason,
            deleted_early=row.id in self._deleted_early,
        )


def _unknown_as_null(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _unknown_as_null(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unknown_as_null(item) for item in value]
    return None if value is UNKNOWN else value
