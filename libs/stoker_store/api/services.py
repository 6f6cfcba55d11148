"""Lists the services, from their leases."""

from typing import NamedTuple

from stoker_store.core.database import Connection


class ServiceInfo(NamedTuple):
    """One start of a service."""

    id: int
    service: str
    host: str
    pid: int
    pools: list[str]
    started_at: float
    renewed_at: float
    interval: float
    alive: bool


async def list_services(connection: Connection) -> list[ServiceInfo]:
    """Return the services that have not stopped, and those that were lost in the last hour."""
    rows = await connection.fetch(
        """
        SELECT id, service, host, pid, pools, started_at, renewed_at, (expires_at - renewed_at) / 3,
            ended_at IS NULL AND expires_at > epoch()
        FROM leases WHERE (ended_at IS NULL OR reaped IS NOT NULL) AND renewed_at > epoch() - 3600
        ORDER BY service, id DESC LIMIT 10000
        """
    )
    return [ServiceInfo(*row) for row in rows]
