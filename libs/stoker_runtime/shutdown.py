"""Stopping is one event, which every loop watches."""

import asyncio
import signal
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from typing import Any


def stop_on_signals(numbers: Iterable[int] = (signal.SIGTERM, signal.SIGINT)) -> asyncio.Event:
    """An event that any of these signals sets."""
    stop = asyncio.Event()
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Sleeps until the event is set, at most for `seconds`. Says whether it is set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def run_until(stop: asyncio.Event, *loops: Awaitable[object]) -> None:
    """Runs the loops until `stop` is set or one ends; then cancels the rest, and raises any error."""
    tasks = [asyncio.ensure_future(work) for work in (stop.wait(), *loops)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(*tasks)
    for task in done:
        task.result()


async def cancel(*tasks: "asyncio.Future[Any]") -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
