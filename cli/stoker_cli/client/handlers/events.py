"""`events`: what has happened in a stack and in those nested in it."""

from stoker_cli.client.errors import OK
from stoker_cli.client.progress import event_line, pages
from stoker_cli.client.session import Session


def events(session: Session) -> int:
    """JSON is one array; with `--follow`, which has no end to wait for, it is one object a line."""
    args, gathered = session.args, []
    for page in pages(session.api, session.stack, args.after):
        chosen = [event for event in page["events"] if _within(event["path"], args.resource)]
        if not session.wants_json:
            session.out.lines(map(event_line, chosen))
        elif args.follow:
            for event in chosen:
                session.out.json(event, compact=True)
        else:
            gathered += chosen
        if not page["more"] and (not args.follow or page["status"] == "DELETE_COMPLETE"):
            break
    if session.wants_json and not args.follow:
        session.out.json(gathered)
    return OK


def _within(path: str, wanted: str | None) -> bool:
    return wanted is None or f"{path}.".startswith(f"{wanted}.")
