"""The FastAPI dependencies that give a route its context, its caller and the stack in its path."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Path, Query, Request

from stoker_api.auth import Caller
from stoker_api.links import Links
from stoker_api.services.context import ApiContext
from stoker_api.services.lookup import load_stack, project_of_stack, stack_not_found
from stoker_runtime.audit import RequestSource
from stoker_store.api.stacks import StackView


def context_of(request: Request) -> ApiContext:
    """Return the context of the API process that serves the request."""
    context: ApiContext = request.app.state.context
    return context


def links_of(request: Request) -> Links:
    """Build links on the host that the request names.

    If that is the host of the `public_url` setting, the links also take that URL's scheme and prefix.
    """
    public_url = context_of(request).settings.public_url
    if public_url and urlsplit(public_url).netloc == request.headers.get("host"):
        return Links(public_url.rstrip("/"))
    return Links(str(request.base_url).rstrip("/"))


def source_of(request: Request) -> RequestSource:
    """Return where the request came from. uvicorn has applied `X-Forwarded-For` if it trusts the peer."""
    return RequestSource(
        address=request.client.host if request.client else "",
        user_agent=request.headers.get("user-agent", ""),
        request_id=request.state.request_id,
    )


async def identify(request: Request) -> Caller:
    """Verify the request's token, and return its caller. A refusal from here on is recorded as theirs."""
    caller = await context_of(request).token_verifier.verify(request.headers.get("x-auth-token"))
    caller = replace(caller, trace=request.state.trace, source=source_of(request))
    request.state.known_caller = caller
    return caller


async def authenticate(request: Request, role: str) -> Caller:
    """Verify the request's token, and check that the caller has `role` in the path's project.

    If an admin names another project's stack by its id, the request acts in that stack's project.
    """
    context, path = context_of(request), request.path_params
    caller = await identify(request)
    project, stack_id = path.get("project"), path.get("stack_id") or path.get("stack_name")
    if stack_id and project == caller.project and caller.has_role("admin"):
        project = await project_of_stack(context, stack_id) or project
    caller = caller.authorize(role, project)
    request.state.caller = caller  # The middleware masks signed URLs for a reader.
    return caller


async def _context(request: Request) -> ApiContext:
    # FastAPI would run a plain function in a thread.
    return context_of(request)


async def _reader(request: Request) -> Caller:
    return await authenticate(request, "reader")


async def _member(request: Request) -> Caller:
    return await authenticate(request, "member")


async def _admin(request: Request) -> Caller:
    return await authenticate(request, "admin")


Context = Annotated[ApiContext, Depends(_context)]
Reader = Annotated[Caller, Depends(_reader)]
Member = Annotated[Caller, Depends(_member)]
Admin = Annotated[Caller, Depends(_admin)]


def _stack_in_path(*, writable: bool, wait_for_planner: bool) -> Callable[..., Awaitable[StackView]]:
    """Make a dependency that loads the stack in the path. FastAPI authenticates a request only once."""

    async def load(
        request: Request, caller: Annotated[Caller, Depends(_member if writable else _reader)]
    ) -> StackView:
        name, id = request.path_params["stack_name"], request.path_params["stack_id"]
        stack = await load_stack(context_of(request), caller.project, id, wait_for_planner=wait_for_planner)
        if stack is None or stack.name != name or (writable and stack.deleted_at is not None):
            raise stack_not_found(name)
        return stack

    return load


ReadableStack = Annotated[StackView, Depends(_stack_in_path(writable=False, wait_for_planner=False))]
"""Needs a reader. The stack may be deleted."""
WritableStack = Annotated[StackView, Depends(_stack_in_path(writable=True, wait_for_planner=False))]
"""Needs a member. The stack is not deleted."""
SyncedReadableStack = Annotated[StackView, Depends(_stack_in_path(writable=False, wait_for_planner=True))]
"""A `ReadableStack`, loaded after a short wait for the planner to read the stack's latest command."""
SyncedWritableStack = Annotated[StackView, Depends(_stack_in_path(writable=True, wait_for_planner=True))]
"""A `WritableStack`, loaded after a short wait for the planner to read the stack's latest command."""

OptionalCount = Annotated[int | None, Query(ge=0, le=2**53)]
RevisionNumber = Annotated[int, Path(ge=1, lt=2**31)]
DriftCheckId = Annotated[
    str | None, Query(max_length=36, description="A drift check whose findings to use, instead of a new one.")
]
