"""Refusals, and the body in which Heat's clients look for their cause."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import ClassVar

from stoker_hot.values import JsonMap


class ApiError(Exception):
    """`kind` is the body's `error.type`; some clients branch on it."""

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

    def body(self) -> JsonMap:
        body = error_body(self.status, self.kind, self.message)
        if self.diagnostics:
            body["error"]["diagnostics"] = list(self.diagnostics)
        return body


class BadRequest(ApiError):
    status = 400
    default_kind = "HTTPBadRequest"


class NotSupported(BadRequest):
    """The request is well formed, but the state of its target rules it out."""

    default_kind = "NotSupported"


class OverLimit(BadRequest):
    default_kind = "RequestLimitExceeded"


class Unauthorized(ApiError):
    status = 401
    default_kind = "HTTPUnauthorized"
    headers: ClassVar[dict[str, str]] = {"WWW-Authenticate": 'Token realm="stoker"'}


class Forbidden(ApiError):
    status = 403
    default_kind = "Forbidden"


class NotFound(ApiError):
    status = 404
    default_kind = "EntityNotFound"


class Conflict(ApiError):
    status = 409
    default_kind = "ActionInProgress"


class TooManyRequests(ApiError):
    status = 429
    default_kind = "RequestLimitExceeded"
    headers: ClassVar[dict[str, str]] = {"Retry-After": "60"}


class Unavailable(ApiError):
    status = 503
    default_kind = "HTTPServiceUnavailable"
    headers: ClassVar[dict[str, str]] = {"Retry-After": "2"}


def error_body(status: int, kind: str, message: str) -> JsonMap:
    known = HTTPStatus(status)
    return {
        "code": status,
        "title": known.phrase,
        "explanation": f"{known.description}.",
        "error": {"type": kind, "message": message, "traceback": None},
    }


def quoted(value: object, most: int = 200) -> str:
    """A user's text for a message, cut short if need be."""
    text = str(value)
    return f'"{text}"' if len(text) <= most else f'"{text[:most]}..."'


def traceback_without_message(error: BaseException) -> str:
    """A traceback for the log, without the error's message, which may quote a hidden value."""
    from traceback import format_tb

    return "".join(format_tb(error.__traceback__, -25)) + type(error).__name__
