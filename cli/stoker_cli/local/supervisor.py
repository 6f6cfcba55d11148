"""The life of `stoker up`: take the folder, start everything, keep it running, stop it in order."""

import asyncio
import gc
import logging
import os
import shlex
import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from stoker_cli.errors import CommandError
from stoker_cli.local.cluster import Cluster
from stoker_cli.local.data_folder import PROJECT, DataFolder, Endpoint
from stoker_cli.local.files import open_lock, try_lock
from stoker_cli.local.kafka import Kafka
from stoker_cli.local.postgres import Postgres
from stoker_cli.local.processes import ChildProcess, free_port, port_is_free, stop_leftovers
from stoker_runtime.logs import configure_logs
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import cancel, stop_on_signals, wait_for
from stoker_runtime.tracing import export_traces

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.25
RESTART_SECONDS = 1.0
"""Least time between two starts of one process."""
_STOP_SIGNALS = [signal.SIGTERM, signal.SIGINT]
if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
    _STOP_SIGNALS.append(signal.SIGHUP)


class _Stop(BaseException):
    """Unwinds whatever has been started so far."""


class Supervisor:
    def __init__(self, folder: DataFolder, given: Mapping[str, Any], *, transient: bool = False) -> None:
        self._folder = folder
        self._given = given
        self._transient = transient
        self._settings = Settings(**given)
        self._children: list[ChildProcess] = []
        self._restarted: dict[str, float] = {}
        self._undo = ExitStack()

    def run(self, counts: Mapping[str, int] | None) -> None:
        """`counts` gives a cluster's processes by service; None is the embedded mode."""
        configure_logs("up", self._settings.log_level)
        _handle_stop_signals(_raise_stop)
        self._folder.create()
        with (
            suppress(_Stop),
            open_lock(self._folder.users_lock) as self._users,
            self._folder.owning(),
            self._undo,
        ):
            try:
                stop_leftovers(self._folder.path)
                os.environ.setdefault("STOKER_LOCAL_DIR", str(self._folder.path / "local"))
                self._state = self._folder.load_state()
                keys = {name: tuple(self._state[name]) for name in ("encryption_keys", "signing_keys")}
                self._settings = replace(self._settings, port=self._choose_port(), **keys)  # type: ignore[arg-type]
                if counts is None:
                    self._run_embedded()
                else:
                    self._run_cluster(counts)
            finally:
                _handle_stop_signals(signal.SIG_IGN)
                self._folder.withdraw()

    def _choose_port(self) -> int:
        """A Stoker that is started for commands keeps the last port, which signed URLs contain."""
        host, port = self._settings.host, self._settings.port
        if self._transient and "port" not in self._given:
            port = self._state.get("port", 0)
            port = port if port_is_free(port, host) else 0
        if not port_is_free(port, host):
            raise CommandError(
                f"cannot listen on {host}:{port}; choose another --host or --port (0 takes any)"
            )
        return port or free_port()

    def _launch(self, child: ChildProcess) -> None:
        self._undo.callback(child.stop)
        self._children.append(child)
        child.launch()

    def _start_database(self) -> None:
        postgres = Postgres(self._folder.path)
        self._launch(postgres)
        from stoker_cli.service_runner import run_async

        postgres.wait_ready()
        self._settings = replace(self._settings, database_url=postgres.url())
        # A signal in the midst of this would surface inside asyncio, which expects none.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            token = run_async(prepare_database(self._settings, self._state.get("token", "")))
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        if self._state != (state := self._state | {"token": token, "port": self._settings.port}):
            self._folder.save_state(state)
        self._state = state

    def _run_cluster(self, counts: Mapping[str, int]) -> None:
        kafka = Kafka(self._folder.path)
        self._launch(kafka)
        self._start_database()
        kafka.wait_ready()
        self._settings = replace(self._settings, kafka=kafka.address)
        cluster = Cluster(self._folder.path, self._settings)
        self._undo.callback(cluster.stop)
        self._children += [cluster.add(kind) for kind, count in counts.items() for _ in range(count)]
        cluster.start()
        self._announce()
        while True:
            time.sleep(WATCH_SECONDS)
            self._restart_the_dead()

    def _run_embedded(self) -> None:
        self._start_database()
        from stoker_cli.service_runner import run_async

        if "pools" not in self._given:
            self._settings = replace(self._settings, pools=all_pools())
        with export_traces("embedded", self._settings):
            run_async(self._serve_embedded())

    async def _serve_embedded(self) -> None:
        from stoker_bus.memory import MemoryBus
        from stoker_cli.service_runner import SERVICES, ServiceRunner

        def on_ready() -> None:
            gc.freeze()
            self._announce()

        stop = stop_on_signals(_STOP_SIGNALS)
        watcher = asyncio.create_task(self._watch(stop))
        try:
            async with MemoryBus() as bus:
                await ServiceRunner(SERVICES, self._settings, bus, stop).run(on_ready)
        finally:
            await cancel(watcher)

    async def _watch(self, stop: asyncio.Event) -> None:
        while not await wait_for(stop, WATCH_SECONDS):
            self._restart_the_dead()
            # The lock is kept until the exit, so a command that comes now waits, and then starts anew.
            if self._transient and try_lock(self._users):
                stop.set()
        self._folder.withdraw()

    def _announce(self) -> None:
        settings = self._settings
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        root = replace(settings, host=host, public_url="").base_url
        endpoint = Endpoint(f"{root}/v1/{PROJECT}", self._state["token"])
        self._folder.announce(endpoint, settings.to_environ(), transient=self._transient)
        if not self._transient:
            print(f"Stoker is ready at {endpoint.url}")
            print(f"  Dashboard:    {endpoint.dashboard}")
            print(f"  In a shell:   . {shlex.quote(str(self._folder.path / 'env'))}", flush=True)

    def _restart_the_dead(self) -> None:
        for child in self._children:
            if not child.alive and time.monotonic() >= self._restarted.get(child.name, 0) + RESTART_SECONDS:
                log.warning("%s has ended, and is started again. Its log is %s", child.name, child.log)
                self._restarted[child.name] = time.monotonic()
                try:
                    child.launch()
                except (CommandError, OSError) as error:
                    log.error("Cannot start %s: %s", child.name, error)


async def prepare_database(settings: Settings, token: str = "") -> str:
    """Migrates it, and returns an admin's token: the one given, if that is still good."""
    from stoker_cli.service_runner import connect_database
    from stoker_store.migrate import migrate
    from stoker_store.tokens import create_token, identify

    await migrate(settings.database_url)
    database = await connect_database(settings, "up")
    try:
        if token and await identify(database, token):
            return token
        return (await create_token(database, PROJECT, "admin", "stoker up")).secret
    finally:
        await database.close()


def all_pools() -> tuple[str, ...]:
    """The embedded engine runs as its only user, so it may run every type."""
    from stoker_resources.registry import load_types

    return tuple(sorted({"default"} | {kind.schema.pool for kind in load_types().values()}))


def _handle_stop_signals(handler: Any) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, handler)


def _raise_stop(*_: object) -> None:
    _handle_stop_signals(signal.SIG_IGN)
    raise _Stop
