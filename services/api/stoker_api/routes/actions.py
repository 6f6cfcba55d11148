"""The route for actions on a stack."""

from fastapi import Request

from stoker_api.errors import Conflict
from stoker_api.http.bodies import read_json_body
from stoker_api.http.dependencies import Context, Member, WritableStack
from stoker_api.http.paths import STACK
from stoker_api.http.responses import JsonResponse, json_response, receipt_headers
from stoker_api.http.routing import may_raise, new_router, request_body
from stoker_api.schemas.requests import ActionRequest
from stoker_api.services import actions

router = new_router("stacks")


@router.post(STACK + "/actions", openapi_extra=request_body(ActionRequest), responses=may_raise(Conflict))
async def act_on_stack(
    request: Request, context: Context, caller: Member, stack: WritableStack
) -> JsonResponse[None]:
    """Check, suspend, resume, cancel, retry or roll back a stack. The body names exactly one action."""
    body = await read_json_body(request)
    request.state.action = actions.audit_action(body)
    receipt = await actions.run_action(context, caller, stack, body)
    return json_response(None, headers=receipt_headers(receipt))
