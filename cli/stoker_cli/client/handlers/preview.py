"""`stack preview`: what an update or a create would do, as a diff."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator

from stoker_cli.client.api import decoded
from stoker_cli.client.errors import CHANGES, OK, ClientError, Refused
from stoker_cli.client.request_body import definition
from stoker_cli.client.screen import Span, diff_span
from stoker_cli.client.session import Session
from stoker_hot.values import Json, JsonMap

_VERDICTS = {
    "added": ("+", "green", "to add"),
    "updated": ("~", "yellow", "to update in place"),
    "replaced": ("!", "magenta", "to replace"),
    "may_replace": ("?", "magenta", "may be replaced"),
    "deleted": ("-", "red", "to delete"),
}


def preview(session: Session) -> int:
    args = session.args
    body = definition(args)
    try:
        stack = session.stack
    except Refused as error:
        if error.code != 404 or args.existing:
            raise
        answer = session.api.request("POST", "/stacks/preview", {**body, "stack_name": args.stack})
    else:
        answer = session.api.request("PATCH" if args.existing else "PUT", f"{stack.url}/preview", body)
    result = decoded(answer)
    changes = [change for change in result["changes"] if change["verdict"] != "unchanged"]
    if session.wants_json:
        session.out.json({"changes": result["changes"], "error": result.get("error")})
    else:
        session.out.lines(diff_lines(result["changes"]))
    if result.get("error"):
        raise ClientError(f"the operation would fail: {result['error']}")
    return CHANGES if changes else OK


def diff_lines(changes: list[JsonMap]) -> Iterator[list[Span]]:
    for change in changes:
        if change["verdict"] != "unchanged":
            yield from _change_lines(change)
    counts = Counter(change["verdict"] for change in changes)
    parts = [f"{counts[verdict]} {words}" for verdict, (_, _, words) in _VERDICTS.items() if counts[verdict]]
    if parts:
        yield []
    yield [(", ".join(parts) or "No changes", "bold"), f"; {counts['unchanged']} unchanged."]


def _change_lines(change: JsonMap) -> Iterator[list[Span]]:
    sign, colour, words = _VERDICTS[change["verdict"]]
    yield [(f"{sign} {change['path']}", f"bold {colour}"), (f" ({change['type']})", "dim"), f"  {words}"]
    if change["deleted_early"]:
        yield [
            ("    deleted before the update is safe: a rollback would have to create it again", "bold red")
        ]
    if change["verdict"] == "added":
        for name, value in (change["properties"] or {}).items():
            yield [f"    {name}: ", (_shown(value), "green")]
    else:
        for difference in change["differences"]:
            yield from _difference_lines(difference)


def _difference_lines(difference: JsonMap) -> Iterator[list[Span]]:
    name, old, new = difference["property"], difference["old"], difference["new"]
    forces = "may force a replacement" if difference["unknown"] else "forces a replacement"
    note: Span = (f"  ({forces})" if difference["replaces"] else "", "magenta")
    if difference["unknown"]:
        yield [f"    {name}: ", (_shown(old), "red"), " -> ", ("(known later)", "yellow"), note]
    elif isinstance(old, str) and isinstance(new, str) and "\n" in (old + new).strip("\n"):
        yield [f"    {name}:", note]
        unified = list(difflib.unified_diff(old.split("\n"), new.split("\n"), lineterm="", n=2))[2:]
        yield from (["      ", diff_span(line)] for line in unified)
    else:
        yield [f"    {name}: ", (_shown(old), "red"), " -> ", (_shown(new), "green"), note]


def _shown(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)
