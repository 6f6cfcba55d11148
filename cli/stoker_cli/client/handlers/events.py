"""`stoker events`: prints the events of a stack and of its nested stacks."""

from stoker_cli.client.event_display import event_line
from stoker_cli.client.progress import poll_progress
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_OK


def show_events(session: CommandSession) -> int:
    """Print the events. JSON output is one array or, with `--follow`, one object on each line."""
    args, collected = session.args, []
    for page in poll_progress(session.api, session.stack, args.after):
        matching = [event for event in page["events"] if _is_within(event["path"], args.resource)]
        if not session.wants_json:
            session.out.lines(map(event_line, matching))
        elif args.follow:
            for event in matching:
                session.out.json(event, compact=True)
        else:
            collected += matching
        if not page["more"] and (not args.follow or page["status"] == "DELETE_COMPLETE"):
            break
    if session.wants_json and not args.follow:
        session.out.json(collected)
    return EXIT_OK


def _is_within(path: str, ancestor: str | None) -> bool:
    """Return whether a resource's path is `ancestor` or is nested in it. None matches every path."""
    return ancestor is None or f"{path}.".startswith(f"{ancestor}.")
