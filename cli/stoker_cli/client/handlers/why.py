"""`stack why`: the causes of a failure, or what an operation waits for, each with a next step."""

from stoker_cli.client.errors import OK
from stoker_cli.client.screen import status
from stoker_cli.client.session import Session
from stoker_hot.values import JsonMap


def why(session: Session) -> int:
    answer, out = session.api.get(f"{session.stack.url}/why"), session.out
    if session.wants_json:
        out.json(answer)
        return OK
    out.line((session.stack.name, "bold"), " is ", status(answer["status"]))
    if not answer["causes"]:
        out.paragraph(answer["reason"], indent="  ")
    if answer["rolled_back_after"]:
        out.lines([[], [("Rolled back after", "bold")]])
        out.paragraph(answer["rolled_back_after"], indent="  ")
    _print_causes(session, answer)
    _print_waits(session, answer)
    if answer["unstarted"]:
        out.lines([[], [f"Not started: {answer['unstarted']}"]])
    for service in answer["missing_services"]:
        out.line((f"No {service} is running. Start one: stoker {service}", "bold red"))
    if steps := _next_steps(session, answer):
        out.lines([[], [("Next", "bold")]])
        out.table([], ([f"{purpose}:", command] for purpose, command in steps), indent="  ")
    return OK


def _print_causes(session: Session, answer: JsonMap) -> None:
    for index, cause in enumerate(answer["causes"]):
        if index < 2:
            session.out.lines([[], [("Also failed" if index else "First cause", "bold")]])
        session.out.line(
            "  ", (cause["path"], "bold"), (f" ({cause['type']}) ", "dim"), status(cause["status"])
        )
        session.out.paragraph(cause["reason"], indent="    ")
    if more := answer["cause_count"] - len(answer["causes"]):
        session.out.line(f"  and {more} more")


def _print_waits(session: Session, answer: JsonMap) -> None:
    if answer["waits"]:
        session.out.lines([[], [("Waiting for", "bold")]])
    for wait in answer["waits"]:
        attempt = f" (attempt {wait['attempt']})" if (wait["attempt"] or 1) > 1 else ""
        session.out.line("  ", (wait["path"], "bold"), f" {wait['detail']}{attempt}")
    if more := answer["wait_count"] - len(answer["waits"]):
        session.out.line(f"  and {more} more")


def _next_steps(session: Session, answer: JsonMap) -> list[tuple[str, str]]:
    name, state, steps = session.args.stack, answer["status"], []
    first = {wait["state"]: wait["path"] for wait in reversed(answer["waits"])}
    if "hook" in first:
        steps.append(("Let it go on", session.command("hook", "clear", name, first["hook"])))
    if "signal" in first:
        steps.append(("Find where to signal", session.command("resource", "show", name, first["signal"])))
    if state == "CHECK_FAILED":
        steps.append(("Repair the drift", session.command("update", name, "--existing", "--converge")))
    elif state.endswith("FAILED") or state == "ROLLBACK_COMPLETE":
        steps.append(("Try again", session.command("retry", name)))
    if state == "UPDATE_FAILED":
        steps.append(("Go back", session.command("rollback", name)))
    if state == "DELETE_FAILED" and answer["causes"]:
        path = answer["causes"][0]["path"]
        steps.append(("Leave the object behind", session.command("resource", "abandon", name, path)))
    return steps
