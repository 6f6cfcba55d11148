"""Outlasting a database that is away."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import wait_for
from stoker_store.database import UNAVAILABLE, Database, open_database
from stoker_store.vault import Vault

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_SECONDS = 0.25


async def persist(what: str, call: Callable[[], Awaitable[T]]) -> T:
    """Calls until the database answers, so `call` must be safe to repeat. An outage is logged once."""
    failed = False
    while True:
        try:
            return await call()
        except UNAVAILABLE as error:
            if not failed:
                report(what, error)
            failed = True
        await asyncio.sleep(RETRY_SECONDS)


def report(what: str, error: BaseException) -> None:
    log.warning("cannot %s; the database is away (%s: %s)", what, type(error).__name__, error)


async def connect(settings: Settings, name: str, size: int, stop: asyncio.Event) -> Database | None:
    """A pool for a service's keyed statements, once the database is up. None if `stop` came first."""
    settings.require("database_url", "encryption_keys")
    vault, failed = Vault(settings.encryption_keys), False
    while True:
        try:
            timeout = settings.database_timeout_seconds
            return await open_database(
                settings.database_url, vault, name=name, size=size, timeout=timeout, by_key=True
            )
        except UNAVAILABLE as error:
            if not failed:
                report("start", error)
            failed = True
        if await wait_for(stop, RETRY_SECONDS):
            return None
