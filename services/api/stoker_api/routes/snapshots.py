"""The routes for the snapshots of a stack."""

from typing import Final

from fastapi import APIRouter, Request, Response

from stoker_api.encoding import convert
from stoker_api.http.bodies import read_json_body
from stoker_api.http.dependencies import Context, Member, ReadableStack, WritableStack
from stoker_api.http.paths import STACK
from stoker_api.http.responses import json_response, list_response, receipt_headers
from stoker_api.schemas.requests import SnapshotRequest, request_body
from stoker_api.services import snapshots

_SNAPSHOT: Final = STACK + "/snapshots/{snapshot_id}"

router = APIRouter(tags=["snapshots"])


@router.post(STACK + "/snapshots", openapi_extra=request_body(SnapshotRequest, required=False))
async def take_snapshot(request: Request, context: Context, caller: Member, stack: WritableStack) -> Response:
    """Start taking a snapshot."""
    body = convert(await read_json_body(request) or {}, SnapshotRequest)
    snapshot, receipt = await snapshots.take(context, caller, stack, body.name)
    return json_response(snapshot, headers=receipt_headers(receipt))


@router.get(STACK + "/snapshots")
async def list_snapshots(context: Context, stack: ReadableStack) -> Response:
    """List a stack's snapshots."""
    return await list_response("snapshots", snapshots.list_snapshots(context, stack))


@router.get(_SNAPSHOT)
async def show_snapshot(context: Context, stack: ReadableStack, snapshot_id: str) -> Response:
    """Show a snapshot, with the paths of its resources."""
    return json_response({"snapshot": await snapshots.show(context, stack, snapshot_id)})


@router.delete(_SNAPSHOT, status_code=204)
async def delete_snapshot(
    context: Context, caller: Member, stack: WritableStack, snapshot_id: str
) -> Response:
    """Delete a snapshot, and the objects that were made for it."""
    receipt = await snapshots.delete(context, caller, stack, snapshot_id)
    return Response(status_code=204, headers=receipt_headers(receipt))


@router.post(_SNAPSHOT + "/restore", status_code=202)
async def restore_snapshot(
    context: Context, caller: Member, stack: WritableStack, snapshot_id: str
) -> Response:
    """Start restoring the stack to a snapshot."""
    receipt = await snapshots.restore(context, caller, stack, snapshot_id)
    return Response(status_code=202, headers=receipt_headers(receipt))
