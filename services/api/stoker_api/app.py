"""The web application: its routes, its errors and its OpenAPI document."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from stoker_api import dashboard, openapi
from stoker_api.errors import BadRequest, error_body, quoted
from stoker_api.http.middleware import RequestMiddleware
from stoker_api.http.responses import error_response, json_response
from stoker_api.routes import (
    actions,
    catalog,
    definitions,
    discovery,
    events,
    lookup,
    previews,
    resources,
    signals,
    snapshots,
    software,
    stack_list,
    stacks,
    views,
)
from stoker_api.services.context import ApiContext

# Routes are tried in order: the busiest come first, and `lookup` follows the fixed names that it would hide.
_FAMILIES = (
    stacks, events, resources, stack_list, previews, lookup, actions, signals, definitions, snapshots,
    software, catalog, discovery, views,
)  # fmt: skip


def build_app(context: ApiContext) -> FastAPI:
    # FastAPI's own telemetry would record whole URLs, and a signed one is a secret.
    app = FastAPI(
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.context = context
    for family in _FAMILIES:
        app.include_router(family.router)
    openapi.serve(app)
    dashboard.mount(app)
    app.add_exception_handler(HTTPException, _no_route)
    app.add_exception_handler(RequestValidationError, _bad_parameter)
    app.add_middleware(RequestMiddleware)
    return app


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    message = {
        404: f"There is nothing at {quoted(request.scope['path'])}.",
        405: f"{quoted(request.scope['path'])} does not take the method {request.method}.",
    }.get(error.status_code, error.detail)
    return json_response(
        error_body(error.status_code, "HTTPException", message), error.status_code, error.headers
    )


async def _bad_parameter(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    problems = (
        f"The {item['loc'][0]} parameter {quoted(item['loc'][1])}: {item['msg']}." for item in error.errors()
    )
    return error_response(BadRequest("\n".join(problems)))
