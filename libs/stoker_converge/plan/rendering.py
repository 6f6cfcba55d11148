"""Renders the changes of a preview or a plan, as the API shows them, into lines of styled text."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, TypeAlias

from stoker_hot.values import Json, JsonMap

Line: TypeAlias = list[str | tuple[str, str]]
"""Pieces of text, each perhaps with a style."""

VERDICT_STYLES: Final = {
    "added": ("+", "green", "to add"),
    "updated": ("~", "yellow", "to update in place"),
    "replaced": ("!", "magenta", "to replace"),
    "may_replace": ("?", "magenta", "may be replaced"),
    "deleted": ("-", "red", "to delete"),
    "moved": (">", "cyan", "to move"),
    "adopted": ("+", "green", "to take over"),
    "policy": ("~", "cyan", "with a new policy"),
}
"""The sign, colour and label of each kind of change."""
_EFFECT_NOTES: Final[Mapping[str | None, tuple[str, str]]] = {
    "restart": ("restarts it", "yellow"),
    "rebuild": ("rebuilt: its root disk is erased", "bold red"),
    "one_way": ("cannot be undone: a rollback keeps the new value", "bold red"),
}
_WEAKENED: Final = {
    ("protect", "true"): "it is no longer protected",
    ("deletion_policy", '"Retain"'): "its object is no longer retained",
    ("external", "true"): "its object is now managed, so it can be deleted",
}
"""By policy and old value."""
_EARLY_DELETE: Final = "deleted before the update is safe: a rollback would have to create it again"


def kind_of(change: JsonMap) -> str:
    """Return the change's verdict, or a kind of its own for a change that leaves the object as it is."""
    if change["verdict"] != "unchanged":
        return "adopted" if change.get("adopts") else str(change["verdict"])
    return "moved" if change.get("moved_from") else "policy" if change.get("policies") else "unchanged"


def summary_line(counts: Mapping[str, int]) -> Line:
    """Return the line that counts the resources by the kind of their change."""
    parts = [f"{counts[kind]} {label}" for kind, (_, _, label) in VERDICT_STYLES.items() if counts.get(kind)]
    return [(", ".join(parts) or "No changes", "bold"), f"; {counts.get('unchanged', 0)} unchanged."]


def diff_lines(changes: Sequence[JsonMap], counts: Mapping[str, int] | None = None) -> Iterator[Line]:
    """Yield the lines of each change, and then a summary. Give `counts` if `changes` leaves some out."""
    shown = [change for change in changes if kind_of(change) != "unchanged"]
    for change in shown:
        yield from change_lines(change)
    if shown:
        yield []
    yield summary_line(counts or Counter(map(kind_of, changes)))


def cautions(change: JsonMap) -> list[str]:
    """Return what a reviewer must not miss in a change: restarts, lost data, and what cannot be undone."""
    notes = [_EFFECT_NOTES[effect][0] for effect in change.get("effects", ())]
    if change.get("loses_data") and "rebuild" not in change["effects"]:
        notes.append("its data may be lost" if change["verdict"] == "may_replace" else "its data is lost")
    for each in change.get("policies", ()):
        if note := _WEAKENED.get((each["policy"], _as_json(each["old"]))):
            notes.append(note)
    return notes + [_EARLY_DELETE] * change["deleted_early"]


def change_lines(change: JsonMap) -> Iterator[Line]:
    sign, colour, label = VERDICT_STYLES[kind_of(change)]
    yield [(f"{sign} {change['path']}", f"bold {colour}"), (f" ({change['type']})", "dim"), f"  {label}"]
    if change.get("moved_from"):
        yield [(f"    moved from {change['moved_from']}", "cyan")]
    if change.get("adopts"):
        yield [f"    the existing object {change['physical_id'] or '(known later)'}"]
    if change.get("keeps_object"):
        yield ["    its present object is left as it is"]
    for each in change.get("policies", ()):
        yield [f"    policy {each['policy']}: {_as_json(each['old'])} -> {_as_json(each['new'])}"]
    noted = {_EFFECT_NOTES.get(each.get("effect"), ("",))[0] for each in change["differences"]}
    for note in cautions(change):
        if note not in noted:
            yield [(f"    {note}", "bold red")]
    is_explained = any(difference["replaces"] for difference in change["differences"])
    if change["verdict"] in ("added", "replaced", "may_replace") and change["reason"] and not is_explained:
        yield [(f"    because {change['reason']}", "magenta")]
    if change["verdict"] == "added":
        for name, value in (change["properties"] or {}).items():
            yield [f"    {name}: ", (_as_json(value), "green")]
    for difference in change["differences"]:
        yield from _difference_lines(difference)


def _difference_lines(difference: JsonMap) -> Iterator[Line]:
    replacement = "may force a replacement" if difference["unknown"] else "forces a replacement"
    text, style = _EFFECT_NOTES.get(
        difference.get("effect"), (replacement * difference["replaces"], "magenta")
    )
    whole = {"path": [difference["property"]], "real": difference["old"], "template": difference["new"]}
    for field in difference.get("fields") or [whole | {"unknown": difference["unknown"]}]:
        yield from field_lines(field, (text and f"  ({text})", style))


def field_lines(field: JsonMap, note: tuple[str, str] = ("", "")) -> Iterator[Line]:
    """Yield one field's real and new value, and its stored value if it has drifted."""
    name = f"    {'.'.join(map(str, field['path']))}:"
    is_restored = field.get("drifted") and not field["unknown"] and field["stored"] == field["template"]
    stored = "" if is_restored or field.get("lines") else f" from {_as_json(field.get('stored'))}"
    drift = (f"  (drifted{stored})" if field.get("drifted") else "", "yellow")
    if field.get("lines"):
        yield [name, drift, note]
        for line in field["lines"]:
            yield ["      ", (line, {"+": "green", "-": "red", "@": "dim"}.get(line[:1], ""))]
    else:
        new = ("(known later)", "yellow") if field["unknown"] else (_as_json(field["template"]), "green")
        yield [f"{name} ", (_as_json(field["real"]), "red"), " -> ", new, drift, note]


def _as_json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
