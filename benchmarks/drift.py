"""Measures what watching a large tree for drift costs, and what it costs another user."""

import statistics
import time

from benchmarks import stacks
from benchmarks.harness import SERVICES, Cluster, Harness, Rows, query_value, wait_for_events
from benchmarks.stacks import TimedStack, warm_up
from tests.support import servers
from tests.support.client import Client, template

RESOURCES = 100_000
INTERVAL_SECONDS = 300
CREATE_ROUNDS = 20
CREATES_PER_ROUND = 3
FILES_PER_STACK = 100
SETTLE_SECONDS = 0.7
"""After this long, a scan that had yielded is reading again, and one that was stopped has ended."""


def drift(harness: Harness) -> Rows:
    """Watch 100,000 local files every five minutes, and time another project's creates meanwhile."""
    count, interval = harness.scaled(RESOURCES, FILES_PER_STACK), harness.scaled(INTERVAL_SECONDS, 10)
    folder = harness.new_folder()
    rate = 1.3 * count / interval  # A pass must fit into the interval.
    options = {"pools": ("default", "local"), "drift_reads_per_second": rate, "max_resources": 2 * RESOURCES}
    with harness.cluster(env={"STOKER_LOCAL_DIR": str(folder / "state")}, **options) as cluster:
        warm_up(cluster.api)
        stack = cluster.api.create(**_files(str(folder), count))
        cluster.api.wait(stack, timeout=stacks.OPERATION_TIMEOUT_SECONDS)
        wait_for_events(cluster)
        servers.sql(
            cluster.settings.database_url, "VACUUM ANALYZE"
        )  # Otherwise the clean-up of the create is measured too.
        servers.sql(cluster.settings.database_url, "CHECKPOINT")
        events = cluster.api.show(stack)["sequence"]

        started = time.monotonic()
        with harness.measure_usage(cluster) as usage:
            _watch(cluster.api, stack, "repair", interval)
            while not query_value(cluster, "SELECT finished_at FROM scans WHERE pool = 'local'"):
                time.sleep(interval / 60)
            pass_seconds = time.monotonic() - started
            time.sleep(
                max(query_value(cluster, "SELECT due_at - epoch() FROM scans WHERE pool = 'local'"), 0)
            )
        seconds = time.monotonic() - started
        policy = cluster.api.request_json("GET", f"{stack}/drift-policy")["drift_policy"]
        assert (policy["drifted"], policy["unknown"]) == (0, 0), policy
        unwatched, watched = _create_seconds(cluster, stack, interval, harness.scaled(CREATE_ROUNDS, 12))
        yield {
            "resources": count,
            "interval_s": interval,
            "pass_s": pass_seconds,
            "cores": sum(usage[name] for name in (*SERVICES, "postgres", "kafka") if name in usage) / seconds,
            "executor_cores": usage["executor"] / seconds,
            "events": cluster.api.show(stack)["sequence"] - events,
            "create_s": unwatched,
            "create_while_watching_s": watched,
            "create_ratio": watched / unwatched,
        }


def _files(folder: str, count: int) -> dict[str, object]:
    """Return a request for groups of real files. A test resource has no object to read."""
    path = {"list_join": ["", [folder, "/", {"get_param": "number"}, "-%index%"]]}
    file = {"type": "Stoker::Local::File", "properties": {"path": path, "content": "watched"}}
    child = template({"files": _group(FILES_PER_STACK, file)}, parameters={"number": {"type": "string"}})
    member = {"type": "files.yaml", "properties": {"number": "%index%"}}
    return {
        "template": template({"all": _group(count // FILES_PER_STACK, member)}),
        "files": {"files.yaml": child},
    }


def _group(count: int, member: dict[str, object]) -> dict[str, object]:
    return {"type": "OS::Heat::ResourceGroup", "properties": {"count": count, "resource_def": member}}


def _watch(api: Client, stack: str, mode: str, interval: int) -> None:
    api.request_json("PUT", f"{stack}/drift-policy", {"mode": mode, "every_seconds": interval})


def _create_seconds(cluster: Cluster, watched_stack: str, interval: int, rounds: int) -> tuple[float, float]:
    """Return the median time of a create of 1,000 resources, without and during a scan, in alternation."""
    times: dict[str, list[float]] = {"off": [], "repair": []}
    with cluster.client("neighbour") as client:
        for _ in range(rounds):
            for mode, samples in times.items():
                _watch(cluster.api, watched_stack, mode, interval)
                for _ in range(CREATES_PER_ROUND):
                    time.sleep(SETTLE_SECONDS)
                    stack = TimedStack(client)
                    samples.append(stack.apply(stacks.wide(1000, "a")))
                    stack.delete()
    return statistics.median(times["off"]), statistics.median(times["repair"])
