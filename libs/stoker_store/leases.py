"""Liveness: one row for each start of a service, judged by the database's clock."""

import asyncio
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Final

from stoker_store.database import UNAVAILABLE, Connection, Database

EXECUTORS: Final = "stoker_executors"
"""The NOTIFY channel that tells executors to look at the rows now: a cancel, a signal, a hand-back."""

POOL_MEMORY_SECONDS: Final = 600.0
"""A pool counts as served for this long after its last executor was seen, so a restart fails nothing."""


async def open_lease(
    connection: Connection, service: str, seconds: float, pools: Sequence[str] = (), capacity: int = 0
) -> int:
    lease: int = await connection.fetchval(
        "INSERT INTO leases (service, host, pid, pools, capacity, expires_at)"
        " VALUES ($1, $2, $3, $4, $5, epoch() + $6) RETURNING id",
        service,
        socket.gethostname(),
        os.getpid(),
        pools,
        capacity,
        seconds,
    )
    return lease


async def renew_lease(connection: Connection, lease: int, seconds: float, running: int = 0) -> bool:
    """False once the lease has ended."""
    status = await connection.execute(
        "UPDATE leases SET renewed_at = epoch(), expires_at = epoch() + $2, running = $3"
        " WHERE id = $1 AND ended_at IS NULL",
        lease,
        seconds,
        running,
    )
    return status == "UPDATE 1"


async def end_lease(connection: Connection, lease: int) -> None:
    await connection.execute("UPDATE leases SET ended_at = epoch() WHERE id = $1 AND ended_at IS NULL", lease)


async def served_pools(connection: Connection) -> set[str]:
    """The default pool always counts: its work waits for an executor until its deadline."""
    rows = await connection.fetch(
        "SELECT DISTINCT unnest(pools) FROM leases WHERE renewed_at > epoch() - $1", POOL_MEMORY_SECONDS
    )
    return {"default", *(row[0] for row in rows)}


async def announce(database: Database, service: str, stop: asyncio.Event, every: float = 5) -> None:
    """Keeps a service that holds no work in the list of services, until `stop`."""
    lease = None
    while not stop.is_set():
        with suppress(*UNAVAILABLE):
            async with database.connection() as connection:
                if lease is None or not await renew_lease(connection, lease, 3 * every):
                    lease = await open_lease(connection, service, 3 * every)
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), every)
    if lease is not None:
        with suppress(*UNAVAILABLE):
            async with asyncio.timeout(1), database.connection() as connection:
                await end_lease(connection, lease)


async def count_peers(connection: Connection, pools: Sequence[str]) -> int:
    """The live executors that serve any of these pools."""
    peers: int = await connection.fetchval(
        "SELECT count(*) FROM leases"
        " WHERE service = 'executor' AND ended_at IS NULL AND expires_at > epoch() AND pools && $1",
        pools,
    )
    return peers
