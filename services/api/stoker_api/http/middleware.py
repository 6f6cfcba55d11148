"""Around every request: its id and trace, metrics, and Heat's error body for whatever goes wrong."""

import logging
import re
import time
import uuid

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stoker_api.errors import ApiError, BadRequest, Unavailable, traceback_without_message
from stoker_api.http.responses import error_response
from stoker_runtime import metrics
from stoker_runtime.logs import log_context
from stoker_runtime.tracing import request_span
from stoker_store.core.database import UNAVAILABLE
from stoker_store.formats.errors import StorageError

_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_SIGNATURE = re.compile(rb"(/signed/\w+/[0-9a-f-]{36}/\d+/)[0-9a-f]{64}")

log = logging.getLogger(__name__)


class RequestMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_id, began, status = f"req-{uuid.uuid4()}", time.perf_counter(), 0
        method = scope["method"] if scope["method"] in _METHODS else "OTHER"

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                ours = [
                    (b"x-openstack-request-id", request_id.encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
                message["headers"] = [*dict(ours + list(message["headers"])).items()]
                metrics.REQUEST_SECONDS.observe(time.perf_counter() - began)
            elif "body" in message and _is_reader(scope):
                message["body"] = _SIGNATURE.sub(rb"\1" + b"*" * 64, message["body"])
            await send(message)

        parent = Headers(scope=scope).get("traceparent")
        with log_context(request_id=request_id), request_span(method, parent) as trace:
            scope.setdefault("state", {})["trace"] = trace
            try:
                if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                    await error_response(BadRequest("The URL holds a NUL character."))(
                        scope, receive, stamped
                    )
                else:
                    await self._app(scope, receive, stamped)
            except ClientDisconnect:
                return
            except Exception as error:
                answer = error_response(_explained(error, request_id))
                if not status:  # Otherwise the server breaks the connection, as the reply is unfinished.
                    await answer(scope, receive, stamped)
            _record(scope, method, status)


def _is_reader(scope: Scope) -> bool:
    """A signed URL would let a reader act. It can turn up in any reply: an attribute, an output, an id."""
    caller = scope["state"].get("caller")
    return caller is not None and not caller.has_role("member")


def _explained(error: Exception, request_id: str) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, UNAVAILABLE):
        log.warning("The database did not answer: %s", type(error).__name__)
        return Unavailable("The database did not answer. Try again shortly.")
    if isinstance(error, StorageError):
        log.error("The database cannot be read: %s", error)
        return Unavailable(f"The server cannot read its database: {error}.")
    log.error("A request failed", extra={"exception": traceback_without_message(error)})
    return ApiError(f"The server failed. Its log has the cause, under {request_id}.")


def _record(scope: Scope, method: str, status: int) -> None:
    """By the route's pattern, never the URL: a signed one is a secret."""
    route = getattr(scope.get("route"), "path_format", "none")
    metrics.REQUESTS.labels(method, route, status).inc()
    level = logging.DEBUG if method in ("GET", "HEAD") else logging.INFO
    if log.isEnabledFor(level):
        named = scope.get("path_params", {})
        ids = {name: named[name] for name in ("project", "stack_id", "root_id") if name in named}
        log.log(level, "%s %s: %d", method, route, status, extra=ids)
