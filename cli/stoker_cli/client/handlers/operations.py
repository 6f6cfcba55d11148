"""The commands that start an operation on a stack, and wait for it to end."""

import httpx

from stoker_cli.client.api import StackRef, response_json
from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_cli.client.progress import OperationResult, watch_operation
from stoker_cli.client.request_body import build_request_body
from stoker_cli.client.screen import status_span
from stoker_cli.client.sections import print_outputs
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_INTERRUPTED, EXIT_OK
from stoker_hot.values import JsonMap

_STATUSES_WITH_OUTPUTS = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "ROLLBACK_COMPLETE")


def create(session: CommandSession) -> int:
    body = {**build_request_body(session.args), "stack_name": session.args.stack}
    try:
        response = session.api.request("POST", "/stacks", body)
    except ErrorResponse as error:
        if error.code != 409:
            raise
        raise _name_taken_error(session) from error
    session.print_warnings(response)
    session.stack = StackRef(session.args.stack, response_json(response)["stack"]["id"])
    return _wait_and_report(session, response, "CREATE_COMPLETE")


def _name_taken_error(session: CommandSession) -> ClientError:
    """Return the error for a create whose name is taken, with commands that suit the existing stack."""
    name = session.args.stack
    state = session.api.get_stack(session.stack)["stack_status"]
    environment_flags = [word for file in session.args.environment for word in ("-e", file)]
    update = session.suggested_command("update", name, "-t", session.args.template, *environment_flags)
    has_parameters = session.args.parameter or session.args.parameter_file
    if state.endswith("IN_PROGRESS"):
        first_hint = f"Wait for it:          {session.suggested_command('wait', name)}"
    elif state.endswith("FAILED"):
        first_hint = f"Finish it:            {session.suggested_command('retry', name)}"
    else:
        first_hint = f"See it:               {session.suggested_command('show', name)}"
    return ClientError(
        f'the stack "{name}" already exists, and is {state}; nothing was changed',
        first_hint,
        f"Apply this template:  {update}" + (" (and your parameters)" if has_parameters else ""),
        f"Remove it:            {session.suggested_command('delete', name)}",
    )


def update(session: CommandSession) -> int:
    body = build_request_body(session.args)
    response = session.api.request("PATCH" if session.args.existing else "PUT", session.stack.url, body)
    session.print_warnings(response)
    return _wait_and_report(session, response, "UPDATE_COMPLETE")


def delete(session: CommandSession) -> int:
    session.confirm(f'Delete the stack "{session.stack.name}" and all its resources?')
    return _wait_and_report(session, session.api.request("DELETE", session.stack.url), "DELETE_COMPLETE")


def retry(session: CommandSession) -> int:
    """Retry the failed operation. The server chooses the action: an update, a rollback, a delete..."""
    return _run_action(session, {"retry": None})


def rollback(session: CommandSession) -> int:
    """Undo the running or failed update or, with `--to`, update to an earlier revision."""
    if session.args.to is None:
        return _run_action(session, {"cancel_update": None}, "ROLLBACK_COMPLETE")
    return _run_action(session, {"rollback": {"revision": session.args.to}}, "UPDATE_COMPLETE")


def cancel(session: CommandSession) -> int:
    if session.args.rollback:
        return _run_action(session, {"cancel_update": None}, "ROLLBACK_COMPLETE")
    response = session.api.request("POST", f"{session.stack.url}/actions", {"cancel_without_rollback": None})
    if session.args.no_wait:
        return _report_without_waiting(session)
    # A cancelled operation ends as FAILED, which for this command is success.
    return _report(session, _watch(session, int(response.headers["Stoker-Sequence"]), None), succeeded=True)


def simple_action(session: CommandSession) -> int:
    """Run `check`, `suspend` or `resume`, whichever verb was given."""
    verb = session.args.verb
    return _run_action(session, {verb: None}, f"{verb.upper()}_COMPLETE")


def wait(session: CommandSession) -> int:
    """Wait for the running operation, if there is one. A rollback counts as a failure."""
    progress = session.api.get(f"{session.stack.url}/progress")
    running = progress["status"].endswith("IN_PROGRESS")
    result = _watch(session, progress["began_after"] if running else progress["sequence"], None)
    succeeded = result.status.endswith("COMPLETE") and not result.status.startswith("ROLLBACK")
    return _report(session, result, succeeded=succeeded)


def _run_action(session: CommandSession, action: JsonMap, *success_statuses: str) -> int:
    """Send a request to the stack's `actions` route, and report its operation's result."""
    return _wait_and_report(
        session, session.api.request("POST", f"{session.stack.url}/actions", action), *success_statuses
    )


def _wait_and_report(session: CommandSession, response: httpx.Response, *success_statuses: str) -> int:
    """Wait for the operation that `response` accepted, unless `--no-wait` is given, and report its result.

    Without `success_statuses`, success is the completion of the action with which the operation started.
    """
    if session.args.no_wait:
        return _report_without_waiting(session)
    result = _watch(
        session, int(response.headers["Stoker-Sequence"]), int(response.headers["Stoker-Operation"])
    )
    success_statuses = success_statuses or (f"{result.started_as}_COMPLETE",)
    return _report(session, result, succeeded=result.status in success_statuses and not result.superseded)


def _report_without_waiting(session: CommandSession) -> int:
    """Print the stack's current status."""
    details = session.api.get_stack(session.stack)
    if session.wants_json:
        session.out.json(details)
    else:
        session.out.line(
            (session.stack.name, "bold"), " ", status_span(details["stack_status"]), f" {details['id']}"
        )
    session.warn_if_engine_stops()
    return EXIT_OK


def _watch(session: CommandSession, after: int, operation: int | None) -> OperationResult:
    """Show an operation's progress to its end. Ctrl-C stops the command, but not the operation."""
    try:
        return watch_operation(session.api, session.stack, session.err, after=after, operation=operation)
    except KeyboardInterrupt:
        consequence = "pauses until Stoker next runs" if session.uses_embedded_engine else "continues"
        raise ClientError(
            f"stopped watching; the operation {consequence}",
            f"Watch it again:  {session.suggested_command('wait', session.args.stack)}",
            f"Stop it:         {session.suggested_command('cancel', session.args.stack)}",
            status=EXIT_INTERRUPTED,
        ) from None


def _report(session: CommandSession, result: OperationResult, *, succeeded: bool) -> int:
    """Print an operation's result, and raise `ClientError` if it did not succeed."""
    name, details = session.stack.name, session.api.get_stack(session.stack)
    if session.wants_json:
        session.out.json(details)
    elif not result.superseded:
        session.out.line((name, "bold"), " ", status_span(result.status))
    if result.superseded:
        hint = f"Wait for that one: {session.suggested_command('wait', session.args.stack)}"
        raise ClientError(f'a later request for "{name}" superseded this one before it finished', hint)
    if not succeeded:
        hint = f"See the causes: {session.suggested_command('why', session.args.stack)}"
        raise ClientError(_failure_reason(session, result), hint)
    if not session.wants_json and result.status in _STATUSES_WITH_OUTPUTS:
        print_outputs(session.out, details.get("outputs") or [])
    return EXIT_OK


def _failure_reason(session: CommandSession, result: OperationResult) -> str:
    if result.status == "ROLLBACK_COMPLETE":
        cause = session.api.get(f"{session.stack.url}/why")["rolled_back_after"]
        return f"it was rolled back: {cause}" if cause else "it was rolled back"
    return result.reason or result.status
