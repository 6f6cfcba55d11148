"""The commands that read a stack: `list`, `show`, `output` and `history`."""

from stoker_cli.client.errors import ClientError
from stoker_cli.client.screen import Span, as_text, diff_span, status_span
from stoker_cli.client.sections import print_fields, print_outputs, print_section
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_FAILED, EXIT_OK
from stoker_hot.values import JsonMap

_PAGE_SIZE = 500
_MAX_WARNING_CHARS = 200


def list_stacks(session: CommandSession) -> int:
    stacks: list[JsonMap] = []
    while True:
        marker = stacks[-1]["id"] if stacks else None
        page = session.api.get(
            "/stacks", limit=_PAGE_SIZE, marker=marker, tags=session.args.tags, status=session.args.status
        )["stacks"]
        stacks += page
        if len(page) < _PAGE_SIZE:
            break
    if session.wants_json:
        session.out.json(stacks)
    elif not stacks:
        session.err.line("No stacks.")
    else:
        headings = ["name", "status", "created", "updated", "id"]
        headings += ["warning"] * any("warning" in stack for stack in stacks)
        session.out.table(headings, (_stack_row(stack)[: len(headings)] for stack in stacks))
    return EXIT_OK


def _stack_row(stack: JsonMap) -> list[Span]:
    times = [stack["creation_time"], stack["updated_time"] or "-"]
    status = status_span(stack["stack_status"])
    if stack.get("needs_credentials"):
        status = (f"{stack['stack_status']} (cannot scale or repair)", "yellow")
    elif stack.get("drifted"):
        status = (f"{stack['stack_status']} ({stack['drifted']} drifted)", "yellow")
    warning = (stack.get("warning", "")[:_MAX_WARNING_CHARS], "bold red")
    return [(stack["stack_name"], "bold"), status, *times, (stack["id"], "dim"), warning]


def show_stack(session: CommandSession) -> int:
    stack = session.api.get_stack(session.stack)
    if session.wants_json:
        session.out.json(stack)
        return EXIT_OK
    fields: dict[str, Span | None] = {
        "name": stack["stack_name"],
        "id": stack["id"],
        "status": status_span(stack["stack_status"]),
        "reason": stack["stack_status_reason"],
        "warning": stack.get("warning"),
        "description": " ".join((stack["description"] or "").split()),
        "revision": str(stack["revision"]),
        "created": stack["creation_time"],
        "updated": stack["updated_time"],
        "tags": ", ".join(stack["tags"] or ()),
        "safeguards": ", ".join(
            key.replace("_", " ") for key in ("protected", "requires_approval") if stack.get(key)
        ),
        "drift": None if stack.get("drift_mode", "off") == "off" else stack["drift_mode"],
    }
    print_fields(session.out, fields)
    parameters = {name: value for name, value in stack["parameters"].items() if not name.startswith("OS::")}
    print_section(session.out, "Parameters", parameters.items())
    print_outputs(session.out, stack.get("outputs") or [])
    return EXIT_OK


def show_outputs(session: CommandSession) -> int:
    """Print one output's bare value, or all outputs if no key is given."""
    outputs = {
        output["output_key"]: output for output in session.api.get_stack(session.stack).get("outputs") or []
    }
    key = session.args.key
    if key is None:
        return _show_all_outputs(session, outputs)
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
        # A pipe gets the value unescaped, because it may be a private key or a file's content.
        session.out.write(as_text(value).removesuffix("\n") + "\n")
    return EXIT_OK


def _show_all_outputs(session: CommandSession, outputs: dict[str, JsonMap]) -> int:
    """Print all outputs, and fail if one of them could not be evaluated."""
    if session.wants_json:
        session.out.json({key: output["output_value"] for key, output in outputs.items()})
    else:
        session.out.table(
            [], ([(key, "cyan"), as_text(output["output_value"])] for key, output in outputs.items())
        )
    broken: list[list[Span]] = [
        [f"{key}: ", (output["output_error"], "red")]
        for key, output in outputs.items()
        if output.get("output_error")
    ]
    session.err.lines(broken)
    return EXIT_FAILED if broken else EXIT_OK


def show_history(session: CommandSession) -> int:
    """List the stack's revisions or, with `--diff`, show what one of them changed."""
    if session.args.diff is not None:
        return _show_revision_diff(session)
    revisions = session.api.get(f"{session.stack.url}/revisions")["revisions"]
    if session.wants_json:
        session.out.json(revisions)
    else:
        session.out.table(["revision", "created", "request", "user", "note"], map(_revision_row, revisions))
    return EXIT_OK


def _revision_row(revision: JsonMap) -> list[Span]:
    notes = [note for flag, note in (("current", "current"), ("good", "last to complete")) if revision[flag]]
    return [
        str(revision["number"]),
        revision["created_at"],
        revision["kind"],
        revision["user"] or "-",
        ", ".join(notes),
    ]


def _show_revision_diff(session: CommandSession) -> int:
    diff = session.api.get(f"{session.stack.url}/revisions/{session.args.diff}/diff")
    if session.wants_json:
        session.out.json(diff)
        return EXIT_OK
    for part in diff["parts"]:
        session.out.lines([[(part["name"], "bold")], *([diff_span(line)] for line in part["lines"])])
    if not diff["parts"]:
        session.out.line("No differences.")
    return EXIT_OK
