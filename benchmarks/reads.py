"""Compares the time of API reads on a full database and on an almost empty one."""

import statistics
import time

from benchmarks import stacks
from benchmarks.harness import Cluster, Harness, Rows, query_value, wait_for_events
from benchmarks.stacks import TimedStack
from tests.support import servers

PAGE_SIZE = 20
REQUESTS = 100
_COPY_ID = "md5(n::text)::uuid::text"


def reads(harness: Harness) -> Rows:
    """Time showing a stack and pages of lists, with 10,000 stacks and a million events stored."""
    with harness.cluster() as empty, harness.cluster() as full:
        empty_paths, full_paths = (
            _fill(empty, 3 * PAGE_SIZE),
            _fill(full, harness.scaled(10_000, 4 * PAGE_SIZE)),
        )
        stored = {table: query_value(full, f"SELECT count(*) FROM {table}") for table in ("stacks", "events")}
        for name in empty_paths:
            # The requests alternate, so that both clusters see the same load on the machine.
            pairs = [
                (_request_ms(empty, empty_paths[name]), _request_ms(full, full_paths[name]))
                for _ in range(REQUESTS)
            ]
            before, after = map(statistics.median, zip(*pairs, strict=True))
            yield {"read": name, **stored, "empty_ms": before, "full_ms": after, "ratio": after / before}


def _request_ms(cluster: Cluster, path: str) -> float:
    started = time.perf_counter()
    cluster.api.get(path).raise_for_status()
    return (time.perf_counter() - started) * 1000


def _fill(cluster: Cluster, count: int) -> dict[str, str]:
    """Store `count` stacks, and return the API paths to time, by description."""
    original = TimedStack(cluster.api)
    original.apply(stacks.wide(49, "a"))  # A hundred events.
    wait_for_events(cluster)
    for first in range(1, count, 1000):
        _copy_stack(cluster, original.id, first, min(first + 999, count - 1))
    servers.sql(cluster.settings.database_url, "VACUUM ANALYZE")
    return _read_paths(cluster, original.path)


def _copy_stack(cluster: Cluster, root_id: str, first: int, last: int) -> None:
    """Copy a stack's rows under new ids, which is many times faster than creating the stacks."""
    root_columns = {"id": _COPY_ID, "name": "'copy' || n", "created_at": "created_at - n"}
    changes = {"roots": root_columns, "stacks": root_columns, "resources": {}, "events": {}, "revisions": {}}
    for table, changed in changes.items():
        query = "SELECT array_agg(column_name::text) FROM information_schema.columns WHERE table_name = $1"
        names = query_value(cluster, f"{query} AND is_generated = 'NEVER'", table)
        values = [({"root_id": _COPY_ID, "stack_id": _COPY_ID} | changed).get(name, name) for name in names]
        servers.sql(
            cluster.settings.database_url,
            f"INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(values)}"
            f" FROM generate_series({first}, {last}) n, {table}"
            f" WHERE {'id' if table == 'roots' else 'root_id'} = $1",
            root_id,
        )


def _read_paths(cluster: Cluster, stack: str) -> dict[str, str]:
    ids = query_value(cluster, "SELECT array_agg(id ORDER BY created_at DESC) FROM stacks")
    event = cluster.api.events(stack)[50]["id"]
    page = f"limit={PAGE_SIZE}"
    return {
        "show a stack": stack,
        "stacks: first page": f"/stacks?{page}",
        "stacks: middle page": f"/stacks?{page}&marker={ids[len(ids) // 2]}",
        "stacks: last page": f"/stacks?{page}&marker={ids[-PAGE_SIZE - 1]}",
        "stacks: by name": f"/stacks?{page}&sort_keys=stack_name&sort_dir=asc",
        "stacks: by status": f"/stacks?{page}&status=COMPLETE",
        "resources": f"{stack}/resources",
        "events: first page": f"{stack}/events?{page}",
        "events: middle page": f"{stack}/events?{page}&sort_dir=asc&marker={event}",
        "events of a resource": f"{stack}/resources/n7/events?{page}",
    }
