"""What routes ask for: the context, a caller with a role, the stack in the path, a body."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Final
from urllib.parse import urlsplit

from fastapi import Depends, Query, Request
from starlette.convertors import StringConvertor, register_url_convertor

from stoker_api.auth import Caller
from stoker_api.context import Context
from stoker_api.encoding import decode, shallow
from stoker_api.errors import Forbidden, NotFound, OverLimit, quoted
from stoker_api.links import Links
from stoker_hot.values import Json
from stoker_store.api import stacks
from stoker_store.api.stacks import StackView


class _StackId(StringConvertor):
    """Only this shape tells `/stacks/NAME/ID` from `/stacks/NAME/events`."""

    regex = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


register_url_convertor("stack_id", _StackId())

PROJECT: Final = "/v1/{project}"
STACK: Final = PROJECT + "/stacks/{stack_name}/{stack_id:stack_id}"
RESOURCE: Final = STACK + "/resources/{resource_name}"

_PLANNER_PATIENCE_SECONDS: Final = 2.0


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


async def _context(request: Request) -> Context:
    return context_of(request)


def links_of(request: Request) -> Links:
    """From the host that the client asked for. If that is the public URL's, so are scheme and prefix."""
    public = context_of(request).settings.public_url
    if public and urlsplit(public).netloc == request.headers.get("host"):
        return Links(public.rstrip("/"))
    return Links(str(request.base_url).rstrip("/"))


async def admit(request: Request, role: str) -> Caller:
    """An admin may act in any project, and is then given as a caller of that project."""
    caller = await context_of(request).gate.admit(request.headers.get("x-auth-token"))
    project = request.path_params.get("project", caller.project)
    if project != caller.project:
        if not caller.may("admin"):
            raise Forbidden(f"The token belongs to the project {quoted(caller.project)}, not to this one.")
        # Its credentials are for its own project, so they must not be stored with this one's stacks.
        caller = replace(caller, project=project, authenticator=None)
    if not caller.may(role):
        raise Forbidden(f"This request needs the role {role}, and the token has {caller.role}.")
    request.state.caller = caller
    return caller


def caller_of(request: Request) -> Caller:
    """For a route that has asked for a caller or a stack."""
    caller: Caller = request.state.caller
    return caller


def _caller(role: str) -> Callable[[Request], Awaitable[Caller]]:
    async def caller(request: Request) -> Caller:
        return await admit(request, role)

    return caller


def _stack(role: str, *, deleted: bool, started: bool = False) -> Callable[[Request], Awaitable[StackView]]:
    async def stack(request: Request) -> StackView:
        caller = await admit(request, role)
        name, id = request.path_params["stack_name"], request.path_params["stack_id"]
        found = await load_stack(context_of(request), caller.project, id, started=started)
        if found is None or found.name != name or (found.deleted_at is not None and not deleted):
            raise no_stack(name)
        return found

    return stack


async def load_stack(context: Context, project: str, id: str, *, started: bool = False) -> StackView | None:
    """With `started`, it gives the planner a moment to read an operation that was just accepted.

    A client that lists resources straight after its create then finds them.
    """
    while True:
        async with context.db.connection() as connection:
            found = await stacks.by_id(connection, project, id)
        waited = None if found is None else found.unread_seconds
        if not started or waited is None or not 0 <= waited < _PLANNER_PATIENCE_SECONDS:
            return found
        await asyncio.sleep(0.005 + waited / 4)


def no_stack(name: str) -> NotFound:
    return NotFound(f"The stack {quoted(name)} could not be found.")


async def read_body(request: Request, most: int) -> bytes:
    """Routes call this after the caller is known, so that a stranger's body is never buffered."""
    declared = request.headers.get("content-length", "")
    size, chunks = 0, []
    if not (declared.isdecimal() and int(declared) > most):
        async for chunk in request.stream():
            size += len(chunk)
            if size > most:
                break
            chunks.append(chunk)
        else:
            return b"".join(chunks)
    raise OverLimit(f"The request's body is larger than this server's limit of {most} bytes.")


async def template_body(request: Request) -> bytes:
    """Left for a worker to parse."""
    return await read_body(request, context_of(request).settings.max_request_bytes)


async def small_body(request: Request) -> Json:
    """None if it is empty."""
    raw = await read_body(request, context_of(request).settings.max_signal_bytes)
    return shallow(decode(raw)) if raw.strip() else None


Ctx = Annotated[Context, Depends(_context)]
Reader = Annotated[Caller, Depends(_caller("reader"))]
Member = Annotated[Caller, Depends(_caller("member"))]
Admin = Annotated[Caller, Depends(_caller("admin"))]

ThisStack = Annotated[StackView, Depends(_stack("reader", deleted=True))]
StartedStack = Annotated[StackView, Depends(_stack("reader", deleted=True, started=True))]
OwnStack = Annotated[StackView, Depends(_stack("member", deleted=False))]
OwnStartedStack = Annotated[StackView, Depends(_stack("member", deleted=False, started=True))]

Count = Annotated[int | None, Query(ge=0, le=2**53)]
Several = Annotated[list[str] | None, Query()]
