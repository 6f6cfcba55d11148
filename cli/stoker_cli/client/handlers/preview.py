"""`stack preview`: prints what an update or a create would change, as a diff."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator

from stoker_cli.client.api import response_json
from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_cli.client.request_body import build_request_body
from stoker_cli.client.screen import Span, diff_span
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_CHANGES, EXIT_OK
from stoker_hot.values import Json, JsonMap

# The sign, colour and label of each verdict that is a change.
_VERDICT_STYLES = {
    "added": ("+", "green", "to add"),
    "updated": ("~", "yellow", "to update in place"),
    "replaced": ("!", "magenta", "to replace"),
    "may_replace": ("?", "magenta", "may be replaced"),
    "deleted": ("-", "red", "to delete"),
}
_EFFECT_NOTES: dict[str | None, Span] = {
    "restart": ("  (restarts it)", "yellow"),
    "rebuild": ("  (rebuilt: its root disk is erased)", "bold red"),
    "one_way": ("  (cannot be undone: a rollback keeps the new value)", "bold red"),
}


def preview(session: CommandSession) -> int:
    """Preview an update, or a create if the stack does not exist."""
    args = session.args
    body = build_request_body(args)
    try:
        stack = session.stack
    except ErrorResponse as error:
        if error.code != 404 or args.existing:
            raise
        response = session.api.request("POST", "/stacks/preview", {**body, "stack_name": args.stack})
    else:
        response = session.api.request("PATCH" if args.existing else "PUT", f"{stack.url}/preview", body)
    session.print_warnings(response)
    result = response_json(response)
    changes = [change for change in result["changes"] if change["verdict"] != "unchanged"]
    if session.wants_json:
        session.out.json({"changes": result["changes"], "error": result.get("error")})
    else:
        session.out.lines(diff_lines(result["changes"]))
    if result.get("error"):
        raise ClientError(f"the operation would fail: {result['error']}")
    return EXIT_CHANGES if changes else EXIT_OK


def diff_lines(changes: list[JsonMap]) -> Iterator[list[Span]]:
    """Yield the lines of each change, and then a summary."""
    for change in changes:
        if change["verdict"] != "unchanged":
            yield from _change_lines(change)
    counts = Counter(change["verdict"] for change in changes)
    parts = [
        f"{counts[verdict]} {label}" for verdict, (_, _, label) in _VERDICT_STYLES.items() if counts[verdict]
    ]
    if parts:
        yield []
    yield [(", ".join(parts) or "No changes", "bold"), f"; {counts['unchanged']} unchanged."]


def _change_lines(change: JsonMap) -> Iterator[list[Span]]:
    sign, colour, label = _VERDICT_STYLES[change["verdict"]]
    yield [(f"{sign} {change['path']}", f"bold {colour}"), (f" ({change['type']})", "dim"), f"  {label}"]
    if change["deleted_early"]:
        yield [
            ("    deleted before the update is safe: a rollback would have to create it again", "bold red")
        ]
    if change["verdict"] == "added":
        for name, value in (change["properties"] or {}).items():
            yield [f"    {name}: ", (_as_json(value), "green")]
    else:
        is_explained = any(difference["replaces"] for difference in change["differences"])
        if change["verdict"] in ("replaced", "may_replace") and not is_explained and change["reason"]:
            yield [(f"    because {change['reason']}", "magenta")]
        for difference in change["differences"]:
            yield from _difference_lines(difference)


def _difference_lines(difference: JsonMap) -> Iterator[list[Span]]:
    """Yield one property's old and new value. Multi-line text is shown as a unified diff."""
    name, old, new = difference["property"], difference["old"], difference["new"]
    replacement_note = "may force a replacement" if difference["unknown"] else "forces a replacement"
    note: Span = (f"  ({replacement_note})" if difference["replaces"] else "", "magenta")
    note = _EFFECT_NOTES.get(difference.get("effect"), note)
    if difference["unknown"]:
        yield [f"    {name}: ", (_as_json(old), "red"), " -> ", ("(known later)", "yellow"), note]
    elif isinstance(old, str) and isinstance(new, str) and "\n" in (old + new).strip("\n"):
        yield [f"    {name}:", note]
        unified = list(difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=2))[2:]
        yield from (["      ", diff_span(line)] for line in unified)
    else:
        yield [f"    {name}: ", (_as_json(old), "red"), " -> ", (_as_json(new), "green"), note]


def _as_json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
