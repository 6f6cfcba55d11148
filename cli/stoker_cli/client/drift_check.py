"""Has the server read a stack's real objects, and waits for the result however long that takes."""

from stoker_cli.client.api import response_json
from stoker_cli.client.session import CommandSession
from stoker_hot.values import JsonMap

_POLL_SECONDS = 10


def run_drift_check(session: CommandSession) -> JsonMap:
    """Return the completed drift check of the session's stack."""
    url = f"{session.stack.url}/drift-checks"
    id = response_json(session.api.request("POST", url))["drift_check"]["id"]
    while True:
        check: JsonMap = session.api.get(f"{url}/{id}", wait=_POLL_SECONDS)["drift_check"]
        if check["status"] == "COMPLETE":
            return check
        session.err.line(f"Reading the real objects: {check['checked']} so far")
