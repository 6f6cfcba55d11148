"""Tests wait for conditions, never for time, so a loaded machine only makes them slower."""

import asyncio
import inspect
import time

PATIENCE_SECONDS = 90


def eventually(condition, what="", timeout=PATIENCE_SECONDS):
    """The first true value of `condition()`. `what` may be a function, which is called on failure."""
    started = time.monotonic()
    while not (value := condition()):
        time.sleep(_pause(started, timeout, what or _place(condition)))
    return value


async def soon(condition, what="", timeout=PATIENCE_SECONDS):
    """`eventually`, for async tests; the condition may be async too."""
    started = time.monotonic()
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        await asyncio.sleep(_pause(started, timeout, what or _place(condition)))


def _pause(started, timeout, what):
    waited = time.monotonic() - started
    assert waited < timeout, f"Still waiting after {timeout} s for: {what() if callable(what) else what}"
    return min(0.25, 0.01 + waited / 10)


def _place(condition):
    code = getattr(condition, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(condition)
