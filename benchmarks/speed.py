"""How long the common operations take, and what they cost."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from benchmarks import stacks
from benchmarks.rig import Cluster, Rig, Rows, wait_for_events
from benchmarks.stacks import Timed, warm_up
from tests.support.client import Client

CLIENTS = 8
Steps = Iterator[tuple[str, float]]


def medians(rig: Rig, workload: str, size: int, run: Callable[[int], Steps]) -> Rows:
    runs = [dict(run(size)) for _ in range(rig.runs)]
    for step in runs[0]:
        times = [one[step] for one in runs]
        spread = {"fastest": min(times), "slowest": max(times)}
        yield {
            "workload": workload,
            "size": size,
            "step": step,
            "seconds": statistics.median(times),
            **spread,
        }


def speed(rig: Rig) -> Rows:
    """Wide, chain, nested and many small stacks."""
    with rig.cluster() as cluster:
        warm_up(cluster.api)
        for name, size, run in (("wide", 1000, _wide), ("chain", 100, _chain), ("nested", 50, _nested)):
            yield from medians(rig, name, rig.size(size), partial(run, cluster.api))
        yield from medians(rig, "many", rig.size(48), partial(_many, cluster))


def _wide(client: Client, size: int) -> Steps:
    stack = Timed(client)
    yield "create", stack.apply(stacks.wide(size, "a"))
    yield "update one", stack.apply(stacks.wide(size, "a", first="b"))
    yield "update all", stack.apply(stacks.wide(size, "c"))
    yield "delete", stack.delete()


def _chain(client: Client, size: int) -> Steps:
    stack = Timed(client)
    yield "create", stack.apply(stacks.chain(size, "a"))
    yield "delete", stack.delete()


def _nested(client: Client, size: int) -> Steps:
    stack = Timed(client)
    yield "create", stack.apply(stacks.nested(size, "a"))
    yield "update all", stack.apply(stacks.nested(size, "b"))
    yield "delete", stack.delete()


def _many(cluster: Cluster, count: int) -> Steps:
    def life(_: int) -> None:
        with Client(cluster.url, cluster.token) as client:
            stack = Timed(client)
            stack.apply(stacks.wide(10, "a"))
            stack.delete()

    began = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(life, range(count)))
    yield "create, read, delete", time.perf_counter() - began


def costs(rig: Rig) -> Rows:
    """CPU time, statements and WAL for each resource that is created."""
    with rig.cluster() as cluster:
        warm_up(cluster.api)
        for name, size, shape in (("tree", 20_000, stacks.tree), ("chain", 1000, stacks.chain)):
            size = rig.size(size, least=stacks.MEMBER_SIZE)
            with rig.metered(cluster) as spent:
                Timed(cluster.api).apply(shape(size, "a"))
                wait_for_events(cluster)
            counts = {count: spent.pop(count) / size for count in ("statements", "wal_bytes")}
            cpu = {f"{process}_us": seconds / size * 1e6 for process, seconds in spent.items()}
            yield {"shape": name, "size": size, **cpu, **counts}


def spread(rig: Rig) -> Rows:
    """How work falls on three planners and three executors."""
    with rig.cluster(planners=3, executors=3) as cluster:
        time.sleep(3)  # The first members of each group learn of the later ones by their next heartbeat.
        dict(_many(cluster, rig.size(300)))
        Timed(cluster.api).apply(stacks.tree(rig.size(10_000), "a"))
        for kind, metric in (("planner", "stoker_operations_total"), ("executor", "stoker_attempts_total")):
            counts = {
                service.name: _total(service.monitor_address, metric) for service in cluster.of_kind(kind)
            }
            for name, count in counts.items():
                yield {"process": name, "of": metric, "count": count, "share": count / sum(counts.values())}


def _total(address: str, metric: str) -> int:
    lines = httpx.get(f"http://{address}/metrics", trust_env=False).text.splitlines()
    return round(sum(float(line.split()[-1]) for line in lines if line.startswith(metric)))
