"""`stack why`: explains a stack's failure, or what its operation waits for, and suggests next steps."""

from stoker_cli.client.screen import status_span
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_OK
from stoker_hot.values import JsonMap


def why(session: CommandSession) -> int:
    explanation, out = session.api.get(f"{session.stack.url}/why"), session.out
    if session.wants_json:
        out.json(explanation)
        return EXIT_OK
    out.line((session.stack.name, "bold"), " is ", status_span(explanation["status"]))
    if not explanation["causes"]:
        out.paragraph(explanation["reason"], indent="  ")
    if explanation["rolled_back_after"]:
        out.lines([[], [("Rolled back after", "bold")]])
        out.paragraph(explanation["rolled_back_after"], indent="  ")
    _print_causes(session, explanation)
    _print_waits(session, explanation)
    if explanation["unstarted"]:
        out.lines([[], [f"Not started: {explanation['unstarted']}"]])
    for service in explanation["missing_services"]:
        out.line((f"No {service} is running. Start one: stoker {service}", "bold red"))
    if steps := _next_steps(session, explanation):
        out.lines([[], [("Next", "bold")]])
        out.table([], ([f"{purpose}:", command] for purpose, command in steps), indent="  ")
    return EXIT_OK


def _print_causes(session: CommandSession, explanation: JsonMap) -> None:
    for index, cause in enumerate(explanation["causes"]):
        if index < 2:
            session.out.lines([[], [("Also failed" if index else "First cause", "bold")]])
        session.out.line(
            "  ", (cause["path"], "bold"), (f" ({cause['type']}) ", "dim"), status_span(cause["status"])
        )
        session.out.paragraph(cause["reason"], indent="    ")
    if more := explanation["cause_count"] - len(explanation["causes"]):
        session.out.line(f"  and {more} more")


def _print_waits(session: CommandSession, explanation: JsonMap) -> None:
    if explanation["waits"]:
        session.out.lines([[], [("Waiting for", "bold")]])
    for wait in explanation["waits"]:
        attempt = f" (attempt {wait['attempt']})" if (wait["attempt"] or 1) > 1 else ""
        session.out.line("  ", (wait["path"], "bold"), f" {wait['detail']}{attempt}")
    if more := explanation["wait_count"] - len(explanation["waits"]):
        session.out.line(f"  and {more} more")


def _next_steps(session: CommandSession, explanation: JsonMap) -> list[tuple[str, str]]:
    """Return the commands that could help, each after its purpose."""
    name, state, steps = session.args.stack, explanation["status"], []
    first_path_by_state = {wait["state"]: wait["path"] for wait in reversed(explanation["waits"])}
    if "hook" in first_path_by_state:
        steps.append(
            ("Clear the hook", session.suggested_command("hook", "clear", name, first_path_by_state["hook"]))
        )
    if "signal" in first_path_by_state:
        steps.append(
            (
                "Find where to signal",
                session.suggested_command("resource", "show", name, first_path_by_state["signal"]),
            )
        )
    if state == "CHECK_FAILED":
        steps.append(
            ("Repair the drift", session.suggested_command("update", name, "--existing", "--converge"))
        )
    elif state.endswith("FAILED") or state == "ROLLBACK_COMPLETE":
        steps.append(("Try again", session.suggested_command("retry", name)))
    if state == "UPDATE_FAILED":
        steps.append(("Roll back", session.suggested_command("rollback", name)))
    if state == "DELETE_FAILED" and explanation["causes"]:
        path = explanation["causes"][0]["path"]
        steps.append(
            ("Leave the object behind", session.suggested_command("resource", "abandon", name, path))
        )
    return steps
