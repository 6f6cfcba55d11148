"""Describes this installation: its release and its running services."""

from functools import cache
from importlib.metadata import version

from stoker_api.encoding import iso_time
from stoker_api.schemas.responses.discovery import ServiceProcess
from stoker_api.services.context import ApiContext
from stoker_store.api.services import ServiceInfo, list_services


@cache
def release() -> str:
    """Return the version of the installed package."""
    return version("stoker")


async def list_running_services(context: ApiContext) -> list[ServiceProcess]:
    async with context.db.connection() as connection:
        return [_service(row) for row in await list_services(connection)]


def _service(row: ServiceInfo) -> ServiceProcess:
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
