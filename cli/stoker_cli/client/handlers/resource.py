"""The commands about one resource, which is named by its path: `web.nodes.0.server`."""

import json
import sys

from stoker_cli.client.errors import OK, ClientError
from stoker_cli.client.handlers.stacks import print_fields, print_section
from stoker_cli.client.request_body import read_text
from stoker_cli.client.screen import status
from stoker_cli.client.session import Session
from stoker_hot.values import Json, JsonMap


def _read(session: Session) -> JsonMap:
    resource: JsonMap = session.api.get(session.resource_url)["resource"]
    return resource


def show(session: Session) -> int:
    resource = _read(session)
    if session.wants_json:
        session.out.json(resource)
        return OK
    print_fields(
        session.out,
        {
            "path": resource["path"],
            "type": resource["resource_type"],
            "status": status(resource["resource_status"]),
            "reason": resource["resource_status_reason"],
            "physical id": resource["physical_resource_id"],
            "paused at": resource["hook"],
            "depends on": ", ".join(resource["depends_on"]),
            "required by": ", ".join(resource["required_by"]),
        },
    )
    for title, key in (("Properties", "properties"), ("Attributes", "attributes"), ("Drift", "drift")):
        print_section(session.out, title, (resource.get(key) or {}).items())
    return OK


def abandon(session: Session) -> int:
    url = session.resource_url
    session.confirm(f'Forget "{session.args.path}", and leave its real object as it is?')
    session.api.request("DELETE", f"{url}/abandon")
    return _accepted(session, "is abandoned")


def mark(session: Session) -> int:
    body = {"mark_unhealthy": not session.args.healthy}
    if session.args.reason is not None:
        body["resource_status_reason"] = session.args.reason
    outcome = (
        "is marked healthy" if session.args.healthy else "is marked unhealthy: the next update replaces it"
    )
    session.api.request("PATCH", session.resource_url, body)
    return _accepted(session, outcome)


def clear_hook(session: Session) -> int:
    hook = session.args.hook or _read(session)["hook"]
    if not hook:
        hint = f"See what waits: {session.command('why', session.args.stack)}"
        raise ClientError(f'"{session.args.path}" is not paused at a hook', hint)
    session.api.request("POST", f"{session.resource_url}/signal", {"unset_hook": hook})
    return _accepted(session, f"is released from the hook {hook}")


def signal(session: Session) -> int:
    body = _signal_body(session.args.data)
    session.api.request("POST", f"{session.resource_url}/signal", body)
    return _accepted(session, "has the signal")


def _signal_body(data: str | None) -> Json:
    if data is None:
        return None
    text = sys.stdin.read() if data == "-" else read_text(data[1:]) if data.startswith("@") else data
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ClientError(f"--data is not JSON: {error}", status=2) from error


def _accepted(session: Session, outcome: str) -> int:
    if session.wants_json:
        session.out.json({"stack": session.stack.name, "path": session.args.path, "accepted": True})
    else:
        session.out.line((session.args.path, "bold"), f" {outcome}")
    if session.runs_engine and session.api.show(session.stack)["stack_status"].endswith("IN_PROGRESS"):
        session.warn_if_pausing()
    return OK
