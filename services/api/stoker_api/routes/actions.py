"""The route for actions on a stack."""

from fastapi import APIRouter, Request, Response

from stoker_api.http.bodies import read_json_body
from stoker_api.http.dependencies import Context, Member, WritableStack
from stoker_api.http.paths import STACK
from stoker_api.http.responses import json_response, receipt_headers
from stoker_api.schemas.requests import ActionRequest, request_body
from stoker_api.services import actions

router = APIRouter(tags=["stacks"])


@router.post(STACK + "/actions", openapi_extra=request_body(ActionRequest))
async def act_on_stack(request: Request, context: Context, caller: Member, stack: WritableStack) -> Response:
    """Check, suspend, resume, cancel, retry or roll back a stack. The body names exactly one action."""
    receipt = await actions.run_action(context, caller, stack, await read_json_body(request))
    return json_response(None, headers=receipt_headers(receipt))
