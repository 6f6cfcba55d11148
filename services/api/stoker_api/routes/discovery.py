"""The routes that describe the API's versions, the build, the caller and the services."""

from fastapi import APIRouter, Request, Response

from stoker_api.http.dependencies import (
    Admin,
    Context,
    Reader,
    links_of,
)
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import json_response
from stoker_api.links import link
from stoker_api.services import discovery
from stoker_hot.values import JsonMap

router = APIRouter(tags=["service"])


def _version(request: Request) -> JsonMap:
    return {"id": "v1.0", "status": "CURRENT", "links": [link(f"{links_of(request).root}/v1/")]}


@router.get("/", status_code=300, openapi_extra={"security": []})
async def list_versions(request: Request) -> Response:
    """List the versions of the API."""
    return json_response({"versions": [_version(request)]}, 300)


@router.get("/v1", openapi_extra={"security": []})
@router.get("/v1/", include_in_schema=False)
async def show_version(request: Request) -> Response:
    """Show version 1 of the API."""
    return json_response({"version": _version(request)})


@router.get("/whoami")
async def show_caller(caller: Reader) -> Response:
    """Show the token's project, role and user."""
    return json_response({"project": caller.project, "role": caller.role, "name": caller.user})


@router.get(PROJECT + "/build_info")
async def show_build(_: Reader) -> Response:
    """Show the server's release."""
    release = discovery.release()
    return json_response({"api": {"revision": release}, "engine": {"revision": release}})


@router.get(PROJECT + "/services")
async def list_running_services(context: Context, _: Admin) -> Response:
    """List the service processes. Only an admin may."""
    return json_response({"services": await discovery.list_running_services(context)})
