"""Waits out a database that is unavailable."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stoker_store.core.database import UNAVAILABLE

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_SECONDS = 0.25


async def retry_while_unavailable(what: str, call: Callable[[], Awaitable[T]]) -> T:
    """Call until the database answers, so `call` must be safe to repeat. An outage is logged once."""
    logged = False
    while True:
        try:
            return await call()
        except UNAVAILABLE as error:
            if not logged:
                log_outage(what, error)
            logged = True
        await asyncio.sleep(RETRY_SECONDS)


def log_outage(what: str, error: BaseException) -> None:
    log.warning("cannot %s; the database is unavailable (%s: %s)", what, type(error).__name__, error)
