"""The planner: turns commands and outcomes into rows, tasks and events."""

import asyncio
import sys
from collections.abc import Callable

from stoker_bus.bus import Bus, Consumer
from stoker_bus.messages import INBOX
from stoker_hot.schema import Catalog
from stoker_planner.held import Tools
from stoker_planner.planner import Planner
from stoker_resources.registry import load_catalog
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import run_until
from stoker_store.outages import connect, persist

LEASE_SHARE = 2 / 3
"""Of an executor's lease. Mistaking a planner for dead costs only a reload, and its successor needs time."""


async def run(
    settings: Settings,
    bus: Bus,
    stop: asyncio.Event,
    ready: Callable[[], None],
    catalog: Catalog | None = None,
) -> None:
    """`catalog` stands in for the installed types' schemas."""
    if (database := await connect(settings, "planner", 10, stop)) is None:
        return
    # While a large tree's thread computes, each of the loop's system calls waits this long to go on.
    sys.setswitchinterval(0.001)
    tools = Tools(database.vault, catalog or load_catalog(), settings.template_limits, settings.sweep_seconds)
    planner = Planner(database, bus, tools, settings.lease_seconds * LEASE_SHARE)
    try:
        await run_until(stop, persist("take a lease", planner.renew_lease))
        async with bus.consume([INBOX], "planner") as consumer:
            ready()
            try:
                await run_until(stop, planner.serve(), _listen(consumer, planner))
            finally:
                await planner.resign()
    finally:
        await database.close()


async def _listen(consumer: Consumer, planner: Planner) -> None:
    while True:
        for message in await consumer.poll():
            planner.poke(message.root_id, announced=True)
        consumer.commit()
