"""`stoker audit`: lists who changed or exported what, when and from where."""

from stoker_cli.client.screen import Span, as_text
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_OK
from stoker_hot.values import JsonMap

_PAGE_SIZE = 1000
_FILTERS = ("stack", "user", "action", "outcome", "since", "until")


def list_audit_records(session: CommandSession) -> int:
    """Print the newest `--limit` records that match, newest first."""
    args = session.args
    query = {name: getattr(args, name) for name in _FILTERS} | {"global_tenant": args.all_projects}
    records: list[JsonMap] = []
    marker = None
    while len(records) < args.limit:
        limit = min(_PAGE_SIZE, args.limit - len(records))
        page = session.api.get("/audit", limit=limit, marker=marker, **query)
        records += page["records"]
        if (marker := page["next_marker"]) is None:
            break
    if session.wants_json:
        session.out.json(records)
    elif not records:
        session.err.line("No records.")
    else:
        project = ["project"] if args.all_projects else []
        headings = ["time", *project, "user", "from", "action", "outcome", "stack", "details"]
        session.out.table(headings, (_row(record, with_project=args.all_projects) for record in records))
    if marker is not None:
        session.err.line("There are older records. Raise --limit to see them.")
    return EXIT_OK


def _row(record: JsonMap, *, with_project: bool) -> list[Span]:
    details = (f"{key}={as_text(value)}" for key, value in record["details"].items() if value is not None)
    return [
        record["time"].partition(".")[0] + "Z",
        *([record["project"]] if with_project else []),
        record["user"] or f"({record['authentication']})",
        record["address"] or "-",
        (record["action"], "bold"),
        (record["outcome"], "red" if record["outcome"] == "refused" else "green"),
        record["stack_name"] or "-",
        (" ".join(details), "dim"),
    ]
