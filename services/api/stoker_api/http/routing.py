"""Makes routers, and the parts of a route's OpenAPI description that FastAPI cannot infer."""

from collections.abc import Callable
from typing import Any, Final

from fastapi import APIRouter
from fastapi.routing import APIRoute
from msgspec import Struct

from stoker_api.errors import ApiError
from stoker_api.http.responses import JSON
from stoker_hot.values import JsonMap

SCHEMA_REFERENCE: Final = "#/components/schemas/{name}"

NO_TOKEN: Final[JsonMap] = {"security": []}
"""The `openapi_extra` of a route that needs no token."""


class _UnvalidatedRoute(APIRoute):
    """A route for whose return type FastAPI builds no pydantic model, which would slow the start-up."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["response_model"] = None
        super().__init__(path, endpoint, **options)


def new_router(tag: str) -> APIRouter:
    """Return a router whose routes have this tag, and their names as their operation ids.

    A route's name is that of its function, unless the route gives a `name`. Generated clients call their
    functions after the operation ids, so do not rename a route.
    """
    return APIRouter(
        tags=[tag], route_class=_UnvalidatedRoute, generate_unique_id_function=lambda route: route.name
    )


def request_body(body_type: type[Struct] | None, *, required: bool = True) -> JsonMap:
    """Return the `openapi_extra` that declares a request body. With None, the body is any JSON value.

    Routes read their own bodies, so FastAPI cannot infer the type. List the type in `requests.BODY_TYPES`.
    """
    schema = {"$ref": SCHEMA_REFERENCE.format(name=body_type.__name__)} if body_type else {}
    return {"requestBody": {"required": required, "content": {JSON: {"schema": schema}}}}


def may_raise(*errors: type[ApiError]) -> dict[int | str, JsonMap]:
    """Return the `responses` that declare a route's own errors. `openapi.py` adds the common errors."""
    return {error.status: {"description": error.__doc__} for error in errors}
