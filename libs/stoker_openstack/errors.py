"""Classifies a cloud's error responses by what an action should do next."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from stoker_hot.values import Json
from stoker_openstack.service import Service
from stoker_resources.contract import ActionFailed

_QUOTA_WORDS = ("quota", "limitexceeded", "maximum number of")
_MESSAGE_KEYS = ("message", "faultstring", "description", "error_message", "detail")
_LONGEST_MESSAGE = 1000
LONGEST_RETRY_AFTER_SECONDS = 300.0


class Response(NamedTuple):
    """A service's answer to one request."""

    status: int
    headers: Mapping[str, str]
    """Its keys are in lower case."""
    body: Json
    """The decoded JSON, or else the text."""
    content: bytes = b""
    """The body as it was sent."""


class CloudError(ActionFailed):
    """A service has refused a request with the HTTP status `status`, which is 0 if there was no response."""

    def __init__(self, reason: str, status: int = 0) -> None:
        super().__init__(reason)
        self.status = status


class ServiceNotInCatalog(ActionFailed):
    """The cloud does not offer a service."""


class CloudObjectNotFound(CloudError):
    """A service responded 404, or no object has the requested name."""


class TransientCloudError(CloudError):
    """The request failed, and may succeed if it is repeated after at least `retry_after` seconds."""

    def __init__(self, reason: str, status: int = 0, retry_after: float = 0) -> None:
        super().__init__(reason, status)
        self.retry = True
        self.retry_after = retry_after


class CloudOutcomeUnknown(TransientCloudError):
    """A transient error after which the request may or may not have taken effect."""


def error_for_response(service: Service, call: str, response: Response) -> CloudError:
    """Return the exception for the error response to a call such as `GET /networks`.

    A quota error is final, whatever its status.
    """
    status, message = response.status, _message(response.body)[:_LONGEST_MESSAGE]
    reason = f"The {service.catalog_type} service answered {status} to {call}: {message}"
    retry_after = _retry_after(response.headers.get("retry-after", ""))
    if status in (403, 409, 413) and any(word in message.lower() for word in _QUOTA_WORDS):
        return CloudError(reason, status)
    if status == 404:
        return CloudObjectNotFound(reason, status)
    if status == 429 or (status == 409 and service.conflict_is_transient) or (status == 413 and retry_after):
        return TransientCloudError(reason, status, retry_after)
    if status >= 500 and status != 501:
        return CloudOutcomeUnknown(reason, status, retry_after)
    return CloudError(reason, status)


def _retry_after(header: str) -> float:
    """Return the seconds that a `Retry-After` header asks for, as a number or as a date; 0 if it has none."""
    from email.utils import parsedate_to_datetime

    try:
        seconds = (
            float(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
    return min(max(seconds, 0), LONGEST_RETRY_AFTER_SECONDS)


def _message(body: Json) -> str:
    """Return the message in an error body. Each service wraps it in a different key."""
    for holder in (body, *body.values()) if isinstance(body, dict) else ():
        for key in _MESSAGE_KEYS if isinstance(holder, dict) else ():
            if isinstance(text := holder.get(key), str) and text:
                return text
    return " ".join(str(body).split())
