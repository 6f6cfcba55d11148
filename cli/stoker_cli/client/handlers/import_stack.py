"""`stoker import`: takes over a stack from Heat, without changing any object."""

import os
from contextlib import closing

from stoker_cli.client import heat_export
from stoker_cli.client.api import ApiClient, StackRef, response_json
from stoker_cli.client.errors import ClientError, ErrorResponse, ServerUnreachable
from stoker_cli.client.progress import watch_operation
from stoker_cli.client.screen import status_span
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_INTERRUPTED, EXIT_OK
from stoker_hot.values import JsonMap


def import_stack(session: CommandSession) -> int:
    """Adopt Heat's stack. If that fails, abandon the partial copy, so that no object is deleted."""
    request = _build_adopt_request(session)
    response = session.api.request("POST", "/stacks", request)
    stack = session.stack = StackRef(request["stack_name"], response_json(response)["stack"]["id"])
    if (status := _wait_for_status(session, stack, response.headers["Stoker-Sequence"])) != "ADOPT_COMPLETE":
        reason = session.api.get_stack(stack)["stack_status_reason"]
        if status != "ROLLBACK_COMPLETE":
            # Deleting a half-imported stack would delete objects that Heat still owns.
            response = session.api.request("DELETE", f"{stack.url}/abandon")
            _wait_for_status(session, stack, response.headers["Stoker-Sequence"])
        raise ClientError(f'"{stack.name}" was not imported, and nothing in the cloud was changed', reason)
    if session.wants_json:
        session.out.json(session.api.get_stack(stack))
    else:
        session.out.line((stack.name, "bold"), " ", status_span(status))
        session.err.line(
            "Heat still owns these objects too. Release them in Heat before either engine changes them."
        )
    return EXIT_OK


def _wait_for_status(session: CommandSession, stack: StackRef, after: str) -> str:
    """Show the running operation's progress, and return its final status."""
    try:
        return watch_operation(session.api, stack, session.err, after=int(after)).status
    except KeyboardInterrupt:
        wait = session.suggested_command("wait", stack.name)
        hint = f"If it fails, abandon it and do not delete it. Watch: {wait}"
        raise ClientError("stopped watching the import", hint, status=EXIT_INTERRUPTED) from None


def _build_adopt_request(session: CommandSession) -> JsonMap:
    """Read the stack from Heat, and return the body of the request that adopts it."""
    args = session.args
    if not (token := os.environ.get("HEAT_TOKEN")):
        hint = "export HEAT_TOKEN=$(openstack token issue -f value -c id)"
        raise ClientError("HEAT_TOKEN is not set", hint)
    try:
        source = ApiClient(args.from_heat, token)
    except ClientError as error:
        # The client's messages name Stoker's variables, so they are reworded for Heat's.
        raise ClientError(
            str(error).replace("STOKER_URL", "--from-heat").replace("STOKER_", "HEAT_")
        ) from None
    try:
        with closing(source):
            stack = source.find_stack(args.stack)
            before = heat_export.get_importable_stack(source, stack)
            data = heat_export.export_stack(source, stack, dict(args.parameter))
            after = heat_export.get_importable_stack(source, stack)
    except (ErrorResponse, ServerUnreachable) as error:
        raise ClientError(f"Heat: {error}") from None
    if any(before[key] != after[key] for key in ("stack_status", "updated_time")):
        raise ClientError(f'"{stack.name}" changed in Heat while it was read', "Import it again.")
    options = {key: before.get(key) for key in ("tags", "timeout_mins", "disable_rollback")}
    return {"stack_name": args.name or stack.name, "adopt_stack_data": data, **options}
