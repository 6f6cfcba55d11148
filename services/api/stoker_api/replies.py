"""JSON replies, whole or streamed."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from starlette.responses import Response, StreamingResponse

from stoker_api.encoding import encode
from stoker_api.errors import ApiError
from stoker_hot.values import Json, JsonMap

JSON = "application/json"


def reply(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """`value` may already be encoded, as bytes."""
    return Response(value if isinstance(value, bytes) else encode(value), status, headers, JSON)


def refusal(error: ApiError) -> Response:
    return reply(error.body(), error.status, error.headers)


async def streamed(
    key: str, pages: AsyncIterator[Sequence[Json]], extra: JsonMap | Callable[[], JsonMap] | None = None
) -> Response:
    """`{key: [the items of all pages], **extra}`; a function gives `extra` once the pages have ended.

    Two pages are read before the status is sent, so a short list is an ordinary reply, with ordinary
    errors. A failure after that breaks the connection, and cannot be mistaken for the list's end.
    """

    def rest() -> JsonMap:
        return (extra() if callable(extra) else extra) or {}

    first = await anext(pages, None)
    second = None if first is None else await anext(pages, None)
    if first is None or second is None:
        return reply({key: first or [], **rest()})

    async def chunks() -> AsyncIterator[bytes]:
        head = [*first, *second]
        yield encode({key: head})[:-2]
        comma = b"," if head else b""
        async for page in pages:
            if page:
                yield comma + encode(page)[1:-1]
                comma = b","
        tail = rest()
        yield b"]," + encode(tail)[1:] if tail else b"]}"

    return StreamingResponse(chunks(), media_type=JSON)
