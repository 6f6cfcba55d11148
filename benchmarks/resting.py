"""What Stoker costs when it starts, when it has nothing to do, and after a long time."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from benchmarks import stacks
from benchmarks.rig import MIB, SERVICES, Cluster, Rig, Rows, memory_mib, value
from benchmarks.stacks import Timed, warm_up
from tests.support.client import Client

HELLO = str(Path(__file__).parent.parent / "examples" / "hello.yaml")
SOAK_SECONDS = 1200
SOAK_SAMPLES = 10


def idle(rig: Rig) -> Rows:
    """CPU use of a cluster that has done some work and now has none."""
    with rig.cluster() as cluster:
        warm_up(cluster.api)
        time.sleep(3)
        seconds, before = rig.size(30, 10), rig.cpu_seconds(cluster)
        time.sleep(seconds)
        used = {name: (now - before[name]) / seconds * 100 for name, now in rig.cpu_seconds(cluster).items()}
        yield {f"{name}_percent": share for name, share in used.items()} | {
            "four_services_percent": sum(used[kind] for kind in SERVICES)
        }


def soak(rig: Rig) -> Rows:
    """Twenty minutes of stacks coming and going, with retention cut to half a minute."""
    days = 30 / 86_400
    settings = {"keep_deleted_days": days, "keep_history_days": days, "retention_seconds": 5}
    with rig.cluster(**settings) as cluster, ThreadPoolExecutor(2) as pool:
        stop, lives, began = Event(), [], time.monotonic()
        clients = [pool.submit(_churn, cluster, stop, lives) for _ in range(2)]
        try:
            for _ in range(SOAK_SAMPLES):
                time.sleep(rig.size(SOAK_SECONDS) / SOAK_SAMPLES)
                memory = {f"{kind}_mib": mib for kind, mib in memory_mib(cluster, "VmRSS").items()}
                tables = ("stacks", "events", "revisions")
                rows = {table: value(cluster, f"SELECT count(*) FROM {table}") for table in tables}
                rows["database_mib"] = value(cluster, "SELECT pg_database_size(current_database())") / MIB
                yield {"minute": (time.monotonic() - began) / 60, "rounds": len(lives), **memory, **rows}
        finally:
            stop.set()
        for client in clients:
            client.result()


def _churn(cluster: Cluster, stop: Event, lives: list[None]) -> None:
    """Each round is one stack's whole life, and an update of a stack that stays."""
    with Client(cluster.url, cluster.token) as client:
        lasting = Timed(client)
        while not stop.is_set():
            stack = Timed(client)
            stack.apply(stacks.nested(5, "a"))
            stack.apply(stacks.nested(6, "b"))
            stack.delete()
            lasting.apply(stacks.wide(10, f"round {len(lives)}"))
            lives.append(None)


def startup(rig: Rig) -> Rows:
    """The command's start beside a bare Python's, and the first example in the embedded mode."""
    stoker = str(Path(sys.executable).with_name("stoker"))
    env = {name: text for name, text in os.environ.items() if name not in ("STOKER_URL", "STOKER_TOKEN")}
    env["XDG_DATA_HOME"] = str(rig.new_folder())

    def once(argv: Sequence[str]) -> float:
        began = time.perf_counter()
        subprocess.run(argv, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        return time.perf_counter() - began

    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "stoker --help": [stoker, "--help"],
        "stoker validate": [stoker, "validate", HELLO],
    }
    rounds = [{name: once(argv) for name, argv in commands.items()} for _ in range(rig.size(20, 3))]
    times = {name: statistics.median(one[name] for one in rounds) for name in commands}
    for run in ("first", "second"):
        times[f"stoker stack create, {run} run"] = once([stoker, "stack", "create", run, "-t", HELLO])
        time.sleep(
            3
        )  # The embedded engine outlives its command briefly, and the next run must start its own.
    for name, seconds in times.items():
        yield {"command": name, "seconds": seconds, "times_bare_python": seconds / times["python -c pass"]}
