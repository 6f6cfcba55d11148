"""Waits for conditions. Tests never wait for a fixed time, so a loaded machine only makes them slower."""

import asyncio
import inspect
import time

WAIT_TIMEOUT_SECONDS = 90


def eventually(condition, description="", timeout=WAIT_TIMEOUT_SECONDS):
    """Poll `condition()` until it returns a true value, and return that value.

    `description` names the condition in the failure's message. If it is a function, it is called on failure.
    """
    started = time.monotonic()
    while not (value := condition()):
        time.sleep(_next_delay(started, timeout, description or _source_location(condition)))
    return value


async def eventually_async(condition, description="", timeout=WAIT_TIMEOUT_SECONDS):
    """Like `eventually`, for async tests. The condition may be async too."""
    started = time.monotonic()
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        await asyncio.sleep(_next_delay(started, timeout, description or _source_location(condition)))


def _next_delay(started, timeout, description):
    """Return the delay before the next poll, or fail if the time is up."""
    waited = time.monotonic() - started
    assert waited < timeout, (
        f"Still waiting after {timeout} s for: {description() if callable(description) else description}"
    )
    return min(0.25, 0.01 + waited / 10)


def _source_location(condition):
    code = getattr(condition, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
