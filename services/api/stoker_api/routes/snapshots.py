"""Snapshots of a stack, and returning to one."""

import uuid

from fastapi import APIRouter, Request, Response

from stoker_api.accepting import operating
from stoker_api.deps import STACK, Ctx, OwnStack, ThisStack, small_body
from stoker_api.encoding import iso_time, shaped
from stoker_api.errors import NotFound, NotSupported, quoted
from stoker_api.replies import reply, streamed
from stoker_api.shapes import SnapshotRequest, takes
from stoker_hot.values import JsonMap
from stoker_store.api import snapshots
from stoker_store.api.snapshots import Snapshot
from stoker_store.api.stacks import StackView
from stoker_store.database import Connection
from stoker_store.vault import Vault

_ONE = STACK + "/snapshots/{snapshot_id}"

router = APIRouter(tags=["snapshots"])


def _shown(vault: Vault, stack: StackView, row: Snapshot) -> JsonMap:
    """What a snapshot keeps of each resource includes its properties, so only the paths are shown."""
    data = None
    if row.body is not None:
        held = {path: {"name": path} for path in vault.open(row.body)}
        data = {
            "id": stack.id,
            "name": stack.name,
            "status": row.status,
            "revision": row.revision,
            "resources": held,
        }
    return {
        "id": row.id,
        "name": row.name,
        "action": "CREATE",
        "status": row.status,
        "status_reason": row.reason,
        "creation_time": iso_time(row.created_at),
        "data": data,
    }


async def _find(connection: Connection, stack: StackView, id: str) -> Snapshot:
    if (found := await snapshots.find_snapshot(connection, stack, id)) is None:
        raise NotFound(f"The snapshot {quoted(id)} could not be found in the stack {quoted(stack.name)}.")
    return found


@router.post(STACK + "/snapshots", openapi_extra=takes(SnapshotRequest, required=False))
async def take_snapshot(request: Request, stack: OwnStack, context: Ctx) -> Response:
    name = shaped(await small_body(request) or {}, SnapshotRequest).name
    async with operating(request, stack) as ticket:
        ticket.require_undeleted("snapshotted")
        await ticket.require_idle()
        row = await snapshots.add_snapshot(ticket.connection, stack, str(uuid.uuid4()), name)
        await ticket.send("snapshot", {"snapshot_id": row.id})
    return reply(_shown(context.db.vault, stack, row), headers=ticket.headers)


@router.get(STACK + "/snapshots")
async def list_snapshots(stack: ThisStack, context: Ctx) -> Response:
    found, vault = snapshots.list_snapshots(context.db, stack), context.db.vault
    return await streamed("snapshots", ([_shown(vault, stack, row) for row in page] async for page in found))


@router.get(_ONE)
async def show_snapshot(stack: ThisStack, context: Ctx, snapshot_id: str) -> Response:
    async with context.db.connection() as connection:
        row = await _find(connection, stack, snapshot_id)
    return reply({"snapshot": _shown(context.db.vault, stack, row)})


@router.delete(_ONE, status_code=204)
async def delete_snapshot(request: Request, stack: OwnStack, context: Ctx, snapshot_id: str) -> Response:
    async with operating(request, stack) as ticket:
        row = await _find(ticket.connection, stack, snapshot_id)
        if row.status == "IN_PROGRESS" and ticket.stack.state == "SNAPSHOT_IN_PROGRESS":
            raise NotSupported("The snapshot is still being taken, so it cannot be deleted yet.")
        await snapshots.remove_snapshot(ticket.connection, stack, row.id)
        if row.body is not None:
            await ticket.send("delete_snapshot", {"resources": context.db.vault.open(row.body)})
    return Response(status_code=204, headers=ticket.headers)


@router.post(_ONE + "/restore", status_code=202)
async def restore_snapshot(request: Request, stack: OwnStack, context: Ctx, snapshot_id: str) -> Response:
    async with operating(request, stack) as ticket:
        ticket.require_undeleted("restored")
        row = await _find(ticket.connection, stack, snapshot_id)
        if row.status != "COMPLETE" or row.body is None:
            raise NotSupported(f"The snapshot is {row.status}, so it cannot be restored.")
        await ticket.send("restore", {"resources": context.db.vault.open(row.body)}, revision=row.revision)
    return Response(status_code=202, headers=ticket.headers)
