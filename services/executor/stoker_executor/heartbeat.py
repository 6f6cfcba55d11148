"""Renews the lease from a thread of its own, so that a busy event loop is never mistaken for a dead one."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from stoker_executor.watchdog import Watchdog
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import run_until
from stoker_store import leases
from stoker_store.database import UNAVAILABLE, Connection, open_connection
from stoker_store.outages import RETRY_SECONDS

log = logging.getLogger(__name__)

BEATS_PER_LEASE = 6


class Heartbeat:
    """Its connection also listens for the notices that send executors to look at their rows."""

    def __init__(
        self, settings: Settings, lease: int, opened_at: float, watchdog: Watchdog, alert: Callable[[], None]
    ) -> None:
        self.lease = lease
        self.running = 0
        self.connections = 0
        """It grows after each outage, in which commits may have gone unanswered."""
        self._settings = settings
        self._watchdog = watchdog
        self._valid_until = opened_at + settings.lease_seconds
        self._lost = False
        self._main = asyncio.get_running_loop()
        self._alert = alert
        self._loop = asyncio.new_event_loop()
        self._stop = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)

    @property
    def lost(self) -> bool:
        """Once true it stays so, because actions are dropped on its word."""
        if not self._lost and time.monotonic() > self._valid_until:
            self._lose()
        return self._lost

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with suppress(RuntimeError):  # The thread has already ended.
            self._loop.call_soon_threadsafe(self._stop.set)

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(run_until(self._stop, self._connect(), self._watchdog.watch()))
        except Exception:
            log.exception("the heartbeat failed")
        finally:
            self._lose()
            self._loop.close()

    async def _connect(self) -> None:
        url, timeout = self._settings.database_url, self._settings.lease_seconds / 2
        while not self.lost:
            with suppress(*UNAVAILABLE):
                connection = await open_connection(url, "heartbeat", timeout)
                try:
                    await self._beat(connection)
                finally:
                    connection.terminate()
            await asyncio.sleep(RETRY_SECONDS)

    async def _beat(self, connection: Connection) -> None:
        # A renewal that a crash loses does no harm, since the reaper then waits for a whole lease.
        await connection.execute("SET synchronous_commit = off")
        await connection.add_listener(leases.EXECUTORS, lambda *_: self._notify())
        self.connections += 1
        self._notify()
        seconds = self._settings.lease_seconds
        while not self.lost:
            sent_at = time.monotonic()
            if not await leases.renew_lease(connection, self.lease, seconds, self.running):
                self._lose()
            self._valid_until = sent_at + seconds
            await asyncio.sleep(seconds / BEATS_PER_LEASE)

    def _lose(self) -> None:
        self._lost = True
        self._notify()

    def _notify(self) -> None:
        with suppress(RuntimeError):  # The executor's loop has closed.
            self._main.call_soon_threadsafe(self._alert)
