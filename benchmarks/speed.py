"""Measures how long the common operations take, what they cost, and how the work is distributed."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from benchmarks import stacks
from benchmarks.harness import Cluster, Harness, Rows, wait_for_events
from benchmarks.stacks import TimedStack, warm_up
from tests.support.client import Client

CLIENTS = 8
StepTimes = Iterator[tuple[str, float]]
"""The name and the duration in seconds of each step of a workload."""


def median_rows(harness: Harness, workload: str, size: int, run: Callable[[int], StepTimes]) -> Rows:
    """Run a workload `--runs` times, and yield each step's median, fastest and slowest time."""
    runs = [dict(run(size)) for _ in range(harness.runs)]
    for step in runs[0]:
        times = [times_by_step[step] for times_by_step in runs]
        spread = {"fastest": min(times), "slowest": max(times)}
        yield {
            "workload": workload,
            "size": size,
            "step": step,
            "seconds": statistics.median(times),
            **spread,
        }


def speed(harness: Harness) -> Rows:
    """Time wide, chained and nested stacks, and many small ones."""
    with harness.cluster() as cluster:
        warm_up(cluster.api)
        for name, size, run in (("wide", 1000, _wide), ("chain", 100, _chain), ("nested", 50, _nested)):
            yield from median_rows(harness, name, harness.scaled(size), partial(run, cluster.api))
        yield from median_rows(harness, "many", harness.scaled(48), partial(_many, cluster))


def _wide(client: Client, size: int) -> StepTimes:
    stack = TimedStack(client)
    yield "create", stack.apply(stacks.wide(size, "a"))
    yield "update one", stack.apply(stacks.wide(size, "a", first="b"))
    yield "update all", stack.apply(stacks.wide(size, "c"))
    yield "delete", stack.delete()


def _chain(client: Client, size: int) -> StepTimes:
    stack = TimedStack(client)
    yield "create", stack.apply(stacks.chain(size, "a"))
    yield "delete", stack.delete()


def _nested(client: Client, size: int) -> StepTimes:
    stack = TimedStack(client)
    yield "create", stack.apply(stacks.nested(size, "a"))
    yield "update all", stack.apply(stacks.nested(size, "b"))
    yield "delete", stack.delete()


def _many(cluster: Cluster, count: int) -> StepTimes:
    """Create and delete `count` small stacks, from `CLIENTS` concurrent clients."""

    def create_and_delete(_: int) -> None:
        with Client(cluster.url, cluster.token) as client:
            stack = TimedStack(client)
            stack.apply(stacks.wide(10, "a"))
            stack.delete()

    started = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(create_and_delete, range(count)))
    yield "create, read, delete", time.perf_counter() - started


def costs(harness: Harness) -> Rows:
    """Measure the CPU time, statements and WAL of each created resource."""
    with harness.cluster() as cluster:
        warm_up(cluster.api)
        for name, size, shape in (("tree", 20_000, stacks.tree), ("chain", 1000, stacks.chain)):
            size = harness.scaled(size, minimum=stacks.MEMBER_SIZE)
            with harness.measure_usage(cluster) as usage:
                TimedStack(cluster.api).apply(shape(size, "a"))
                wait_for_events(cluster)
            counts = {count: usage.pop(count) / size for count in ("statements", "wal_bytes")}
            cpu = {f"{process}_us": seconds / size * 1e6 for process, seconds in usage.items()}
            yield {"shape": name, "size": size, **cpu, **counts}


def spread(harness: Harness) -> Rows:
    """Measure the share of work of each of three planners and three executors."""
    with harness.cluster(planners=3, executors=3) as cluster:
        time.sleep(3)  # A consumer group rebalances only at its earlier members' next heartbeat.
        dict(_many(cluster, harness.scaled(300)))
        TimedStack(cluster.api).apply(stacks.tree(harness.scaled(10_000), "a"))
        for kind, metric in (("planner", "stoker_operations_total"), ("executor", "stoker_attempts_total")):
            counts = {
                service.name: _metric_total(service.monitor_address, metric)
                for service in cluster.of_kind(kind)
            }
            for name, count in counts.items():
                yield {"process": name, "of": metric, "count": count, "share": count / sum(counts.values())}


def _metric_total(address: str, metric: str) -> int:
    """Return the sum of a metric's series, from one service's `/metrics`."""
    lines = httpx.get(f"http://{address}/metrics", trust_env=False).text.splitlines()
    return round(sum(float(line.split()[-1]) for line in lines if line.startswith(metric)))
