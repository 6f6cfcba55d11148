"""Helpers for stopping a service. One `asyncio.Event` tells all of the service's loops to stop."""

import asyncio
import signal
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import Any


def stop_on_signals(numbers: Iterable[int] = (signal.SIGTERM, signal.SIGINT)) -> asyncio.Event:
    """Return an event that is set when the process receives any of these signals."""
    stop = asyncio.Event()
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Wait up to `seconds` for the event, and return whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def run_until(stop: asyncio.Event, *loops: Awaitable[object]) -> None:
    """Run the loops until `stop` is set or one loop ends. Then cancel the rest, and raise any error."""
    tasks = [asyncio.ensure_future(work) for work in (stop.wait(), *loops)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    for task in done:
        task.result()


async def cancel(*tasks: "asyncio.Future[Any]") -> None:
    """Cancel the tasks, wait for them to end, and ignore their errors."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
