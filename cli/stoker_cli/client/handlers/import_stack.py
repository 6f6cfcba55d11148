"""`stoker import`."""

import os
from contextlib import closing

from stoker_cli.client import heat_export
from stoker_cli.client.api import Api, StackRef, decoded
from stoker_cli.client.errors import INTERRUPTED, OK, ClientError, Refused, Unreachable
from stoker_cli.client.progress import watch
from stoker_cli.client.screen import status
from stoker_cli.client.session import Session
from stoker_hot.values import JsonMap


def import_stack(session: Session) -> int:
    request = _from_heat(session)
    answer = session.api.request("POST", "/stacks", request)
    stack = session.stack = StackRef(request["stack_name"], decoded(answer)["stack"]["id"])
    if (ending := _follow(session, stack, answer.headers["Stoker-Sequence"])) != "ADOPT_COMPLETE":
        reason = session.api.show(stack)["stack_status_reason"]
        if ending != "ROLLBACK_COMPLETE":
            # Deleting a half-imported stack would delete objects that Heat still owns.
            answer = session.api.request("DELETE", f"{stack.url}/abandon")
            _follow(session, stack, answer.headers["Stoker-Sequence"])
        raise ClientError(f'"{stack.name}" was not imported, and nothing in the cloud was changed', reason)
    if session.wants_json:
        session.out.json(session.api.show(stack))
    else:
        session.out.line((stack.name, "bold"), " ", status(ending))
        session.err.line(
            "Heat still owns these objects too. Have it let go before either engine changes them."
        )
    return OK


def _follow(session: Session, stack: StackRef, after: str) -> str:
    try:
        return watch(session.api, stack, session.err, int(after), None).status
    except KeyboardInterrupt:
        hint = f"If it fails, abandon it and do not delete it. Watch: {session.command('wait', stack.name)}"
        raise ClientError("stopped watching the import", hint, status=INTERRUPTED) from None


def _from_heat(session: Session) -> JsonMap:
    args = session.args
    if not (token := os.environ.get("HEAT_TOKEN")):
        hint = "export HEAT_TOKEN=$(openstack token issue -f value -c id)"
        raise ClientError("HEAT_TOKEN is not set", hint)
    try:
        source = Api(args.from_heat, token)
    except ClientError as error:
        raise ClientError(
            str(error).replace("STOKER_URL", "--from-heat").replace("STOKER_", "HEAT_")
        ) from None
    try:
        with closing(source):
            stack = source.find(args.stack)
            before = heat_export.describe(source, stack)
            data = heat_export.export(source, stack, dict(args.parameter))
            after = heat_export.describe(source, stack)
    except (Refused, Unreachable) as error:
        raise ClientError(f"Heat: {error}") from None
    if any(before[key] != after[key] for key in ("stack_status", "updated_time")):
        raise ClientError(f'"{stack.name}" changed in Heat while it was read', "Import it again.")
    options = {key: before.get(key) for key in ("tags", "timeout_mins", "disable_rollback")}
    return {"stack_name": args.name or stack.name, "adopt_stack_data": data, **options}
