"""Reads request bodies, within a size limit, a time limit and the project's budget.

Routes read the body themselves, after authentication, so that an anonymous client's body is never large.
"""

import asyncio
from typing import Final

from fastapi import Request

from stoker_api.encoding import check_depth, decode
from stoker_api.errors import OverLimit, RequestTimeout, Unavailable
from stoker_api.http.dependencies import context_of
from stoker_hot.values import Json

SMALL_BODY_BYTES: Final = 64 * 1024
"""A body up to this size is outside the budget. The web server buffers as much for every connection."""


async def read_template_body(request: Request) -> bytes:
    """Read a body that holds templates. A worker parses it."""
    return await _read(request, request.state.caller.project, context_of(request).settings.max_request_bytes)


async def read_json_body(request: Request, project: str | None = None) -> Json:
    """Read and parse a body without templates. An empty body gives None.

    The body counts against the budget of `project`, which is the caller's project by default.
    """
    max_bytes = context_of(request).settings.max_signal_bytes
    body = await _read(request, project or request.state.caller.project, max_bytes)
    return _parse(body) if len(body) <= SMALL_BODY_BYTES else await asyncio.to_thread(_parse, body)


async def read_anonymous_body(request: Request) -> Json:
    """Read and parse the body of a request that has no token. It must be small."""
    return _parse(await _read(request, "", SMALL_BODY_BYTES))


def _parse(body: bytes) -> Json:
    return check_depth(decode(body)) if body.strip() else None


async def _read(request: Request, project: str, max_bytes: int) -> bytes:
    too_large = f"The request's body is larger than this server's limit of {max_bytes} bytes."
    declared = request.headers.get("content-length", "")
    expected_bytes = int(declared) if declared.isdecimal() else max_bytes
    if expected_bytes > max_bytes:
        raise OverLimit(too_large)
    seconds = context_of(request).settings.body_timeout_seconds
    size = 0
    chunks = []
    try:
        async with asyncio.timeout(seconds) as timeout:
            async for chunk in request.stream():
                if size + len(chunk) > max_bytes:
                    raise OverLimit(too_large)
                if size <= SMALL_BODY_BYTES < size + len(chunk):
                    timeout.reschedule(None)
                    await _reserve(request, project, expected_bytes)
                    timeout.reschedule(asyncio.get_running_loop().time() + seconds)
                size += len(chunk)
                chunks.append(chunk)
    except TimeoutError:
        raise RequestTimeout(
            f"The request's body did not arrive in time (the limit is body_timeout_seconds = {seconds:g})."
        ) from None
    return b"".join(chunks)


async def _reserve(request: Request, project: str, size: int) -> None:
    """Wait for room in the project's budget, and keep that room until the request has ended."""
    context = context_of(request)
    try:
        async with asyncio.timeout(context.settings.body_timeout_seconds):
            await context.body_budget.reserve(project, size)
    except TimeoutError:
        limit = f"max_project_body_bytes = {context.settings.max_project_body_bytes:,}"
        raise Unavailable(
            f"This project is sending too many large requests at once (the limit is {limit}). Try again."
        ) from None
    request.state.cleanup.callback(context.body_budget.release, project, size)
