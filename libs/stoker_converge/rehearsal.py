"""A dry run: the real decisions on a copy of the tree, with each action assumed to succeed."""

from dataclasses import dataclass, field
from typing import Literal, cast

from stoker_converge import actions, stories
from stoker_converge.compare import Comparison, Verdict, Want, changed_keys, compare
from stoker_converge.facts import UNKNOWN_ATTRIBUTES
from stoker_converge.generations import mode_of
from stoker_converge.messages import Outcome
from stoker_converge.operation import Operation
from stoker_converge.rows import Resource
from stoker_converge.tree import Tree
from stoker_converge.walk import Place, Walk
from stoker_hot.values import UNKNOWN, has_unknown

Result = Literal["unchanged", "updated", "may_replace", "replaced", "added", "deleted"]
_STRENGTH: tuple[Result, ...] = ("unchanged", "updated", "may_replace", "replaced", "added")


@dataclass(slots=True)
class Sighting:
    """What the dry run decided for one name."""

    place: Place
    path: str
    before: Resource | None
    want: Want
    comparison: Comparison
    result: Result


def _result(want: Want, comparison: Comparison) -> Result:
    schema, properties = want.definition.schema, want.resolved.properties
    if comparison.verdict == Verdict.SAME:
        return "unchanged"
    if comparison.verdict == Verdict.UPDATE:
        return "may_replace" if schema and set(schema.may_replace) & set(comparison.changed) else "updated"
    if not comparison.forcing:
        doubt = want.resolved.external_id, want.resolved.metadata if "metadata" in comparison.why else None
        return "may_replace" if has_unknown(list(doubt)) else "replaced"
    assert schema
    doubtful_rule = any(properties.get(key) is UNKNOWN for rule in schema.replace_rules for key in rule.when)
    sure = [
        key
        for key in comparison.forcing
        if not has_unknown(properties.get(key))
        and not (doubtful_rule and schema.properties[key].on_change == "in_place")
    ]
    return "replaced" if sure else "may_replace"


@dataclass
class Rehearsal:
    before: Tree
    after: Tree = field(init=False)
    walk: Walk = field(init=False)
    rows: dict[int, Resource] = field(init=False)
    """The copies of the rows that were there before, deleted ones too."""
    sightings: dict[tuple[str, str], Sighting] = field(default_factory=dict)

    def run(self, operation: Operation) -> "Rehearsal":
        tree = self.after = self.before.clone()
        tree.journal.now, self.rows = self.before.now, dict(tree.rows)
        walk = self.walk = Walk(tree, operation, observe=self._observe)
        walk.loop.spawn(stories.tell(walk))
        while not (walk.finished or walk.gate.closed) and (walk.loop.ready or tree.running):
            for row in list(tree.running.values()):
                self._succeed(row)
            walk.loop.run(float("inf"))
            tree.journal.take()
        walk.loop.close()
        return self

    def _succeed(self, row: Resource) -> None:
        pending = row.pending
        assert pending
        outcome = Outcome(pending["id"], row.id, 1, "cancelled" if "cancelled" in pending else "done")
        if pending["verb"] in ("create", "adopt", "update"):
            outcome.attributes = UNKNOWN_ATTRIBUTES
            schema = self.after.catalog.get(row.resolved_type)
            changed = changed_keys(row.properties, pending.get("properties", row.properties))
            if pending["verb"] == "create" or (schema and set(schema.may_replace) & set(changed)):
                outcome.physical_id = cast(str, UNKNOWN)
        actions.apply(self.after, outcome, 0)

    def _observe(self, place: Place, row: Resource, want: Want, comparison: Comparison) -> None:
        """A group's reader is seen after each batch too: the gravest result stands."""
        key = (row.stack_id, row.name)
        before = self.before.current(*key) if row.stack_id in self.before.stacks else None
        result: Result
        if before is None or not before.started:
            before, result = None, "added"
        elif row.retired:
            why = "an earlier generation is taken back"
            comparison = Comparison(
                Verdict.REPLACE, changed_keys(before.properties, want.resolved.properties), why=why
            )
            result = "replaced"
        else:
            if key in self.sightings:
                comparison = compare(before, want, mode_of(self.walk, place))
            result = _result(want, comparison)
        if earlier := self.sightings.get(key):
            result = max(result, earlier.result, key=_STRENGTH.index)
        self.sightings[key] = Sighting(place, row.path, before, want, comparison, result)
