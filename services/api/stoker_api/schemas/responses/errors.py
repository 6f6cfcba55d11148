"""The body of every error response."""

from http import HTTPStatus
from typing import Literal, NotRequired, TypedDict


class TemplateDiagnostic(TypedDict):
    """An error or a warning about a template, with its position."""

    severity: Literal["error", "warning"]
    message: str
    file: str
    path: str
    line: int | None
    column: int | None
    excerpt: str
    suggestion: str
    included_from: list[str]
    kind: str


class ErrorDetail(TypedDict):
    """The cause of an error. Clients may rely on `type`, but the words of `message` may change.

    `plan_id` names the plan that was made from a request which needs approval.
    """

    type: str
    message: str
    traceback: None
    diagnostics: NotRequired[list[TemplateDiagnostic]]
    plan_id: NotRequired[str]


class ErrorResponse(TypedDict):
    """An error in the form that Heat's clients read. `code` repeats the HTTP status."""

    code: int
    title: str
    explanation: str
    error: ErrorDetail


def error_body(status: int, kind: str, message: str) -> ErrorResponse:
    """Build the body of an error response. `kind` becomes `error.type`."""
    http_status = HTTPStatus(status)
    return {
        "code": status,
        "title": http_status.phrase,
        "explanation": f"{http_status.description}.",
        "error": {"type": kind, "message": message, "traceback": None},
    }
