"""Heat's actions on a stack, and Stoker's `retry` and `rollback`."""

from typing import Final

from fastapi import APIRouter, Request, Response

from stoker_api import changes
from stoker_api.accepting import Ticket, operating
from stoker_api.deps import STACK, OwnStack, context_of, small_body
from stoker_api.encoding import shaped
from stoker_api.errors import BadRequest, NotSupported, quoted
from stoker_api.replies import reply
from stoker_api.shapes import ActionRequest, takes
from stoker_converge.messages import CommandKind
from stoker_store.api import commands, revisions
from stoker_store.api.stacks import StackView

_WHEN_IDLE: Final[dict[str, tuple[CommandKind, str]]] = {
    "check": ("check", "checked"),
    "suspend": ("suspend", "suspended"),
    "resume": ("resume", "resumed"),
}
_CANCELS: Final[dict[str, tuple[CommandKind, set[str]]]] = {
    "cancel_update": (
        "rollback",
        {"UPDATE_IN_PROGRESS", "UPDATE_FAILED", "RESTORE_IN_PROGRESS", "RESTORE_FAILED", "ROLLBACK_FAILED"},
    ),
    "cancel_without_rollback": (
        "cancel",
        {
            "UPDATE_IN_PROGRESS",
            "UPDATE_FAILED",
            "RESTORE_IN_PROGRESS",
            "CREATE_IN_PROGRESS",
            "ADOPT_IN_PROGRESS",
        },
    ),
}
_REPEATED: Final[dict[str, CommandKind]] = {
    "DELETE_FAILED": "delete",
    "SUSPEND_FAILED": "suspend",
    "RESUME_FAILED": "resume",
    "ROLLBACK_FAILED": "rollback",
}

router = APIRouter(tags=["stacks"])


@router.post(STACK + "/actions", openapi_extra=takes(ActionRequest))
async def act_on_stack(request: Request, stack: OwnStack) -> Response:
    body = await small_body(request)
    known = ActionRequest.__struct_fields__
    if not isinstance(body, dict) or len(body) != 1 or not body.keys() <= set(known):
        raise BadRequest(f"The body must name exactly one of the actions {', '.join(known)}.")
    (action,), target = body, shaped(body, ActionRequest).rollback
    if action == "retry":
        ticket = await _retry(request, stack)
    elif action == "rollback":
        if target is None:
            raise BadRequest('The action rollback takes the revision to return to: {"revision": 3}.')
        ticket = await _return_to(request, stack, target.revision)
    elif action in _CANCELS:
        ticket = await _cancel(request, stack, action)
    else:
        kind, doing = _WHEN_IDLE[action]
        async with operating(request, stack) as ticket:
            ticket.require_undeleted(doing)
            await ticket.require_idle()
            await ticket.send(kind)
    return reply(None, headers=ticket.headers)


async def _cancel(request: Request, stack: StackView, action: str) -> Ticket:
    kind, states = _CANCELS[action]
    async with operating(request, stack) as ticket:
        ticket.require_undeleted("cancelled")
        if (state := ticket.stack.state) not in states:
            raise NotSupported(
                f"The stack {quoted(stack.name)} is {state}, so {action} has nothing to cancel."
            )
        await ticket.send(kind)
    return ticket


async def _retry(request: Request, stack: StackView) -> Ticket:
    """After a rollback it tries the revision that was rolled back; after a check, it repairs the drift."""
    if stack.status != "FAILED" and stack.state != "ROLLBACK_COMPLETE":
        raise NotSupported(f"The stack {quoted(stack.name)} is {stack.state}, so there is nothing to retry.")
    if stack.state in _REPEATED:
        async with operating(request, stack) as ticket:
            if ticket.stack.state != stack.state:
                raise NotSupported(
                    f"The stack {quoted(stack.name)} has meanwhile become {ticket.stack.state}."
                )
            abandoned = await commands.was_abandoned(ticket.connection, stack.root_id, stack.id)
            await ticket.send("abandon" if abandoned else _REPEATED[stack.state])
        return ticket
    context, number = context_of(request), None
    if stack.action == "ROLLBACK":
        async with context.db.connection() as connection:
            number = await revisions.last_sent(connection, stack.root_id, stack.id)
    source = await changes.stored_revision(context, stack, number)
    prepare = changes.from_revision(context, source, "retry", converge=stack.action == "CHECK")
    return await changes.update(request, stack, prepare)


async def _return_to(request: Request, stack: StackView, number: int) -> Ticket:
    """It is an update with a copy of that revision, so the history only ever grows."""
    context = context_of(request)
    source = await changes.stored_revision(context, stack, number)
    if source.revision.about.stack_id != stack.id:
        raise BadRequest(
            f"Revision {number} was sent to another stack of this tree, not to {quoted(stack.name)}."
        )
    return await changes.update(request, stack, changes.from_revision(context, source, "rollback"))
