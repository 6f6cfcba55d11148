"""Reads from a full database, beside the same from an almost empty one."""

import statistics
import time

from benchmarks import stacks
from benchmarks.rig import Cluster, Rig, Rows, value, wait_for_events
from benchmarks.stacks import Timed
from tests.support import servers

PAGE = 20
REQUESTS = 100
_ID = "md5(n::text)::uuid::text"


def reads(rig: Rig) -> Rows:
    """Showing a stack and pages of lists, with 10,000 stacks and a million events stored."""
    with rig.cluster() as empty, rig.cluster() as full:
        few, many = _fill(empty, 3 * PAGE), _fill(full, rig.size(10_000, 4 * PAGE))
        stored = {table: value(full, f"SELECT count(*) FROM {table}") for table in ("stacks", "events")}
        for name in few:
            # In turns, so that both see the same state of the machine.
            pairs = [(_time(empty, few[name]), _time(full, many[name])) for _ in range(REQUESTS)]
            before, after = map(statistics.median, zip(*pairs, strict=True))
            yield {"read": name, **stored, "empty_ms": before, "full_ms": after, "ratio": after / before}


def _time(cluster: Cluster, path: str) -> float:
    began = time.perf_counter()
    cluster.api.get(path).raise_for_status()
    return (time.perf_counter() - began) * 1000


def _fill(cluster: Cluster, count: int) -> dict[str, str]:
    """Returns the paths to read."""
    probe = Timed(cluster.api)
    probe.apply(stacks.wide(49, "a"))  # A hundred events.
    wait_for_events(cluster)
    for first in range(1, count, 1000):
        _copy(cluster, probe.id, first, min(first + 999, count - 1))
    servers.sql(cluster.settings.database_url, "VACUUM ANALYZE")
    return _paths(cluster, probe.path)


def _copy(cluster: Cluster, root_id: str, first: int, last: int) -> None:
    """Copies a real stack's rows under new ids; creating them all would take many times longer."""
    own = {"id": _ID, "name": "'copy' || n", "created_at": "created_at - n"}
    changes = {"roots": own, "stacks": own, "resources": {}, "events": {}, "revisions": {}}
    for table, changed in changes.items():
        query = "SELECT array_agg(column_name::text) FROM information_schema.columns WHERE table_name = $1"
        names = value(cluster, f"{query} AND is_generated = 'NEVER'", table)
        values = [({"root_id": _ID, "stack_id": _ID} | changed).get(name, name) for name in names]
        servers.sql(
            cluster.settings.database_url,
            f"INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(values)}"
            f" FROM generate_series({first}, {last}) n, {table}"
            f" WHERE {'id' if table == 'roots' else 'root_id'} = $1",
            root_id,
        )


def _paths(cluster: Cluster, stack: str) -> dict[str, str]:
    ids = value(cluster, "SELECT array_agg(id ORDER BY created_at DESC) FROM stacks")
    event = cluster.api.events(stack)[50]["id"]
    page = f"limit={PAGE}"
    return {
        "show a stack": stack,
        "stacks: first page": f"/stacks?{page}",
        "stacks: middle page": f"/stacks?{page}&marker={ids[len(ids) // 2]}",
        "stacks: last page": f"/stacks?{page}&marker={ids[-PAGE - 1]}",
        "stacks: by name": f"/stacks?{page}&sort_keys=stack_name&sort_dir=asc",
        "stacks: by status": f"/stacks?{page}&status=COMPLETE",
        "resources": f"{stack}/resources",
        "events: first page": f"{stack}/events?{page}",
        "events: middle page": f"{stack}/events?{page}&sort_dir=asc&marker={event}",
        "events of a resource": f"{stack}/resources/n7/events?{page}",
    }
