"""The commands that start an operation, and wait for its end."""

import httpx

from stoker_cli.client.api import StackRef, decoded
from stoker_cli.client.errors import INTERRUPTED, OK, ClientError, Refused
from stoker_cli.client.handlers.stacks import print_outputs
from stoker_cli.client.progress import Ending, watch
from stoker_cli.client.request_body import definition
from stoker_cli.client.screen import status
from stoker_cli.client.session import Session
from stoker_hot.values import JsonMap

_RETRIED = ("UPDATE", "DELETE", "SUSPEND", "RESUME")


def create(session: Session) -> int:
    body = {**definition(session.args), "stack_name": session.args.stack}
    try:
        answer = session.api.request("POST", "/stacks", body)
    except Refused as error:
        if error.code != 409:
            raise
        raise _name_taken(session) from error
    session.stack = StackRef(session.args.stack, decoded(answer)["stack"]["id"])
    return _finish(session, answer, "CREATE_COMPLETE")


def _name_taken(session: Session) -> ClientError:
    name = session.args.stack
    state = session.api.show(session.stack)["stack_status"]
    given = [word for file in session.args.environment for word in ("-e", file)]
    update = session.command("update", name, "-t", session.args.template, *given)
    has_parameters = session.args.parameter or session.args.parameter_file
    if state.endswith("IN_PROGRESS"):
        first = f"Wait for it:          {session.command('wait', name)}"
    elif state.endswith("FAILED"):
        first = f"Finish it:            {session.command('retry', name)}"
    else:
        first = f"See it:               {session.command('show', name)}"
    return ClientError(
        f'the stack "{name}" already exists, and is {state}; nothing was changed',
        first,
        f"Apply this template:  {update}" + (" (and your parameters)" if has_parameters else ""),
        f"Remove it:            {session.command('delete', name)}",
    )


def update(session: Session) -> int:
    body = definition(session.args)
    answer = session.api.request("PATCH" if session.args.existing else "PUT", session.stack.url, body)
    return _finish(session, answer, "UPDATE_COMPLETE")


def delete(session: Session) -> int:
    session.confirm(f'Delete the stack "{session.stack.name}" and all its resources?')
    return _finish(session, session.api.request("DELETE", session.stack.url), "DELETE_COMPLETE")


def retry(session: Session) -> int:
    if session.api.show(session.stack)["stack_status"] == "ROLLBACK_FAILED":
        return _act(session, {"retry": None}, "ROLLBACK_COMPLETE")
    return _act(session, {"retry": None}, *(f"{action}_COMPLETE" for action in _RETRIED))


def rollback(session: Session) -> int:
    if session.args.to is None:
        return _act(session, {"cancel_update": None}, "ROLLBACK_COMPLETE")
    return _act(session, {"rollback": {"revision": session.args.to}}, "UPDATE_COMPLETE")


def cancel(session: Session) -> int:
    if session.args.rollback:
        return _act(session, {"cancel_update": None}, "ROLLBACK_COMPLETE")
    answer = session.api.request("POST", f"{session.stack.url}/actions", {"cancel_without_rollback": None})
    if session.args.no_wait:
        return _leave(session)
    # A stopped operation reads FAILED, which here is what was asked for.
    return _report(session, _watch(session, int(answer.headers["Stoker-Sequence"]), None), succeeded=True)


def simple_action(session: Session) -> int:
    """`check`, `suspend` or `resume`."""
    verb = session.args.verb
    return _act(session, {verb: None}, f"{verb.upper()}_COMPLETE")


def wait(session: Session) -> int:
    now = session.api.get(f"{session.stack.url}/progress")
    running = now["status"].endswith("IN_PROGRESS")
    ending = _watch(session, now["began_after"] if running else now["sequence"], None)
    good = ending.status.endswith("COMPLETE") and not ending.status.startswith("ROLLBACK")
    return _report(session, ending, succeeded=good)


def _act(session: Session, action: JsonMap, *wanted: str) -> int:
    return _finish(session, session.api.request("POST", f"{session.stack.url}/actions", action), *wanted)


def _finish(session: Session, answer: httpx.Response, *wanted: str) -> int:
    if session.args.no_wait:
        return _leave(session)
    ending = _watch(session, int(answer.headers["Stoker-Sequence"]), int(answer.headers["Stoker-Operation"]))
    return _report(session, ending, succeeded=ending.status in wanted and not ending.superseded)


def _leave(session: Session) -> int:
    shown = session.api.show(session.stack)
    if session.wants_json:
        session.out.json(shown)
    else:
        session.out.line((session.stack.name, "bold"), " ", status(shown["stack_status"]), f" {shown['id']}")
    session.warn_if_pausing()
    return OK


def _watch(session: Session, after: int, operation: int | None) -> Ending:
    try:
        return watch(session.api, session.stack, session.err, after, operation)
    except KeyboardInterrupt:
        fate = "pauses until Stoker next runs" if session.runs_engine else "goes on"
        raise ClientError(
            f"stopped watching; the operation {fate}",
            f"Watch it again:  {session.command('wait', session.args.stack)}",
            f"Stop it:         {session.command('cancel', session.args.stack)}",
            status=INTERRUPTED,
        ) from None


def _report(session: Session, ending: Ending, *, succeeded: bool) -> int:
    name, shown = session.stack.name, session.api.show(session.stack)
    if session.wants_json:
        session.out.json(shown)
    elif not ending.superseded:
        session.out.line((name, "bold"), " ", status(ending.status))
    if ending.superseded:
        hint = f"Wait for that one: {session.command('wait', session.args.stack)}"
        raise ClientError(f'a later request for "{name}" took over before this one had finished', hint)
    if not succeeded:
        hint = f"See the causes: {session.command('why', session.args.stack)}"
        raise ClientError(_cause(session, ending), hint)
    if not session.wants_json and ending.status in (
        "CREATE_COMPLETE",
        "UPDATE_COMPLETE",
        "ROLLBACK_COMPLETE",
    ):
        print_outputs(session.out, shown.get("outputs") or [])
    return OK


def _cause(session: Session, ending: Ending) -> str:
    if ending.status == "ROLLBACK_COMPLETE":
        cause = session.api.get(f"{session.stack.url}/why")["rolled_back_after"]
        return f"it was rolled back: {cause}" if cause else "it was rolled back"
    return ending.reason or ending.status
