"""Classifies a cloud's error responses by what an action should do next."""

from stoker_hot.values import Json
from stoker_resources.contract import ActionFailed

_QUOTA_WORDS = ("quota", "limitexceeded", "maximum number of")
_LONGEST_MESSAGE = 1000


class CloudObjectNotFound(ActionFailed):
    """A service responded 404, or no object has the requested name."""


class TransientCloudError(ActionFailed):
    """The request failed, and may succeed if it is repeated later."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, retry=True)


class CloudOutcomeUnknown(TransientCloudError):
    """A transient error after which the request may or may not have taken effect."""


def error_for_response(service: str, status: int, body: Json) -> ActionFailed:
    """Return the exception for an error response. A quota error is final, whatever its status."""
    message = _message(body)[:_LONGEST_MESSAGE]
    reason = f"The {service} service answered {status}: {message}"
    if status in (403, 409, 413) and any(word in message.lower() for word in _QUOTA_WORDS):
        return ActionFailed(reason)
    if status == 404:
        return CloudObjectNotFound(reason)
    if status in (409, 429):
        return TransientCloudError(reason)
    return CloudOutcomeUnknown(reason) if status >= 500 else ActionFailed(reason)


def _message(body: Json) -> str:
    """Return the message in an error body. Each service wraps it in a different key."""
    if isinstance(body, dict):
        for holder in (body, *body.values()):
            if isinstance(holder, dict) and (text := holder.get("message") or holder.get("faultstring")):
                return str(text)
    return " ".join(str(body).split())
