"""The executor: runs resource actions, under one lease after another."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress

from stoker_bus.bus import Bus
from stoker_bus.messages import TasksQueued, tasks_topic
from stoker_executor.backlog import Backlog, Limits
from stoker_executor.shift import Executor, Shift
from stoker_executor.watchdog import Watchdog
from stoker_resources.contract import ResourceType
from stoker_resources.registry import load_types
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import cancel, run_until, wait_for
from stoker_store import leases
from stoker_store.database import Line
from stoker_store.outages import RETRY_SECONDS, connect, persist
from stoker_store.work import Hint

log = logging.getLogger(__name__)

MOST_HINTS = 500_000
FAREWELL_SECONDS = 3.0
"""If the database does not take the work back by then, the reaper will."""


async def run(
    settings: Settings,
    bus: Bus,
    stop: asyncio.Event,
    ready: Callable[[], None],
    types: Mapping[str, type[ResourceType]] | None = None,
) -> None:
    """`types` stands in for the installed ones."""
    async with AsyncExitStack() as stack:
        databases = []
        for name, size in (("executor", 5), ("types", settings.database_connections)):
            if (database := await connect(settings, name, size, stop)) is None:
                return
            stack.push_async_callback(database.close)
            databases.append(database)
        topics = [tasks_topic(pool) for pool in settings.pools]
        group = ".".join(["executor", *sorted(settings.pools)])
        executor = Executor(
            settings=settings,
            database=databases[0],
            claims=Line(databases[0]),
            results=Line(databases[0]),
            host_database=databases[1],
            bus=bus,
            consumer=await stack.enter_async_context(bus.consume(topics, group)),
            types=_instances(load_types() if types is None else types),
            backlog=Backlog(_limits(settings)),
            watchdog=Watchdog(settings.blocked_seconds),
            wanted=asyncio.Event(),
        )
        stack.enter_context(executor.watchdog.armed())
        stack.push_async_callback(cancel, asyncio.create_task(_listen(executor)))
        while not stop.is_set():
            await _work_a_shift(executor, stop, ready)
            await wait_for(stop, RETRY_SECONDS)


async def _work_a_shift(executor: Executor, stop: asyncio.Event, ready: Callable[[], None]) -> None:
    settings = executor.settings
    shifts: list[Shift] = []

    async def begin() -> None:
        async with executor.database.connection() as connection:
            opened_at = time.monotonic()
            lease = await leases.open_lease(
                connection, "executor", settings.lease_seconds, settings.pools, settings.executor_capacity
            )
        shifts.append(Shift(executor, lease, opened_at))

    await run_until(stop, persist("take a lease", begin))
    for shift in shifts:
        ready()
        await shift.work(stop)
        farewell = asyncio.create_task(shift.hand_back())
        await run_until(stop, asyncio.shield(farewell))
        with suppress(TimeoutError):
            await asyncio.wait_for(farewell, FAREWELL_SECONDS)


async def _listen(executor: Executor) -> None:
    while True:
        for message in await executor.consumer.poll():
            if isinstance(message, TasksQueued):
                root_id, about = message.root_id, (message.project, message.type, message.pool)
                executor.offer([Hint(root_id, task_id, *about) for task_id in message.task_ids])
        executor.backlog.shed(MOST_HINTS)


def _limits(settings: Settings) -> Limits:
    pairs = [limit.split("=") for limit in settings.type_limits]
    return Limits(
        settings.executor_capacity, settings.project_limit, {glob: int(most) for glob, most in pairs}
    )


def _instances(types: Mapping[str, type[ResourceType]]) -> dict[str, ResourceType]:
    instances = {}
    for name, kind in types.items():
        try:
            instances[name] = kind()
        except Exception:
            log.exception("the type %s cannot start, so it is left out", name)
    return instances
