"""The commands that read a stack: `list`, `show`, `output` and `history`."""

from collections.abc import Iterable

from stoker_cli.client.errors import FAILED, OK, ClientError
from stoker_cli.client.screen import Screen, Span, as_text, diff_span, status
from stoker_cli.client.session import Session
from stoker_hot.values import Json, JsonMap

_PAGE = 500


def list_stacks(session: Session) -> int:
    stacks: list[JsonMap] = []
    while True:
        marker = stacks[-1]["id"] if stacks else None
        page = session.api.get(
            "/stacks", limit=_PAGE, marker=marker, tags=session.args.tags, status=session.args.status
        )["stacks"]
        stacks += page
        if len(page) < _PAGE:
            break
    if session.wants_json:
        session.out.json(stacks)
    elif not stacks:
        session.err.line("No stacks.")
    else:
        session.out.table(["name", "status", "created", "updated", "id"], map(_listed, stacks))
    return OK


def _listed(stack: JsonMap) -> list[Span]:
    times = [stack["creation_time"], stack["updated_time"] or "-"]
    return [(stack["stack_name"], "bold"), status(stack["stack_status"]), *times, (stack["id"], "dim")]


def show(session: Session) -> int:
    stack = session.api.show(session.stack)
    if session.wants_json:
        session.out.json(stack)
        return OK
    fields: dict[str, Span | None] = {
        "name": stack["stack_name"],
        "id": stack["id"],
        "status": status(stack["stack_status"]),
        "reason": stack["stack_status_reason"],
        "description": " ".join((stack["description"] or "").split()),
        "revision": str(stack["revision"]),
        "created": stack["creation_time"],
        "updated": stack["updated_time"],
        "tags": ", ".join(stack["tags"] or ()),
    }
    print_fields(session.out, fields)
    given = {name: value for name, value in stack["parameters"].items() if not name.startswith("OS::")}
    print_section(session.out, "Parameters", given.items())
    print_outputs(session.out, stack.get("outputs") or [])
    return OK


def print_fields(screen: Screen, fields: dict[str, Span | None]) -> None:
    screen.table([], ([(label, "dim"), value] for label, value in fields.items() if value))


def print_section(screen: Screen, title: str, items: Iterable[tuple[str, Json]]) -> None:
    """Named values. One of several lines keeps them, indented, so that it cannot pose as the next name."""
    rows: list[list[Span]] = []
    for name, value in items:
        first, *rest = as_text(value).removesuffix("\n").split("\n")
        rows.append([(name, "cyan"), first])
        rows.extend(["", line] for line in rest)
    if rows:
        screen.lines([[], [(title, "bold")]])
        screen.table([], rows, indent="  ")


def print_outputs(screen: Screen, outputs: list[JsonMap]) -> None:
    def shown(output: JsonMap) -> Json:
        return f"(error: {output['output_error']})" if output.get("output_error") else output["output_value"]

    print_section(screen, "Outputs", ((output["output_key"], shown(output)) for output in outputs))


def output(session: Session) -> int:
    outputs = {found["output_key"]: found for found in session.api.show(session.stack).get("outputs") or []}
    key = session.args.key
    if key is None:
        return _all_outputs(session, outputs)
    if key not in outputs:
        known = f"It has: {', '.join(outputs)}" if outputs else "It has none yet."
        raise ClientError(f'the stack "{session.stack.name}" has no output "{key}"', known)
    if error := outputs[key].get("output_error"):
        raise ClientError(f'the output "{key}" is broken: {error}')
    value = outputs[key]["output_value"]
    if session.wants_json:
        session.out.json(value)
    elif session.out.is_terminal:
        session.out.paragraph(as_text(value).removesuffix("\n"))
    else:
        # A script needs the value exactly: it may be a key or a file.
        session.out.write(as_text(value).removesuffix("\n") + "\n")
    return OK


def _all_outputs(session: Session, outputs: dict[str, JsonMap]) -> int:
    if session.wants_json:
        session.out.json({key: found["output_value"] for key, found in outputs.items()})
    else:
        session.out.table([], ([(key, "cyan"), as_text(it["output_value"])] for key, it in outputs.items()))
    broken: list[list[Span]] = [
        [f"{key}: ", (found["output_error"], "red")]
        for key, found in outputs.items()
        if found.get("output_error")
    ]
    session.err.lines(broken)
    return FAILED if broken else OK


def history(session: Session) -> int:
    if session.args.diff is not None:
        return _difference(session)
    revisions = session.api.get(f"{session.stack.url}/revisions")["revisions"]
    if session.wants_json:
        session.out.json(revisions)
    else:
        session.out.table(["revision", "created", "request", "user", "note"], map(_revision_row, revisions))
    return OK


def _revision_row(revision: JsonMap) -> list[Span]:
    notes = [
        words for flag, words in (("current", "current"), ("good", "last to complete")) if revision[flag]
    ]
    return [
        str(revision["number"]),
        revision["created_at"],
        revision["kind"],
        revision["user"] or "-",
        ", ".join(notes),
    ]


def _difference(session: Session) -> int:
    answer = session.api.get(f"{session.stack.url}/revisions/{session.args.diff}/diff")
    if session.wants_json:
        session.out.json(answer)
        return OK
    for part in answer["parts"]:
        session.out.lines([[(part["name"], "bold")], *([diff_span(line)] for line in part["lines"])])
    if not answer["parts"]:
        session.out.line("No differences.")
    return OK
