"""What a cloud's refusal means for the action that met it."""

from stoker_hot.values import Json
from stoker_resources.contract import ActionFailed

_QUOTA_WORDS = ("quota", "limitexceeded", "maximum number of")
_LONGEST_MESSAGE = 1000


class CloudObjectNotFound(ActionFailed):
    """A 404, or a name that nothing has."""


class TransientCloudError(ActionFailed):
    """The call changed nothing, and may pass later."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason, retry=True)


class CloudOutcomeUnknown(TransientCloudError):
    """The call may or may not have taken effect."""


def error_for_response(service: str, status: int, body: Json) -> ActionFailed:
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
    """Each service wraps its message in another key."""
    if isinstance(body, dict):
        for holder in (body, *body.values()):
            if isinstance(holder, dict) and (text := holder.get("message") or holder.get("faultstring")):
                return str(text)
    return " ".join(str(body).split())
