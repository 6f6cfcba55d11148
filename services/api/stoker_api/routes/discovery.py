"""The routes that describe the API's versions, the build, the caller and the services."""

from fastapi import Request

from stoker_api.http.dependencies import Admin, Context, Reader, links_of
from stoker_api.http.paths import PROJECT
from stoker_api.http.responses import (
    EmptyResponse,
    JsonResponse,
    json_response,
)
from stoker_api.http.routing import NO_TOKEN, new_router
from stoker_api.schemas.responses.common import link
from stoker_api.schemas.responses.discovery import (
    ApiVersion,
    ApiVersionListResponse,
    ApiVersionResponse,
    BuildResponse,
    CallerResponse,
    ServiceListResponse,
)
from stoker_api.services import discovery

router = new_router("service")


def _version(request: Request) -> ApiVersion:
    return {"id": "v1.0", "status": "CURRENT", "links": [link(f"{links_of(request).root}/v1/")]}


@router.get("/", status_code=300, openapi_extra=NO_TOKEN)
async def list_versions(request: Request) -> JsonResponse[ApiVersionListResponse]:
    """List the versions of the API."""
    return json_response({"versions": [_version(request)]}, 300)


@router.get("/v1", openapi_extra=NO_TOKEN)
@router.get("/v1/", include_in_schema=False)
async def show_version(request: Request) -> JsonResponse[ApiVersionResponse]:
    """Show version 1 of the API."""
    return json_response({"version": _version(request)})


@router.get("/healthcheck", openapi_extra=NO_TOKEN)
@router.head("/healthcheck", include_in_schema=False)
async def check_health() -> EmptyResponse:
    """Answer 200 while this process serves requests. Load balancers that were set up for Heat ask here."""
    return EmptyResponse()


@router.get("/whoami")
async def show_caller(caller: Reader) -> JsonResponse[CallerResponse]:
    """Show the token's project, role and user."""
    return json_response({"project": caller.project, "role": caller.role, "name": caller.user})


@router.get(PROJECT + "/build_info")
async def show_build(_: Reader) -> JsonResponse[BuildResponse]:
    """Show the server's release."""
    release = discovery.release()
    return json_response({"api": {"revision": release}, "engine": {"revision": release}})


@router.get(PROJECT + "/services")
async def list_running_services(context: Context, _: Admin) -> JsonResponse[ServiceListResponse]:
    """List the service processes. Only an admin may."""
    return json_response({"services": await discovery.list_running_services(context)})
