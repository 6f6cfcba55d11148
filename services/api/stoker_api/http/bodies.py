"""Reads request bodies, up to a size limit.

Routes read the body themselves, after authentication, so that an anonymous client's body is never buffered.
"""

from fastapi import Request

from stoker_api.encoding import check_depth, decode
from stoker_api.errors import OverLimit
from stoker_api.http.dependencies import context_of
from stoker_hot.values import Json


async def read_template_body(request: Request) -> bytes:
    """Read a body that holds templates. A worker parses it."""
    return await _read(request, context_of(request).settings.max_request_bytes)


async def read_json_body(request: Request) -> Json:
    """Read and parse a small body. An empty body gives None."""
    body = await _read(request, context_of(request).settings.max_signal_bytes)
    return check_depth(decode(body)) if body.strip() else None


async def _read(request: Request, max_bytes: int) -> bytes:
    too_large = f"The request's body is larger than this server's limit of {max_bytes} bytes."
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > max_bytes:
        raise OverLimit(too_large)
    size = 0
    chunks = []
    async for chunk in request.stream():
        size += len(chunk)
        if size > max_bytes:
            raise OverLimit(too_large)
        chunks.append(chunk)
    return b"".join(chunks)
