"""The servers of a benchmark run, the clusters on them, and what can be read off both."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import psutil

from stoker_cli.local.kafka import Kafka
from stoker_cli.local.postgres import Postgres
from tests.support import servers, stokers

Row: TypeAlias = dict[str, Any]
Rows: TypeAlias = Iterator[Row]
Cluster: TypeAlias = stokers.ProcessCluster

SERVICES = ("api", "planner", "executor", "reaper")
MIB = 2**20


class Rig:
    """PostgreSQL and Kafka as `stoker up --cluster` runs them. Each starts when it is first needed."""

    def __init__(self, folder: Path, undo: ExitStack, scale: float, runs: int, kafka: str | None) -> None:
        self.folder, self.scale, self.runs = folder, scale, runs
        self._undo, self._given_kafka = undo, kafka
        self._kafka_pid: int | None = None

    def size(self, full: int, least: int = 2) -> int:
        return max(round(full * self.scale), least)

    def new_folder(self) -> Path:
        (folder := self.folder / servers.unique_name()).mkdir()
        return folder

    @cached_property
    def postgres(self) -> Postgres:
        server = Postgres(self.new_folder(), config={"shared_preload_libraries": "pg_stat_statements"})
        self._undo.callback(server.stop)
        server.start()
        servers.sql(server.url(), "CREATE EXTENSION pg_stat_statements")
        return server

    @cached_property
    def kafka(self) -> str:
        if self._given_kafka:
            return self._given_kafka
        server = Kafka(self.new_folder())
        self._undo.callback(server.stop)
        server.start()
        self._kafka_pid = server.pid
        return server.address

    @contextmanager
    def storage(self) -> Iterator[tuple[str, str]]:
        """A new database's URL, and a new prefix for topics."""
        with servers.new_database(self.postgres.url()) as url, servers.new_topic_prefix(self.kafka) as prefix:
            yield url, prefix

    @contextmanager
    def cluster(self, **options: Any) -> Iterator[Cluster]:
        """New processes on an empty database, with the product's default settings but for `options`."""
        with self.storage() as (url, prefix):
            given = {"database_url": url, "kafka": self.kafka, "topic_prefix": prefix, "partitions": 12}
            with stokers.process_cluster(self.new_folder(), **given | options) as cluster:
                yield cluster

    def cpu_seconds(self, cluster: Cluster) -> dict[str, float]:
        used = {kind: sum(_cpu(s.pid) for s in cluster.of_kind(kind) if s.alive) for kind in SERVICES}
        used["postgres"] = _cpu(self.postgres.pid)
        return used | ({"kafka": _cpu(self._kafka_pid)} if self._kafka_pid else {})

    @contextmanager
    def metered(self, cluster: Cluster) -> Iterator[dict[str, float]]:
        """Fills the map with what was spent inside: CPU seconds by process, statements and WAL bytes."""

        def read() -> dict[str, float]:
            query = "SELECT sum(calls), pg_current_wal_insert_lsn() - '0/0' FROM pg_stat_statements"
            [(statements, wal)] = servers.sql(self.postgres.url(), query)
            return self.cpu_seconds(cluster) | {"statements": float(statements), "wal_bytes": float(wal)}

        spent: dict[str, float] = {}
        before = read()
        yield spent
        spent |= {name: value - before[name] for name, value in read().items()}


def value(cluster: Cluster, query: str, *arguments: object) -> Any:
    return servers.sql(cluster.settings.database_url, query, *arguments)[0][0]


def wait_for_events(cluster: Cluster) -> None:
    """Publishing is part of an operation's cost, though no client waits for it."""
    while value(cluster, "SELECT count(*) FROM roots WHERE published < sequence"):
        time.sleep(0.1)


def memory_mib(cluster: Cluster, field: str = "VmHWM") -> dict[str, float]:
    """Of each service's largest process: the peak, or with `VmRSS` what it holds now. Linux only."""

    def read(process: psutil.Process) -> float:
        with suppress(OSError, IndexError):
            return (
                int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024
            )
        return 0

    return {kind: max(read(p) for s in cluster.of_kind(kind) for p in _family(s.pid)) for kind in SERVICES}


def _family(pid: int) -> list[psutil.Process]:
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]


def _cpu(pid: int) -> float:
    """With its children, living or not."""
    total = 0.0
    for process in _family(pid):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def machine() -> Row:
    model = "unknown"
    with suppress(OSError, IndexError):
        model = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t :")
    memory = round(psutil.virtual_memory().total / 2**30)
    return {"cpu": model, "cores": os.cpu_count(), "memory_gib": memory, "load": os.getloadavg()[0]}


def save(path: Path, results: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")
