"""The routes for drift checks, drift policies and freezes."""

from typing import Annotated

from fastapi import Query, Request

from stoker_api.encoding import convert
from stoker_api.errors import Conflict, NotFound
from stoker_api.http.bodies import read_json_body
from stoker_api.http.dependencies import (
    Context,
    Member,
    ReadableStack,
    Reader,
    SyncedWritableStack,
    WritableStack,
)
from stoker_api.http.paths import PROJECT, STACK
from stoker_api.http.responses import JsonResponse, encoded_response, json_response
from stoker_api.http.routing import may_raise, new_router, request_body
from stoker_api.schemas.requests import DriftPolicyRequest, FreezeRequest
from stoker_api.schemas.responses.drift import DriftCheckResponse, DriftPolicyResponse, FreezeListResponse
from stoker_api.services import drift_checks, drift_policies
from stoker_api.services.lookup import reload_stack

router = new_router("drift")


@router.post(STACK + "/drift-checks", status_code=202, responses=may_raise(Conflict))
async def start_drift_check(
    context: Context, caller: Member, stack: SyncedWritableStack
) -> JsonResponse[DriftCheckResponse]:
    """Start reading the real objects of the stack's tree. No resource and no status changes."""
    check_id = await drift_checks.start(context, caller, stack)
    return json_response({"drift_check": drift_checks.in_progress(check_id)}, 202)


@router.get(STACK + "/drift-checks/{check_id}")
async def show_drift_check(
    context: Context,
    stack: ReadableStack,
    check_id: str,
    wait: Annotated[float, Query(ge=0, le=drift_checks.WAIT_SECONDS)] = 0,
) -> JsonResponse[DriftCheckResponse]:
    """Show what a drift check has found, after waiting up to `wait` seconds for it to complete."""
    return encoded_response(await drift_checks.show(context, stack, check_id, wait))


@router.get(STACK + "/drift-policy")
async def show_drift_policy(context: Context, stack: ReadableStack) -> JsonResponse[DriftPolicyResponse]:
    """Show the drift policy of the stack's tree."""
    return json_response({"drift_policy": await drift_policies.show(context, stack)})


@router.put(STACK + "/drift-policy", openapi_extra=request_body(DriftPolicyRequest))
async def set_drift_policy(
    request: Request, context: Context, caller: Member, stack: WritableStack
) -> JsonResponse[DriftPolicyResponse]:
    """Have a root stack's objects read periodically, and their drift reported or repaired."""
    body = convert(await read_json_body(request), DriftPolicyRequest)
    await drift_policies.change(context, caller, stack, body)
    return json_response(
        {"drift_policy": await drift_policies.show(context, await reload_stack(context, stack))}
    )


@router.get(PROJECT + "/freezes")
async def list_freezes(context: Context, caller: Reader) -> JsonResponse[FreezeListResponse]:
    """List the freezes that cover stacks of the project."""
    return json_response({"freezes": await drift_policies.list_freezes(context, caller)})


@router.post(PROJECT + "/freeze", openapi_extra=request_body(FreezeRequest), responses=may_raise(NotFound))
async def freeze_repair(
    request: Request, context: Context, caller: Member
) -> JsonResponse[FreezeListResponse]:
    """Stop automatic repair for a stack, the project or, as an admin, the cluster."""
    await drift_policies.freeze(context, caller, convert(await read_json_body(request), FreezeRequest))
    return json_response({"freezes": await drift_policies.list_freezes(context, caller)})


@router.post(PROJECT + "/unfreeze", openapi_extra=request_body(FreezeRequest), responses=may_raise(NotFound))
async def unfreeze_repair(
    request: Request, context: Context, caller: Member
) -> JsonResponse[FreezeListResponse]:
    """Remove one freeze. The response lists those that remain."""
    await drift_policies.unfreeze(context, caller, convert(await read_json_body(request), FreezeRequest))
    return json_response({"freezes": await drift_policies.list_freezes(context, caller)})
