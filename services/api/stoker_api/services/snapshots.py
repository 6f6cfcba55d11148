"""Takes, lists, deletes and restores the snapshots of a stack."""

import uuid
from collections.abc import AsyncIterator

from stoker_api.auth import Caller
from stoker_api.encoding import iso_time
from stoker_api.errors import NotFound, NotSupported
from stoker_api.schemas.responses.snapshots import SnapshotContent, SnapshotDetail
from stoker_api.services import proposals
from stoker_api.services.context import ApiContext
from stoker_api.services.transactions import CommandReceipt, operation_transaction, require_not_deleting
from stoker_converge.model.commands import DeleteSnapshot, RestoreSnapshot, TakeSnapshot
from stoker_hot.diagnostics import heat_phrases
from stoker_store.api import snapshots
from stoker_store.api.snapshots import Snapshot
from stoker_store.api.stacks import StackView
from stoker_store.core.database import Connection


async def take(
    context: ApiContext, caller: Caller, stack: StackView, name: str | None, *, action: str = "snapshot.take"
) -> tuple[SnapshotDetail, CommandReceipt | None]:
    """Store a snapshot's row and a command to take the snapshot, and return the snapshot."""
    async with operation_transaction(context, caller, stack) as transaction:
        require_not_deleting(transaction.stack, "snapshotted")
        await transaction.require_idle()
        row = await snapshots.add_snapshot(transaction.connection, stack, str(uuid.uuid4()), name)
        await transaction.add_command(TakeSnapshot(snapshot_id=row.id))
        await transaction.record(action, {"snapshot_id": row.id})
    return _format(context, stack, row), transaction.receipt


async def list_snapshots(context: ApiContext, stack: StackView) -> AsyncIterator[list[SnapshotDetail]]:
    async for page in snapshots.list_snapshots(context.db, stack):
        yield [_format(context, stack, row) for row in page]


async def show(context: ApiContext, stack: StackView, snapshot_id: str) -> SnapshotDetail:
    async with context.db.connection() as connection:
        row = await _find(connection, stack, snapshot_id)
    return _format(context, stack, row)


async def delete(
    context: ApiContext, caller: Caller, stack: StackView, snapshot_id: str
) -> CommandReceipt | None:
    """Remove the snapshot's row, and store a command to delete the objects that the snapshot made."""
    async with operation_transaction(context, caller, stack) as transaction:
        row = await _find(transaction.connection, stack, snapshot_id)
        if row.status == "IN_PROGRESS" and transaction.stack.state == "SNAPSHOT_IN_PROGRESS":
            raise NotSupported("The snapshot is still being taken, so it cannot be deleted yet.")
        await snapshots.remove_snapshot(transaction.connection, stack, row.id)
        request = DeleteSnapshot(entries={} if row.body is None else row.entries(context.db.vault))
        transaction.require_allowed(request, subject=row.id)
        if row.body is not None:
            await transaction.add_command(request)
        await transaction.record("snapshot.delete", {"snapshot_id": row.id})
    return transaction.receipt


async def restore(
    context: ApiContext, caller: Caller, stack: StackView, snapshot_id: str
) -> CommandReceipt | None:
    """Store a command to return the stack to a complete snapshot."""
    require_not_deleting(stack, "restored")
    async with context.db.connection() as connection:
        row = await _find(connection, stack, snapshot_id)
    if row.status != "COMPLETE" or row.body is None:
        raise NotSupported(f"The snapshot is {row.status}, so it cannot be restored.")
    request = RestoreSnapshot(revision=row.revision, entries=row.entries(context.db.vault))
    await proposals.require_allowed(context, stack, request)
    async with operation_transaction(context, caller, stack) as transaction:
        require_not_deleting(transaction.stack, "restored")
        await _find(transaction.connection, stack, snapshot_id)  # It may have been deleted meanwhile.
        transaction.require_allowed(request, subject=row.id)
        await transaction.add_command(request)
        await transaction.record("snapshot.restore", {"snapshot_id": row.id})
    return transaction.receipt


async def _find(connection: Connection, stack: StackView, id: str) -> Snapshot:
    if (row := await snapshots.find_snapshot(connection, stack, id)) is None:
        raise NotFound(heat_phrases.snapshot_not_found(id, stack.name))
    return row


def _format(context: ApiContext, stack: StackView, row: Snapshot) -> SnapshotDetail:
    """Format a snapshot. Only its resources' paths are shown, because their properties may be hidden."""
    data: SnapshotContent | None = None
    if row.body is not None:
        data = {
            "id": stack.id,
            "name": stack.name,
            "status": row.status,
            "revision": row.revision,
            "resources": {path: {"name": path} for path in row.entries(context.db.vault)},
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
