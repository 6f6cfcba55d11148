"""What a client asks first: the API's versions, the build, and whose token it holds."""

from functools import cache

from fastapi import APIRouter, Request, Response

from stoker_api.deps import PROJECT, Admin, Ctx, Reader, links_of
from stoker_api.encoding import iso_time
from stoker_api.links import link
from stoker_api.replies import reply
from stoker_hot.values import JsonMap
from stoker_store.api.services import Service, list_services

router = APIRouter(tags=["service"])


@cache
def release() -> str:
    from importlib.metadata import version

    return version("stoker")


def _version(request: Request) -> JsonMap:
    return {"id": "v1.0", "status": "CURRENT", "links": [link(f"{links_of(request).root}/v1/")]}


@router.get("/", status_code=300, openapi_extra={"security": []})
async def list_versions(request: Request) -> Response:
    return reply({"versions": [_version(request)]}, 300)


@router.get("/v1", openapi_extra={"security": []})
@router.get("/v1/", include_in_schema=False)
async def show_version(request: Request) -> Response:
    return reply({"version": _version(request)})


@router.get("/whoami")
async def show_caller(caller: Reader) -> Response:
    return reply({"project": caller.project, "role": caller.role, "name": caller.user})


@router.get(PROJECT + "/build_info")
async def show_build(_: Reader) -> Response:
    return reply({"api": {"revision": release()}, "engine": {"revision": release()}})


@router.get(PROJECT + "/services")
async def list_running_services(_: Admin, context: Ctx) -> Response:
    async with context.db.connection() as connection:
        return reply({"services": [_service(row) for row in await list_services(connection)]})


def _service(row: Service) -> JsonMap:
    return {
        "id": str(row.id),
        "engine_id": f"{row.host}:{row.pid}",
        "binary": f"stoker-{row.service}",
        "host": row.host,
        "hostname": row.host,
        "topic": ",".join(row.pools) or row.service,
        "report_interval": round(row.interval, 1),
        "created_at": iso_time(row.started_at),
        "updated_at": iso_time(row.renewed_at),
        "deleted_at": None,
        "status": "up" if row.alive else "down",
    }
