"""The middleware that passes requests for stacks that Stoker does not hold on to Heat."""

import logging
import re
from typing import Final
from urllib.parse import quote, unquote

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from stoker_api.auth import Caller
from stoker_api.errors import Unavailable
from stoker_api.http.bodies import read_template_body
from stoker_api.http.dependencies import context_of, identify, links_of
from stoker_api.http.responses import json_response
from stoker_api.services import audit, heat_stacks
from stoker_api.services.heat_client import LOCAL_HEADER
from stoker_runtime.audit import Details
from stoker_store.core.database import UNAVAILABLE

_ID: Final = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_STACK_PATH: Final = re.compile(
    r"/v1/(?P<project>[^/]+)/stacks/(arn:openstack:heat::[^:/]*:stacks/)?"
    rf"(?P<name>[^/]+)(/(?P<id>{_ID}))?"
    r"(?P<rest>/(resources|events|template|actions|environment|files|outputs|snapshots|preview|export|abandon)"
    r"(/.*)?)?"
)
"""The paths of one stack that Heat has too."""
_FIXED_ROUTES: Final = (("GET", "detail"), ("POST", "preview"))
_FORWARD_ACTION: Final = "heat.forward"
_URL_CHARACTERS: Final = "%&=+,:/"

log = logging.getLogger(__name__)


def lists_heat_stacks(request: Request, caller: Caller) -> bool:
    """Return whether a list of stacks includes those that Heat holds."""
    return heat_stacks.can_reach(context_of(request), caller) and LOCAL_HEADER not in request.headers


class HeatProxyMiddleware:
    """Answers a request for one of Heat's stacks with Heat's answer, and leaves all others to the routes."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response = await _answer(Request(scope, receive))
        await (response or self._app)(scope, receive, send)


async def _answer(request: Request) -> Response | None:
    """Return the response to a request that names one of Heat's stacks, and None for any other."""
    path = _STACK_PATH.fullmatch(request.scope["path"])
    if path is None or LOCAL_HEADER in request.headers or {".", ".."} & set(path[0].split("/")):
        return None
    if (request.method, path["name"]) in _FIXED_ROUTES and not (path["id"] or path["rest"]):
        return None
    context = context_of(request)
    caller = await identify(request)
    if not heat_stacks.can_reach(context, caller):
        return None
    caller = caller.authorize("reader" if request.method == "GET" else "member", path["project"])
    name_or_id = path["id"] or path["name"]
    if await heat_stacks.is_held_here(context, caller, name_or_id):
        return None
    request.state.caller = caller
    query = quote(request.scope["query_string"], safe=_URL_CHARACTERS)
    query = f"?{query}" if query else ""
    if copy := await heat_stacks.copy_of(context, caller, name_or_id):  # It has moved, and has a new id.
        stack_url = links_of(request).stack(copy.project, copy.name, copy.id)
        return _redirect(stack_url + quote(path["rest"] or "", errors="replace") + query)
    raw_path = quote(request.scope["raw_path"], safe=_URL_CHARACTERS)
    if unquote(raw_path) != path[0]:
        return None
    part = (path["rest"] or "/").split("/")[1]
    if part != "export" and (request.method in ("GET", "HEAD") or part == "preview"):
        return await _pass_on(request, caller, raw_path + query)
    request.state.action, request.state.stack_name_or_id = _FORWARD_ACTION, name_or_id
    details = {"method": request.method, "requested_stack": path["name"], "path": path["rest"]}
    try:
        response = await _pass_on(request, caller, raw_path + query)
    except Unavailable:  # Heat may have received the request.
        await _record_forwarded(request, caller, {**details, "status": None})
        raise
    if not 300 <= response.status_code < 500:  # A redirect changes nothing, and a 4xx is a refusal.
        await _record_forwarded(request, caller, {**details, "status": response.status_code})
    return response


async def _record_forwarded(request: Request, caller: Caller, details: Details) -> None:
    """Record a change or an export that was passed on. Heat has acted, so an outage only gives a warning."""
    try:
        async with context_of(request).db.connection() as connection:
            await audit.record(connection, caller, _FORWARD_ACTION, details=details)
    except UNAVAILABLE as error:
        log.warning("A request that was passed on to Heat has no audit record: %s", type(error).__name__)


async def _pass_on(request: Request, caller: Caller, target: str) -> Response:
    links, body = links_of(request), await read_template_body(request)
    answer = await heat_stacks.send(context_of(request), caller, request.method, target, body)
    location = heat_stacks.own_url(answer.headers.get("location", ""), links)
    if 300 <= answer.status < 400 and location:
        return _redirect(location)
    headers = {"Location": location} if location else {}
    if b'"links"' in answer.body and (parsed := await heat_stacks.with_own_links(answer, links)) is not None:
        return json_response(parsed, answer.status, headers)
    is_json = answer.headers.get("content-type", "").startswith("application/json")
    return Response(answer.body, answer.status, headers, "application/json" if is_json else "text/plain")


def _redirect(location: str) -> Response:
    return json_response({"location": location}, 302, {"Location": location})
