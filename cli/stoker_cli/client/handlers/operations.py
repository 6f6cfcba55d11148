"""The commands that start an operation on a stack, and wait for it to end."""

from stoker_cli.client.api import StackRef, response_json
from stoker_cli.client.errors import ClientError, ErrorResponse
from stoker_cli.client.request_body import build_request_body
from stoker_cli.client.results import report_result, report_without_waiting, wait_and_report, watch
from stoker_cli.client.session import CommandSession
from stoker_hot.values import JsonMap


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
    return wait_and_report(session, response, "CREATE_COMPLETE")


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
    return wait_and_report(session, response, "UPDATE_COMPLETE")


def delete(session: CommandSession) -> int:
    session.confirm(f'Delete the stack "{session.stack.name}" and all its resources?')
    return wait_and_report(session, session.api.request("DELETE", session.stack.url), "DELETE_COMPLETE")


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
        return report_without_waiting(session)
    # A cancelled operation ends as FAILED, which for this command is success.
    return report_result(
        session, watch(session, int(response.headers["Stoker-Sequence"]), None), succeeded=True
    )


def simple_action(session: CommandSession) -> int:
    """Run `check`, `suspend` or `resume`, whichever verb was given."""
    verb = session.args.verb
    return _run_action(session, {verb: None}, f"{verb.upper()}_COMPLETE")


def wait(session: CommandSession) -> int:
    """Wait for the running operation, if there is one. A rollback counts as a failure."""
    progress = session.api.get(f"{session.stack.url}/progress")
    running = progress["status"].endswith("IN_PROGRESS")
    result = watch(session, progress["began_after"] if running else progress["sequence"], None)
    succeeded = result.status.endswith("COMPLETE") and not result.status.startswith("ROLLBACK")
    return report_result(session, result, succeeded=succeeded)


def _run_action(session: CommandSession, action: JsonMap, *success_statuses: str) -> int:
    """Send a request to the stack's `actions` route, and report its operation's result."""
    return wait_and_report(
        session, session.api.request("POST", f"{session.stack.url}/actions", action), *success_statuses
    )
