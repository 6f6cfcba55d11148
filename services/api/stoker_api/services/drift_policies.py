"""Shows and changes drift policies, and freezes and resumes automatic repair."""

from stoker_api.auth import Caller
from stoker_api.encoding import iso_time
from stoker_api.errors import BadRequest, Forbidden
from stoker_api.schemas.requests import DriftPolicyRequest, FreezeRequest
from stoker_api.schemas.responses.drift import DriftPolicy, FreezeDetail
from stoker_api.services import audit
from stoker_api.services.context import ApiContext
from stoker_api.services.lookup import find_stack
from stoker_api.services.safeguard_rules import require_format_2, require_root
from stoker_api.services.transactions import operation_transaction, require_not_deleting
from stoker_bus.messages import CommandAccepted
from stoker_converge.model.commands import StopRepair
from stoker_store.api.stacks import StackView
from stoker_store.core.database import Connection
from stoker_store.drift import freezes, policies, scans
from stoker_store.drift.freezes import Freeze, FreezeTarget


async def show(context: ApiContext, stack: StackView) -> DriftPolicy:
    async with context.db.connection() as connection:
        status = await policies.watch_status(connection, stack.root_id)
        covering = await freezes.list_freezes(connection, stack.project, stack.root_id)
    return {
        "mode": stack.drift_mode,
        "every_seconds": stack.drift_seconds,
        "last_scan_time": iso_time(status.last_scan_at),
        "drifted": stack.drifted,
        "unknown": status.unreadable,
        "warning": stack.warning,
        "freezes": [_format(freeze) for freeze in covering],
    }


async def change(context: ApiContext, caller: Caller, stack: StackView, request: DriftPolicyRequest) -> None:
    """Store a root's drift policy. A repair that is running stops if the mode no longer asks for it."""
    require_root(stack, "A drift policy")
    require_format_2(context.db.vault, "A drift policy")
    stop = None
    async with operation_transaction(context, caller, stack) as transaction:
        old, connection = transaction.stack, transaction.connection
        require_not_deleting(old, "watched")
        mode, seconds = request.mode or old.drift_mode, request.every_seconds or old.drift_seconds
        await policies.set_policy(connection, stack.root_id, mode, seconds, context.pools)
        if old.drift_mode == "repair" and mode != "repair":
            stop = await _stop_repair(context, connection, stack.root_id, turned_off=True)
        await transaction.record("stack.drift_policy", {"mode": mode, "every_seconds": seconds})
    context.bus.publish(*filter(None, [stop]))


async def list_freezes(context: ApiContext, caller: Caller) -> list[FreezeDetail]:
    async with context.db.connection() as connection:
        return [_format(freeze) for freeze in await freezes.list_freezes(connection, caller.project)]


async def freeze(context: ApiContext, caller: Caller, request: FreezeRequest) -> None:
    """Store a freeze, and then stop the repairs that it covers."""
    target, stack = await _target_of(context, caller, request)
    async with context.db.transaction() as connection:
        await freezes.add_freeze(connection, target, request.reason, caller.user)
        await audit.record(connection, caller, "repair.freeze", stack=stack, details={"scope": target.scope})
        repairing = await freezes.may_be_repairing(connection, target)
    for root_id in repairing:
        async with context.db.transaction() as connection:
            stop = await _stop_repair(context, connection, root_id, turned_off=False)
        context.bus.publish(*filter(None, [stop]))


async def unfreeze(context: ApiContext, caller: Caller, request: FreezeRequest) -> None:
    target, stack = await _target_of(context, caller, request)
    async with context.db.transaction() as connection:
        await freezes.remove_freeze(connection, target)
        await audit.record(
            connection, caller, "repair.unfreeze", stack=stack, details={"scope": target.scope}
        )


async def _target_of(
    context: ApiContext, caller: Caller, request: FreezeRequest
) -> tuple[FreezeTarget, StackView | None]:
    if (request.scope == "stack") != (request.stack is not None):
        raise BadRequest("The key stack goes with the scope stack, and with no other.")
    if request.stack is not None:
        require_root(stack := await find_stack(context, caller, request.stack), "A freeze")
        return FreezeTarget("stack", stack.project, stack.root_id), stack
    if request.scope == "cluster" and not caller.has_role("admin"):
        raise Forbidden("Only an admin may freeze or resume repair for the cluster.")
    return FreezeTarget(request.scope, caller.project if request.scope == "project" else ""), None


async def _stop_repair(
    context: ApiContext, connection: Connection, root_id: str, *, turned_off: bool
) -> CommandAccepted | None:
    request = StopRepair(turned_off=turned_off)
    command = await scans.add_background_command(connection, context.db.vault, root_id, request, 0)
    return None if command is None else CommandAccepted(root_id, command.number, command.kind)


def _format(freeze: Freeze) -> FreezeDetail:
    return {
        "scope": freeze.scope,
        "stack_id": freeze.root_id or None,
        "stack_name": freeze.stack_name,
        "reason": freeze.reason,
        "user": freeze.username,
        "creation_time": iso_time(freeze.created_at),
    }
