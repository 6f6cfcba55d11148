"""Runs services in this process: one in a cluster, all four in the embedded mode."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import asyncpg
import uvloop

from stoker_bus.bus import Bus
from stoker_cli.errors import CommandError
from stoker_runtime import metrics
from stoker_runtime.logs import log_context
from stoker_runtime.monitor import Readiness, monitored
from stoker_runtime.settings import Settings, SettingsError
from stoker_runtime.shutdown import cancel, wait_for
from stoker_store.database import UNAVAILABLE, Database, open_database
from stoker_store.migrate import SchemaError
from stoker_store.vault import Vault, VaultError

log = logging.getLogger(__name__)

T = TypeVar("T")

SERVICES = ("api", "planner", "executor", "reaper")
STOP_SECONDS = 20
PROBE_SECONDS = 30
_CONSUMERS = {"planner", "executor"}
_REFUSALS = (
    asyncpg.InvalidAuthorizationSpecificationError,
    asyncpg.InvalidCatalogNameError,
    asyncpg.InsufficientPrivilegeError,
    asyncpg.ClientConfigurationError,
)
"""Errors of the database that waiting does not cure."""


def run_async(work: Coroutine[Any, Any, T]) -> T:
    with operator_errors():
        return uvloop.run(work)


@contextmanager
def operator_errors() -> Iterator[None]:
    """Turns the faults of a set-up into one line, with no traceback."""
    try:
        yield
    except (SettingsError, SchemaError, VaultError) as error:
        raise CommandError(str(error)) from None
    except _REFUSALS as error:
        raise CommandError(f"STOKER_DATABASE_URL is refused: {error}") from None


async def connect_database(settings: Settings, name: str) -> Database:
    settings.require("database_url", "encryption_keys")
    return await open_database(
        settings.database_url,
        Vault(settings.encryption_keys),
        name=name,
        size=2,
        timeout=settings.database_timeout_seconds,
    )


class ServiceRunner:
    def __init__(self, names: Sequence[str], settings: Settings, bus: Bus, stop: asyncio.Event) -> None:
        self._services = {name: import_module(f"stoker_{name}.service") for name in names}
        self._settings = settings
        self._bus = bus
        self._stop = stop
        self._starting = set(names)

    async def run(self, on_ready: Callable[[], None] = lambda: None) -> None:
        """Returns after `stop`. If a service ends by itself, it stops the others and raises."""
        async with monitored(self._settings, self._readiness):
            if not await self._wait_for_database():
                return
            tasks = [asyncio.create_task(self._serve(name, on_ready)) for name in self._services]
            watcher = asyncio.create_task(self._watch_database())
            try:
                await self._stop.wait()
                _, late = await asyncio.wait(tasks, timeout=STOP_SECONDS)
            finally:
                await cancel(watcher, *tasks)
            if late:
                log.warning("Gave up waiting for a clean stop after %d s", STOP_SECONDS)
            for task in set(tasks) - late:
                task.result()

    async def _serve(self, name: str, on_ready: Callable[[], None]) -> None:
        try:
            with log_context(service=name):
                await self._services[name].run(
                    self._settings, self._bus, self._stop, partial(self._ready, name, on_ready)
                )
                if not self._stop.is_set():
                    raise CommandError(f"the {name} ended by itself")
                log.info("Stopped")
        finally:
            self._stop.set()

    def _ready(self, name: str, on_ready: Callable[[], None]) -> None:
        if name in self._starting:
            log.info("Started")
            self._starting.remove(name)
            if not self._starting:
                on_ready()

    async def _wait_for_database(self) -> bool:
        """So that the services and their database may start in any order."""
        reported = ""
        while problem := await self._database_problem():
            if reported != (reported := problem):
                log.warning("Waiting for PostgreSQL: %s", problem)
            if await wait_for(self._stop, 0.5):
                return False
        return True

    async def _database_problem(self) -> str:
        try:
            await (await connect_database(self._settings, "probe")).close()
        except _REFUSALS:
            raise
        except UNAVAILABLE as error:
            return repr(error)
        return ""

    async def _watch_database(self) -> None:
        metrics.DATABASE_REACHABLE.set(1)
        while self._settings.monitor_port:
            await asyncio.sleep(PROBE_SECONDS)
            metrics.DATABASE_REACHABLE.set(await self._database_reachable())

    async def _database_reachable(self) -> bool:
        try:
            return not await self._database_problem()
        except (SchemaError, *_REFUSALS):
            return False

    async def _readiness(self) -> Readiness:
        """The API accepts work without Kafka, so it stays ready through an outage of it."""
        checks = {"running": not self._starting and not self._stop.is_set(), "bus": self._bus.joined}
        checks["database"] = await self._database_reachable()
        needs_bus = not _CONSUMERS.isdisjoint(self._services)
        return Readiness(
            checks["running"] and checks["database"] and (checks["bus"] or not needs_bus), checks
        )
