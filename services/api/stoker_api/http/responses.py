"""Builds JSON responses, whole or streamed."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from starlette.responses import Response, StreamingResponse

from stoker_api.encoding import encode
from stoker_api.errors import ApiError
from stoker_api.services.transactions import CommandReceipt
from stoker_hot.values import Json, JsonMap

JSON = "application/json"


def json_response(value: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Respond with a value as JSON. Bytes are taken to be JSON that a worker has already encoded."""
    return Response(value if isinstance(value, bytes) else encode(value), status, headers, JSON)


def error_response(error: ApiError) -> Response:
    return json_response(error.body(), error.status, error.headers)


def receipt_headers(receipt: CommandReceipt | None) -> dict[str, str]:
    """Return the headers with which a client finds the events of the operation that it started."""
    if receipt is None:
        return {}
    return {"Stoker-Operation": str(receipt.operation), "Stoker-Sequence": str(receipt.sequence)}


async def list_response(
    key: str, pages: AsyncIterator[Sequence[Json]], trailing_fields: Callable[[], JsonMap] = dict
) -> Response:
    """Respond with `{key: [the items of all pages], **trailing_fields()}`, streaming a long list.

    `trailing_fields` is called after the last page. Two pages are read before the status is sent, so a
    short list is an ordinary response, with ordinary errors. A later failure breaks the connection, so a
    client cannot mistake the failure for the end of the list.
    """
    first = await anext(pages, None)
    second = None if first is None else await anext(pages, None)
    if first is None or second is None:
        return json_response({key: first or [], **trailing_fields()})

    async def chunks() -> AsyncIterator[bytes]:
        head = [*first, *second]
        yield encode({key: head}).removesuffix(b"]}")
        comma = b"," if head else b""
        async for page in pages:
            if page:
                yield comma + encode(page)[1:-1]  # The items without their brackets.
                comma = b","
        tail = trailing_fields()
        yield b"]," + encode(tail).removeprefix(b"{") if tail else b"]}"

    return StreamingResponse(chunks(), media_type=JSON)
