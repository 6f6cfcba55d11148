"""The API as a service."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from stoker_api.app import build_app
from stoker_api.auth import TokenVerifier, load_authenticators
from stoker_api.services.context import ApiContext
from stoker_api.services.event_watcher import EventWatcher
from stoker_api.workers.context import load_worker_config
from stoker_api.workers.pool import WorkerPool
from stoker_bus.bus import Bus
from stoker_resources.registry import load_catalog
from stoker_runtime.settings import Settings, SettingsError
from stoker_runtime.shutdown import cancel
from stoker_store.core.connect import open_database
from stoker_store.core.leases import keep_listed
from stoker_store.core.vault import Vault

_DRAIN_SECONDS = 5
_MAX_HEAD_BYTES = 128 * 1024


class _Protocol(HttpToolsProtocol):
    """uvicorn would buffer headers without end, from anyone, before a token is asked for."""

    _head_bytes: int | None = 0
    """None inside a body."""

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        super().data_received(data)
        if (self._head_bytes or 0) > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The request's headers are larger than {_MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


class _Server(uvicorn.Server):
    """It leaves signals to the process's owner, and stops as soon as it is told to."""

    def __init__(self, context: ApiContext, stop: asyncio.Event, ready: Callable[[], None]) -> None:
        super().__init__(
            uvicorn.Config(
                build_app(context),
                http=_Protocol,
                ws="none",
                lifespan="off",
                log_config=None,
                log_level="error",
                access_log=False,
                server_header=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        self._watch, self._stop, self._ready = context.event_watcher, stop, ready

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(self._keep_date())
        try:
            self._ready()
            await self._stop.wait()
        finally:
            self._watch.close()
            await cancel(ticking)

    async def _keep_date(self) -> None:
        """Refreshes the `Date` header. uvicorn's own loop would wake an idle API ten times as often."""
        while not await self.on_tick(0):
            await asyncio.sleep(1)


async def run(settings: Settings, bus: Bus, stop: asyncio.Event, ready: Callable[[], None]) -> None:
    settings.require("database_url", "encryption_keys", "signing_keys")
    async with AsyncExitStack() as closing:
        workers = WorkerPool(load_worker_config(settings))
        closing.push_async_callback(workers.close)
        workers.grow()
        database = await open_database(
            settings.database_url,
            Vault(settings.encryption_keys),
            name="api",
            size=settings.database_connections,
            timeout=settings.database_timeout_seconds,
        )
        closing.push_async_callback(database.close)
        listener = closing.enter_context(_listen(settings))
        context = ApiContext(
            settings=settings,
            db=database,
            bus=bus,
            catalog=load_catalog(),
            token_verifier=TokenVerifier(database, load_authenticators()),
            workers=workers,
            event_watcher=EventWatcher(database),
        )
        announcing = asyncio.create_task(keep_listed(database, "api", stop))
        closing.push_async_callback(cancel, announcing, asyncio.create_task(context.event_watcher.run()))
        await _Server(context, stop, ready).serve([listener])
        await announcing


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        place = f"{settings.host} port {settings.port}"
        raise SettingsError(
            f"The API cannot listen on {place}: {error.strerror}. Choose another --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
    return listener
