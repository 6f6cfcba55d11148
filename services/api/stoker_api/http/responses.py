"""The responses that routes return.

A route declares its response model in its return type, such as `JsonResponse[StackResponse]`. mypy checks
the body against that type, and `openapi.py` reads the type to describe the route.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Final, Generic, TypeVar, cast

from starlette.responses import Response, StreamingResponse

from stoker_api.encoding import Encoded, encode
from stoker_api.errors import ApiError, ApprovalRequired
from stoker_api.schemas.responses.errors import ErrorResponse, TemplateDiagnostic, error_body
from stoker_api.services.transactions import CommandReceipt

JSON: Final = "application/json"

Body = TypeVar("Body")
Item = TypeVar("Item")
ListBody = TypeVar("ListBody", bound=Mapping[str, object])


class JsonResponse(Response, Generic[Body]):
    """A response whose body is the JSON of a value of the type `Body`."""

    media_type = JSON


class EmptyResponse(Response):
    """A response without a body."""


class EventStreamResponse(StreamingResponse):
    """A stream of server-sent events."""

    media_type = "text/event-stream"


class _StreamedJsonResponse(StreamingResponse, JsonResponse[Body]):
    """A JSON response that is sent in chunks."""


def json_response(
    body: Body, status: int = 200, headers: Mapping[str, str] | None = None
) -> JsonResponse[Body]:
    """Respond with a value as JSON."""
    return JsonResponse(encode(body), status, headers)


def encoded_response(
    body: Encoded[Body], headers: Mapping[str, str] | None = None, *, status: int = 200
) -> JsonResponse[Body]:
    """Respond with JSON that a worker has already encoded."""
    return JsonResponse(body.data, status, headers)


def error_response(error: ApiError) -> JsonResponse[ErrorResponse]:
    """Respond with an error's status, headers and body."""
    body = error_body(error.status, error.kind, error.message)
    if error.diagnostics:
        body["error"]["diagnostics"] = cast(list[TemplateDiagnostic], list(error.diagnostics))
    if isinstance(error, ApprovalRequired) and error.plan_id:
        body["error"]["plan_id"] = error.plan_id
    return json_response(body, error.status, error.headers)


def receipt_headers(receipt: CommandReceipt | None) -> dict[str, str]:
    """Return the headers with which a client finds the events of the operation that it started."""
    if receipt is None:
        return {}
    return {"Stoker-Operation": str(receipt.operation), "Stoker-Sequence": str(receipt.sequence)}


async def list_response(
    pages: AsyncIterator[list[Item]], body_with: Callable[[list[Item]], ListBody]
) -> JsonResponse[ListBody]:
    """Respond with `body_with(the items of all pages)`, and stream the body if the list is long.

    The list must be the body's first field. The other fields are read after the last page.

    Two pages are read before the status is sent, so a short list is an ordinary response, with ordinary
    errors. A later failure breaks the connection, so a client cannot mistake it for the end of the list.
    """
    first = await anext(pages, None)
    second = None if first is None else await anext(pages, None)
    if first is None or second is None:
        return json_response(body_with(first or []))

    async def chunks() -> AsyncIterator[bytes]:
        list_key = next(iter(body_with([])))
        head = [*first, *second]
        yield encode({list_key: head}).removesuffix(b"]}")
        comma = b"," if head else b""
        async for page in pages:
            if page:
                yield comma + encode(page)[1:-1]  # The items without their brackets.
                comma = b","
        other_fields = {key: value for key, value in body_with([]).items() if key != list_key}
        yield b"]," + encode(other_fields).removeprefix(b"{") if other_fields else b"]}"

    return _StreamedJsonResponse(chunks())
