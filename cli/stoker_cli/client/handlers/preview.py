"""`stack preview`: prints what an update or a create would change, as a diff."""

from stoker_cli.client.api import response_json
from stoker_cli.client.drift_check import run_drift_check
from stoker_cli.client.errors import ClientError
from stoker_cli.client.request_body import build_request_body
from stoker_cli.client.session import CommandSession
from stoker_cli.errors import EXIT_CHANGES, EXIT_OK
from stoker_converge.plan.rendering import diff_lines, kind_of


def preview(session: CommandSession) -> int:
    """Preview an update, or a create if the stack does not exist."""
    args = session.args
    body = build_request_body(args)
    if (stack := session.stack_to_update()) is None:
        response = session.api.request("POST", "/stacks/preview", {**body, "stack_name": args.stack})
    else:
        query = {"drift_check": run_drift_check(session)["id"] if args.converge else None}
        response = session.api.request(
            "PATCH" if args.existing else "PUT", f"{stack.url}/preview", body, query
        )
    session.print_warnings(response)
    result = response_json(response)
    changes = [change for change in result["changes"] if kind_of(change) != "unchanged"]
    if session.wants_json:
        session.out.json({"changes": result["changes"], "error": result.get("error")})
    else:
        session.out.lines(diff_lines(result["changes"]))
    if result.get("error"):
        raise ClientError(f"the operation would fail: {result['error']}")
    return EXIT_CHANGES if changes else EXIT_OK
