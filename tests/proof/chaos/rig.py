"""A private cluster with two of each service, whose every connection passes through a proxy."""

import asyncio
import os
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import asyncpg

from stoker_cli.local.kafka import Kafka
from stoker_cli.local.postgres import Postgres
from stoker_cli.local.processes import free_port
from stoker_cli.service_runner import SERVICES
from stoker_store.core.database import UNAVAILABLE
from tests.proof.chaos.proxy import Proxy
from tests.support.provider import PLUGIN_PATH
from tests.support.stokers import ProcessCluster, make_settings


@contextmanager
def running_rig(folder, proxied=True, **settings):
    with ExitStack() as undo:
        yield Rig(undo, folder, proxied, settings)


class Rig:
    def __init__(self, undo, folder, proxied, settings):
        self._undo, self._connection, self._asking = undo, None, threading.Lock()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        undo.callback(self._hang_up)
        self.proxies = {}
        self.postgres, self.kafka = Postgres(folder, free_port()), Kafka(folder)
        self.kafka_address = self.kafka.address
        if proxied:
            self.kafka_address = f"127.0.0.1:{self._proxy(self.kafka.name, self.kafka.port)}"
            self.kafka.config["advertised.listeners"] = f"PLAINTEXT://{self.kafka_address}"
        undo.callback(self.postgres.stop)
        undo.callback(self.kafka.kill)
        self.kafka.launch()
        self.postgres.start()
        self._start_services(folder, proxied, settings)

    def _start_services(self, folder, proxied, settings):
        url, path = self.postgres.tcp_url(), [PLUGIN_PATH, *filter(None, [os.environ.get("PYTHONPATH")])]
        given = make_settings(database_url=url, kafka=self.kafka_address, **settings)
        self.cluster = ProcessCluster(folder, given, {"PYTHONPATH": os.pathsep.join(path)})
        self.cluster.connect()
        self._undo.callback(self.cluster.api.close)
        for kind in (*SERVICES, *SERVICES):
            service = self.cluster.add(kind)
            self._undo.callback(service.kill)
            if proxied:
                port = self._proxy(service.name, self.postgres.port)
                own_url = url.replace(f":{self.postgres.port}/", f":{port}/")
                service.settings = replace(service.settings, database_url=own_url)
        self.kafka.wait_ready()
        self.cluster.start()

    def _proxy(self, name, port):
        proxy = self.proxies[name] = Proxy(self._loop, port)
        self._undo.callback(proxy.close)
        return proxy.port

    def sql(self, statement, *arguments):
        """Tells the faults when to strike. No rows come while PostgreSQL is down."""

        async def fetch():
            try:
                self._connection = self._connection or await asyncpg.connect(self.postgres.tcp_url())
                return await self._connection.fetch(statement, *arguments, timeout=30)
            except UNAVAILABLE:
                self._connection = None
                return []

        with self._asking:
            return asyncio.run_coroutine_threadsafe(fetch(), self._loop).result()

    def work_of(self, process):
        """The keys of the actions that an executor runs, or the active trees that a planner owns; for any
        other process, of all the actions that run."""
        kind = getattr(process, "kind", None)
        if kind == "planner":
            rows = (
                "SELECT r.id, r.version FROM roots r JOIN leases l ON l.id = owner WHERE active AND working"
            )
        else:
            rows = "SELECT root_id, task_id FROM attempts JOIN leases l ON l.id = lease WHERE NOT detached"
        if kind in ("planner", "executor"):
            return self.sql(f"{rows} AND l.pid = $1", process.pid)
        return self.sql(rows)

    def _hang_up(self):
        async def finish():
            if self._connection:
                self._connection.terminate()
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others, timeout=5)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
