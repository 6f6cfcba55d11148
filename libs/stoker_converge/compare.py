"""Compares a stored generation with what is wanted of it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from stoker_converge.groups import CONTAINER_SCHEMAS
from stoker_converge.rows import TEMPLATE_TYPE, Cleanup, Resource
from stoker_hot.schema import OnChange, TypeSchema
from stoker_hot.stack.definitions import ResolvedResource, ResourceDefinition
from stoker_hot.values import UNKNOWN, JsonMap, has_unknown, same

MOST_NAMED = 12


class Want(NamedTuple):
    definition: ResourceDefinition
    resolved: ResolvedResource
    requires: list[int]
    cleanup: Cleanup
    reads: Iterable[str]

    @property
    def resolved_type(self) -> str:
        return resolved_type(self.definition)

    @property
    def is_container(self) -> bool:
        return self.definition.schema is None or self.definition.schema.name in CONTAINER_SCHEMAS


def resolved_type(definition: ResourceDefinition) -> str:
    return definition.schema.name if definition.schema else TEMPLATE_TYPE


class Verdict(IntEnum):
    SAME = 0
    UPDATE = 1
    REPLACE = 2
    CREATE = 3


class Comparison(NamedTuple):
    verdict: Verdict
    changed: tuple[str, ...] = ()
    forcing: tuple[str, ...] = ()
    """The changed properties that need a replacement."""
    why: str = ""
    """A cause that is not a property."""
    refused: tuple[str, ...] = ()

    @property
    def reason(self) -> str:
        names = self.forcing or self.changed
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        return self.why or f"{', '.join(names[:MOST_NAMED])}{more} changed"


SAME = Comparison(Verdict.SAME)
NEW = Comparison(Verdict.CREATE, why="it is new")


def changed_keys(old: JsonMap, new: JsonMap) -> tuple[str, ...]:
    changed = [key for key, value in new.items() if not same(old.get(key), value)]
    return (*changed, *(key for key, value in old.items() if key not in new and value is not None))


def _on_change(schema: TypeSchema, key: str) -> OnChange:
    return schema.properties[key].on_change if key in schema.properties else "in_place"


def _forcing(schema: TypeSchema, changed: tuple[str, ...], new: JsonMap) -> tuple[str, ...]:
    forcing = {key for key in changed if _on_change(schema, key) != "in_place"}
    for rule in schema.replace_rules:
        if all(new.get(key) is UNKNOWN or same(new.get(key), value) for key, value in rule.when.items()):
            forcing.update(rule.changed or changed)
    return tuple(key for key in changed if key in forcing)


def _refused(schema: TypeSchema, changed: tuple[str, ...], new: JsonMap) -> tuple[str, ...]:
    return tuple(
        key for key in changed if _on_change(schema, key) == "refuse" and not has_unknown(new.get(key))
    )


def unusable(row: Resource) -> str | None:
    """Why no update can keep this generation. A nested stack that failed is mended from within."""
    if row.action == "DELETE":
        return "its delete had started"
    if row.data.get("unhealthy") if row.nested_id else row.broken:
        return f"it was {row.action}_{row.status}"
    return None


class Mode(NamedTuple):
    traversal: int
    repair: bool = False
    """Compare with the last reading of the object, not with the stored properties."""
    renew: bool = False
    """A user's update, which replaces the types that ask for that."""


def presumed(row: Resource, wanted: JsonMap, repair: bool) -> JsonMap:
    """The object's properties. Where a failed update leaves two possible, the one that needs work."""
    stored = row.properties | row.drift if repair and row.drift else row.properties
    if row.attempted is None:
        return stored
    keys = (key for key in stored | row.attempted if same(stored.get(key), wanted.get(key)))
    either = stored | {key: row.attempted.get(key) for key in keys}
    return {key: value for key, value in either.items() if value is not None}


def compare(row: Resource, want: Want, mode: Mode) -> Comparison:
    resolved, schema = want.resolved, want.definition.schema
    if row.resolved_type != want.resolved_type:
        return Comparison(Verdict.REPLACE, why="its type changed")
    if resolved.external_id is not None:
        if same(row.physical_id, resolved.external_id) and not row.broken:
            return SAME
        return Comparison(Verdict.REPLACE, why="its external_id changed")
    changed = changed_keys(presumed(row, resolved.properties, mode.repair), resolved.properties)
    if why := unusable(row):
        return Comparison(Verdict.REPLACE, changed, why=why)
    if mode.renew and schema and schema.replace_always and row.acted != mode.traversal:
        return Comparison(Verdict.REPLACE, changed, why="every update replaces this type")
    if (
        changed
        and schema
        and not row.external
        and (forcing := _forcing(schema, changed, resolved.properties))
    ):
        return Comparison(
            Verdict.REPLACE, changed, forcing, refused=_refused(schema, changed, resolved.properties)
        )
    asked = row.declined
    if (
        asked
        and asked["traversal"] == mode.traversal
        and not changed_keys(asked["properties"], resolved.properties)
    ):
        return Comparison(Verdict.REPLACE, changed, why=asked["why"] or "its type cannot update it in place")
    if not same(row.metadata or None, resolved.metadata or None):
        if schema and schema.replace_on_metadata:
            return Comparison(Verdict.REPLACE, changed, why="metadata changed")
        return Comparison(Verdict.UPDATE, changed, why="" if changed else "metadata changed")
    if not changed and row.attempted is not None:
        return Comparison(Verdict.UPDATE, why="its last update failed")
    return Comparison(Verdict.UPDATE, changed) if changed else SAME


def choose(generations: Iterable[Resource], want: Want, mode: Mode) -> tuple[Resource | None, Comparison]:
    """The generation that needs the least work: the current one, or an older one that is taken back."""
    best: tuple[Resource | None, Comparison] = (None, NEW)
    for row in generations:
        if not row.started or (row.retired and (row.pending or row.retired == mode.traversal)):
            continue
        comparison = compare(row, want, mode)
        if row.retired and comparison.verdict == Verdict.REPLACE:
            continue
        if best[0] is None or (comparison.verdict, bool(row.retired)) <= (
            best[1].verdict,
            bool(best[0].retired),
        ):
            best = (row, comparison)
    return best
