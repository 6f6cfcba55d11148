"""Signals, with a token or through a signed URL, and the signed URL of a server's metadata."""

import re
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response

from stoker_api.accepting import Ticket, accepting
from stoker_api.context import Context
from stoker_api.deps import RESOURCE, Ctx, OwnStartedStack, context_of, small_body
from stoker_api.errors import (
    BadRequest,
    Forbidden,
    NotFound,
    NotSupported,
    OverLimit,
    TooManyRequests,
    quoted,
)
from stoker_api.replies import reply
from stoker_api.routes.resources import resource_named
from stoker_api.routes.software import metadata_document
from stoker_api.shapes import takes
from stoker_converge.messages import create_token
from stoker_converge.rows import Resource
from stoker_hot.values import Json, JsonMap
from stoker_runtime import signing
from stoker_store.api import resources
from stoker_store.api.software import DEPLOYMENT
from stoker_store.records import get_record
from stoker_store.signals import add_signal, count_arrival, kept_signals

_ANY_BODY = takes(Any, required=False)
_NO_TOKEN: JsonMap = {"security": []}
_ACTION = re.compile(r"[\w-]{0,64}", re.ASCII)

ResourceId = Annotated[int, Path(ge=0, lt=2**63)]

router = APIRouter(tags=["signals"])


def _route(purpose: signing.Purpose) -> str:
    return signing.ROUTE.replace("{purpose}", purpose)


@router.post(RESOURCE + "/signal", openapi_extra=_ANY_BODY)
async def signal_resource(
    request: Request, stack: OwnStartedStack, context: Ctx, resource_name: str
) -> Response:
    """`{"unset_hook": "pre-create"}` clears a hook; any other body goes to the resource."""
    body, refusal = await small_body(request), None
    async with accepting(request, stack.project, stack.root_id, stack.id) as ticket:
        row = await resource_named(ticket.connection, context, stack, resource_name)
        if isinstance(body, dict) and "unset_hook" in body:
            await _clear_hook(ticket, row, body["unset_hook"])
        else:
            refusal = await _deliver(context, ticket, row, body, await _current_action(context, ticket, row))
    if refusal is not None:
        raise refusal
    await ticket.taken()
    return reply(None, headers=ticket.headers)


@router.post(_route("signal"), openapi_extra=_ANY_BODY | _NO_TOKEN)
@router.put(_route("signal"), openapi_extra=_ANY_BODY | _NO_TOKEN)
async def signal_by_url(
    request: Request,
    root_id: str,
    resource_id: ResourceId,
    signature: str,
    subject: str = "",
    action: str = "",
) -> Response:
    """It also takes Alertmanager's webhook, and ignores one whose alerts are resolved."""
    context = context_of(request)
    project, row = await _signed(context, "signal", root_id, resource_id, signature, subject)
    if not _ACTION.fullmatch(action):
        raise BadRequest("The URL's action is not one that this server gave out.")
    body = await small_body(request)
    async with accepting(request, project, root_id, row.stack_id) as ticket:
        found = await resources.by_number(ticket.connection, context.db.vault, root_id, resource_id)
        if found is None:
            raise _gone()
        refusal = await _deliver(context, ticket, found[1], body, action)
    if refusal is not None:
        raise refusal
    return reply(None)


@router.get(_route("metadata"), openapi_extra=_NO_TOKEN)
@router.head(_route("metadata"), include_in_schema=False)
async def show_metadata_by_url(
    context: Ctx, root_id: str, resource_id: ResourceId, signature: str, subject: str = ""
) -> Response:
    """It has no Last-Modified, with which an agent would miss a second change within one second."""
    project, row = await _signed(context, "metadata", root_id, resource_id, signature, subject)
    document = await metadata_document(context, project, row.metadata, subject or row.physical_id)
    return reply(document, headers={"Cache-Control": "no-store"})


async def _signed(
    context: Context, purpose: signing.Purpose, root_id: str, resource_id: int, signature: str, subject: str
) -> tuple[str, Resource]:
    if not signing.is_signed(context.settings, signature, purpose, root_id, resource_id, subject):
        raise Forbidden("The URL's signature is wrong.")
    async with context.db.connection() as connection:
        found = await resources.by_number(connection, context.db.vault, root_id, resource_id)
    if found is None:
        raise _gone()
    return found


def _gone() -> NotFound:
    return NotFound("The resource that this URL was made for no longer exists.", "ResourceNotFound")


async def _clear_hook(ticket: Ticket, row: Resource, hook: Json) -> None:
    if not isinstance(hook, str) or (hook != row.hook and hook not in row.hooks):
        raise BadRequest(
            f"The resource {quoted(row.path)} has no hook {quoted(hook)}.", "InvalidBreakPointHook"
        )
    if hook != row.hook:
        raise BadRequest(f"The resource {quoted(row.path)} is not paused at {hook}.", "InvalidBreakPointHook")
    await ticket.send("unset_hook", {"hook": hook}, resource_id=row.id)


async def _current_action(context: Context, ticket: Ticket, row: Resource) -> str:
    """A deployment's signal is bound to one action, which its derived config stands for."""
    stack = ticket.stack
    record = row.physical_id or create_token(stack.root_id, row.id)  # They differ once it is adopted.
    deployment = await get_record(ticket.connection, context.db.vault, stack.project, DEPLOYMENT, record)
    return str(deployment["config_id"]) if deployment else ""


async def _deliver(
    context: Context, ticket: Ticket, row: Resource, body: Json, action: str
) -> BadRequest | None:
    """A refusal that is returned, not raised, leaves an event, which must be committed first."""
    schema, stack = context.catalog.get(row.resolved_type), ticket.stack
    if schema is None or schema.signals == "none":
        raise BadRequest(f"The resource {quoted(row.path)} takes no signals.", "ResourceActionNotSupported")
    if schema.signals == "scale" and _is_resolved_alert(body):
        return None
    await _count_arrival(context, ticket, row)
    awaited = bool(action) and row.status == "IN_PROGRESS"
    if row.action in ("SUSPEND", "DELETE") and not awaited:
        await ticket.send(
            "note", {"reason": f"Cannot signal resource during {row.action}"}, resource_id=row.id
        )
        return NotSupported(f"Signal resource during {row.action} is not supported.")
    if schema.check_signal is not None and (problem := schema.check_signal(body)):
        raise BadRequest(problem)
    if schema.signals == "scale":
        await ticket.send("scale", resource_id=row.id)
        return None
    if action and action != await _current_action(context, ticket, row):  # Nothing would ever read it.
        await ticket.send("note", {"reason": "Signal ignored: its action is over"}, resource_id=row.id)
        return None
    channel = create_token(stack.root_id, row.id) + (f"/{action}" if action else "")
    number = await add_signal(
        ticket.connection,
        context.db.vault,
        stack.project,
        stack.root_id,
        channel,
        body,
        None if action else row.id,
    )
    await _check_room(context, ticket, row, channel)
    await ticket.send("note", {"reason": f"Signal {number} received"}, resource_id=row.id)
    return None


async def _count_arrival(context: Context, ticket: Ticket, row: Resource) -> None:
    """Even a signal that is dropped leaves a command and an event."""
    stack, most = ticket.stack, context.settings.max_signals
    if await count_arrival(ticket.connection, stack.project, stack.root_id, row.id) > most:
        raise TooManyRequests(
            f"The resource {quoted(row.path)} has had too many signals in an hour"
            f" (the limit is max_signals = {most:,}). Try again later."
        )


async def _check_room(context: Context, ticket: Ticket, row: Resource, channel: str) -> None:
    """After the signal was added: a refusal takes it back with the transaction."""
    kept = await kept_signals(ticket.connection, ticket.stack.project, channel)
    for used, setting in zip(kept, ("max_signals", "max_kept_signal_bytes"), strict=True):
        if used > (most := getattr(context.settings, setting)):
            raise OverLimit(
                f"The resource {quoted(row.path)} has no room for this signal"
                f" (the limit is {setting} = {most:,}). Replace the resource to start afresh."
            )


def _is_resolved_alert(body: Json) -> bool:
    return isinstance(body, dict) and body.get("status") == "resolved" and "alerts" in body
