"""Serves `/healthz`, `/readyz` and `/metrics`, from a thread, so that a stuck event loop can be reported."""

import asyncio
import json
import socket
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from http.server import ThreadingHTTPServer
from typing import Any, NamedTuple, TypeAlias

from prometheus_client import MetricsHandler

from stoker_runtime import metrics
from stoker_runtime.settings import Settings, SettingsError
from stoker_runtime.shutdown import cancel

TICK_SECONDS = 1.0
STUCK_SECONDS = 30.0
"""`/healthz` fails once the event loop has not run for this long."""
READINESS_SECONDS = 3.0
LAG_WINDOW_TICKS = 30


class Readiness(NamedTuple):
    """The body of `/readyz`: the overall result, and the result of each named check."""

    ready: bool
    checks: dict[str, bool]


Probe: TypeAlias = Callable[[], Coroutine[Any, Any, Readiness]]


class _MonitorServer(ThreadingHTTPServer):
    """The HTTP server, with the state of the event loop that it reports on."""

    def __init__(self, host: str, port: int, probe: Probe) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _MonitorHandler)
        self.probe = probe
        self.loop = asyncio.get_running_loop()
        self.last_tick = time.monotonic()

    def server_bind(self) -> None:
        """Bind without `HTTPServer`'s look-up of the host's name, which can take seconds."""
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def handle_error(self, request: object, client_address: object) -> None:
        """Ignore a client that disconnects. The default prints a traceback among the JSON log lines."""

    def readiness(self) -> Readiness:
        """Run the probe in the service's event loop. A probe that times out means not ready."""
        probing = asyncio.run_coroutine_threadsafe(self.probe(), self.loop)
        with suppress(TimeoutError):
            return probing.result(READINESS_SECONDS)
        probing.cancel()
        return Readiness(False, {})

    async def tick(self) -> None:
        """Record regularly that the event loop runs, and by how much its timers are late."""
        lags = [0.0]
        while True:
            self.last_tick = time.monotonic()
            await asyncio.sleep(TICK_SECONDS)
            lags = [*lags[-LAG_WINDOW_TICKS:], time.monotonic() - self.last_tick - TICK_SECONDS]
            metrics.LOOP_LAG.set(max(lags))


class _MonitorHandler(MetricsHandler):
    server: _MonitorServer
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                super().do_GET()
            case "/healthz":
                alive = time.monotonic() - self.server.last_tick < STUCK_SECONDS
                self._reply(200 if alive else 503, {"alive": alive})
            case "/readyz":
                readiness = self.server.readiness()
                self._reply(200 if readiness.ready else 503, readiness._asdict())
            case _:
                self._reply(404, {"routes": ["/healthz", "/readyz", "/metrics"]})

    def _reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@asynccontextmanager
async def monitored(settings: Settings, probe: Probe) -> AsyncIterator[None]:
    """Serve the monitoring routes during the block, if `monitor_port` is set."""
    if not settings.monitor_port:
        yield
        return
    try:
        server = _MonitorServer(settings.monitor_host, settings.monitor_port, probe)
    except OSError as error:
        address = f"{settings.monitor_host}:{settings.monitor_port}"
        raise SettingsError(f"STOKER_MONITOR_PORT: cannot listen on {address}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, args=(0.25,), name="monitor", daemon=True).start()
    ticker = asyncio.create_task(server.tick())
    try:
        yield
    finally:
        await cancel(ticker)
        await asyncio.to_thread(server.shutdown)
        server.server_close()
