"""The errors that the API responds with, one class for each HTTP status or common error type."""

from collections.abc import Sequence
from typing import ClassVar

from stoker_hot.values import JsonMap


class ApiError(Exception):
    """An error that becomes the response. The base class stands for a failure of the server itself.

    `kind` becomes the body's `error.type`. Clients branch on it, so its values are public.
    """

    status: ClassVar[int] = 500
    default_kind: ClassVar[str] = "InternalError"
    headers: ClassVar[dict[str, str]] = {}

    def __init__(self, message: str, kind: str = "", diagnostics: Sequence[JsonMap] = ()) -> None:
        super().__init__(message, kind, diagnostics)
        self.message = message
        self.kind = kind or self.default_kind
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return self.message


class BadRequest(ApiError):
    """The request, or a template in it, is not valid."""

    status = 400
    default_kind = "HTTPBadRequest"


class NotSupported(BadRequest):
    """The request is well formed, but the server's settings or the state of its target rule it out."""

    default_kind = "NotSupported"


class OverLimit(BadRequest):
    """The request exceeds a limit on size, count, time or memory."""

    default_kind = "RequestLimitExceeded"


class Unauthorized(ApiError):
    """The token is missing, unknown, expired or revoked."""

    status = 401
    default_kind = "HTTPUnauthorized"
    headers: ClassVar[dict[str, str]] = {"WWW-Authenticate": 'Token realm="stoker"'}


class Forbidden(ApiError):
    """The token's role or project, or the URL's signature, does not allow the request."""

    status = 403
    default_kind = "Forbidden"


class NotFound(ApiError):
    """Something that the request names does not exist."""

    status = 404
    default_kind = "EntityNotFound"


class RequestTimeout(ApiError):
    """The request's body did not arrive in time."""

    status = 408
    default_kind = "HTTPRequestTimeout"
    headers: ClassVar[dict[str, str]] = {"Connection": "close"}


class Conflict(ApiError):
    """The request conflicts with an operation in progress, a safeguard, or the name of another stack."""

    status = 409
    default_kind = "ActionInProgress"


class Protected(Conflict):
    """The request would delete, replace or rebuild something that is protected."""

    default_kind = "Protected"


class ApprovalRequired(Conflict):
    """The stack accepts this request only as an approved plan. `plan_id` names the plan made from it."""

    default_kind = "ApprovalRequired"
    plan_id: str | None = None


class TooManyRequests(ApiError):
    """The resource has had too many signals in the last hour."""

    status = 429
    default_kind = "RequestLimitExceeded"
    headers: ClassVar[dict[str, str]] = {"Retry-After": "60"}


class Unavailable(ApiError):
    """The server is busy, or cannot reach a service that it needs. The request may be sent again."""

    status = 503
    default_kind = "HTTPServiceUnavailable"
    headers: ClassVar[dict[str, str]] = {"Retry-After": "2"}


def quoted(value: object, max_characters: int = 200) -> str:
    """Put a client's text in quotes for a message, and truncate the text if it is long."""
    text = str(value)
    return f'"{text}"' if len(text) <= max_characters else f'"{text[:max_characters]}..."'


def traceback_without_message(error: BaseException) -> str:
    """Format a traceback for the log. The error's message is left out: it may quote a hidden value."""
    from traceback import format_tb

    return "".join(format_tb(error.__traceback__, -25)) + type(error).__name__
