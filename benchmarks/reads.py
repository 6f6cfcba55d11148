"""Reads from a full database, beside the same from an almost empty one."""

import statistics
import time

from benchmarks import stacks
from benchmarks.rig import Cluster, Rig, Rows, value
from benchmarks.stacks import Timed
from tests.support import servers

PAGE = 20
REQUESTS = 100
_ID = "md5(n::text)::uuid::text"


def reads(rig: Rig) -> Rows:
    """Showing a stack and pages of lists, with 10,000 stacks and a million events stored."""
    with rig.cluster() as cluster:
        probe = Timed(cluster.api)
        probe.apply(stacks.wide(49, "a"))  # A hundred events.
        few, many = 3 * PAGE, rig.size(10_000, 4 * PAGE)
        _copy(cluster, probe.id, 1, few)
        empty = _measure(cluster, probe.path)
        for first in range(few + 1, many, 1000):
            _copy(cluster, probe.id, first, min(first + 999, many - 1))
        servers.sql(cluster.settings.database_url, "VACUUM ANALYZE")
        stored = {table: value(cluster, f"SELECT count(*) FROM {table}") for table in ("stacks", "events")}
        for name, full in _measure(cluster, probe.path).items():
            yield {
                "read": name,
                **stored,
                "empty_ms": empty[name],
                "full_ms": full,
                "ratio": full / empty[name],
            }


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


def _measure(cluster: Cluster, stack: str) -> dict[str, float]:
    ids = value(cluster, "SELECT array_agg(id ORDER BY created_at DESC) FROM stacks")
    event = cluster.api.events(stack)[50]["id"]
    page = f"limit={PAGE}"
    paths = {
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

    def once(path: str) -> float:
        began = time.perf_counter()
        cluster.api.get(path).raise_for_status()
        return (time.perf_counter() - began) * 1000

    return {name: statistics.median(once(path) for _ in range(REQUESTS)) for name, path in paths.items()}
