"""What an operation would do, from a dry run of the same decisions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from stoker_converge import cleanup, containers, first
from stoker_converge.facts import UNKNOWN_ATTRIBUTES
from stoker_converge.first import Fate
from stoker_converge.masking import Secrets, sensitive_texts
from stoker_converge.operation import Operation
from stoker_converge.rehearsal import Rehearsal, Result, Sighting
from stoker_converge.rows import Progress, Resource, Stack
from stoker_converge.tree import Tree
from stoker_hot.schema import Catalog
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.values import MASK, UNKNOWN, Json, JsonMap, has_unknown


@dataclass(slots=True)
class Difference:
    property: str
    old: Json
    new: Json
    """With null for each part that is known only later."""
    unknown: bool
    replaces: bool


@dataclass(slots=True)
class Change:
    path: str
    name: str
    type: str
    stack_id: str
    stack_name: str
    parent_resource: str | None
    depth: int
    physical_id: str | None
    container: bool
    verdict: Result
    properties: JsonMap
    depends_on: list[str]
    differences: list[Difference] = field(default_factory=list)
    reason: str = ""
    deleted_early: bool = False
    """Its object may be deleted before the update is safe, so a rollback would have to make another."""


@dataclass(slots=True)
class Preview:
    changes: list[Change]
    error: str | None = None
    cycle: list[str] | None = None
    """The steps that wait for each other, when the clean-up policies cannot be ordered."""


def _fates(rehearsal: Rehearsal) -> dict[int, Fate]:
    result = {}
    for id, row in rehearsal.rows.items():
        if id not in rehearsal.after.rows and row.started:
            seen = rehearsal.sightings.get((row.stack_id, row.name))
            replaced = seen is not None and not rehearsal.before.rows[id].retired
            result[id] = Fate(
                replaced, row.cleanup, by_value=seen is not None and seen.result == "may_replace"
            )
    return result


def fates(tree: Tree, operation: Operation) -> dict[int, Fate]:
    """The rows that the rest of this operation would delete."""
    return _fates(Rehearsal(tree).run(operation))


class _Report:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self.rehearsal, self.before, self.after = rehearsal, rehearsal.before, rehearsal.after
        self.secrets: Secrets = rehearsal.after.secrets
        self.secrets.add(sensitive_texts(self.before.catalog, self.before.rows.values()))
        self.early: set[int] = set()
        self.cycle: list[str] | None = None
        doomed = _fates(rehearsal)
        for id in doomed:
            if rehearsal.rows[id].cleanup in cleanup.EARLY and rehearsal.rows[id].retired:
                self.early.update(row.id for row in self.before.subtree([self.before.rows[id]]))
        for seen in rehearsal.sightings.values():
            if seen.before and seen.result == "replaced" and seen.want.cleanup == "delete_first":
                cascade = first.cascade(self.before, seen.before, doomed, seen.place.context.batch)
                self.cycle = self.cycle or cascade.cycle

    def shown(self, resolved_type: str, key: str, value: Json) -> Json:
        schema = self.before.catalog.get(resolved_type)
        if schema and key in schema.properties and schema.properties[key].sensitive and value is not None:
            return MASK
        return self.secrets.mask(_without_unknown(value))

    def all_shown(self, resolved_type: str, properties: JsonMap) -> JsonMap:
        return {key: self.shown(resolved_type, key, value) for key, value in properties.items()}

    def of_sighting(self, seen: Sighting) -> Change:
        want, stack, before = seen.want, seen.place.stack, seen.before
        new, kind = want.resolved.properties, want.resolved_type
        change = Change(
            seen.path,
            want.definition.name,
            want.definition.type,
            stack.id,
            stack.name,
            stack.parent_resource,
            stack.depth,
            before.physical_id if before else None,
            want.is_container,
            seen.result,
            self.all_shown(kind, new),
            list(want.definition.requires),
        )
        if before:
            comparison = seen.comparison
            for key in comparison.changed:
                old = self.shown(before.resolved_type, key, before.properties.get(key))
                difference = Difference(
                    key,
                    old,
                    self.shown(kind, key, new.get(key)),
                    has_unknown(new.get(key)),
                    key in comparison.forcing,
                )
                change.differences.append(difference)
            if comparison.changed or comparison.why:
                change.reason = comparison.reason
            change.deleted_early = before.id in self.early
        return change

    def of_row(self, row: Resource, verdict: Result, reason: str) -> Change:
        stack = self.before.stacks[row.stack_id]
        return Change(
            row.path,
            row.name,
            row.type,
            stack.id,
            stack.name,
            stack.parent_resource,
            stack.depth,
            row.physical_id,
            bool(row.nested_id),
            verdict,
            self.all_shown(row.resolved_type, row.properties),
            row.depends_on,
            reason=reason,
            deleted_early=row.id in self.early,
        )

    def changes(self) -> list[Change]:
        sightings = self.rehearsal.sightings
        changes = [self.of_sighting(seen) for seen in sightings.values()]
        for row in self.before.rows.values():
            if not row.started or ((row.stack_id, row.name) in sightings and not row.retired):
                continue
            if row.id not in self.after.rows:
                changes.append(
                    self.of_row(row, "deleted", "an earlier update left it" if row.retired else "")
                )
            elif any(
                self.after.rows[one.id].attributes is UNKNOWN_ATTRIBUTES for one in self.after.ancestors(row)
            ):
                changes.append(self.of_row(row, "may_replace", "what its stack holds is known only later"))
        touched = {change.stack_id for change in changes if change.verdict != "unchanged"}
        for change in sorted(changes, key=lambda change: -change.depth):
            if change.container and change.verdict == "unchanged" and change.physical_id in touched:
                change.verdict, change.reason = "updated", "something inside it changes"
                touched.add(change.stack_id)
        return sorted(changes, key=lambda change: change.path.split("."))


def _without_unknown(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _without_unknown(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_unknown(item) for item in value]
    return None if value is UNKNOWN else value


def preview(
    progress: Progress,
    stacks: Iterable[Stack],
    resources: Iterable[Resource],
    libraries: Mapping[int, TemplateSet],
    catalog: Catalog,
    revision: int,
    stack_id: str,
    now: float,
) -> Preview:
    tree = Tree(progress, stacks, resources, libraries, catalog)
    tree.journal.now = now
    operation = Operation("converge", "UPDATE", stack_id, progress.taken + 1, float("inf"), revision)
    operation.traversal = progress.traversal + 1
    rehearsal = Rehearsal(tree).run(operation)
    report, walk = _Report(rehearsal), rehearsal.walk
    error = None if walk.finished else containers.failed_reason("UPDATE", containers.failures(walk))
    return Preview(report.changes(), error, report.cycle)
