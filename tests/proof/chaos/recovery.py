"""Time how soon work goes on after a service dies, with default settings; then look for false deaths."""

import math
import shutil
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.proof.chaos.rig import running_rig
from tests.support.client import template
from tests.support.waiting import eventually

_LIMITS = {
    ("executor", "SIGKILL"): 10,
    ("planner", "SIGKILL"): 10,
    ("executor", "SIGTERM"): 1,
    ("planner", "SIGTERM"): 10,
}
_PATIENCE_SECONDS = 120
_LOAD_STACKS = 4
_LOAD_RESOURCES = 2000
_STILL_ORPHANED = {
    "executor": """
        SELECT FROM unnest($1::text[], $2::bigint[]) g(root_id, task_id)
        JOIN attempts USING (root_id, task_id) LEFT JOIN leases l ON l.id = lease
        WHERE coalesce(l.pid, $3) = $3""",
    # Taking a tree over raises its version once, and storing a step does so again.
    "planner": """
        SELECT FROM unnest($1::text[], $2::bigint[]) g(id, version) JOIN roots r USING (id)
        JOIN leases l ON l.id = owner WHERE l.pid = $3 OR r.version < g.version + 2""",
}


def configure(parser):
    parser.add_argument("--rounds", type=int, default=100, help="samples of each time; a round takes 15 s")
    parser.add_argument("--load-seconds", type=float, default=120, help="length of the full load")


def run(options):
    folder = Path(tempfile.mkdtemp(prefix="stoker-recovery-"))
    print(f"The logs are in {folder}, which stays if the run breaks off.", flush=True)
    with running_rig(folder, proxied=False) as rig:
        samples = {key: [] for key in _LIMITS}
        for number in range(options.rounds):
            for key, seconds in _round(rig):
                samples[key].append(seconds)
            print(number + 1, *(f"{times[-1]:.2f}" for times in samples.values()), flush=True)
        met = _print_times(samples) if options.rounds else True
        actions, deaths = _full_load(rig, options.load_seconds)
    shutil.rmtree(folder)
    print(f"Under full load, {actions:,} actions ran and {deaths} live executors were declared dead.")
    return int(not met or deaths > 0)


def _print_times(samples):
    print("| service | signal | samples | median | 99th percentile | longest |\n|---|---|--:|--:|--:|--:|")
    met = True
    for key, times in samples.items():
        times.sort()
        shown = [times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.99, 1)]
        print("|", " | ".join([*key, str(len(times)), *(f"{seconds:.2f} s" for seconds in shown)]), "|")
        met &= shown[1] <= _LIMITS[key]
    return met


def _slow(seconds):
    return {"type": "OS::Heat::TestResource", "properties": {"action_wait_secs": {"create": seconds}}}


def _round(rig):
    """An executor and a planner die together, in the middle of actions that outlast the round."""
    api = rig.cluster.api
    stacks = [api.create(template({f"r{n}": _slow(600) for n in range(20)})) for _ in range(2)]
    eventually(lambda: len(rig.work_of(None)) == 40, "the actions to start")
    for name in ("SIGKILL", "SIGTERM"):
        with ThreadPoolExecutor() as pool:
            strikes = {
                kind: pool.submit(_strike, rig, kind, signal.Signals[name]) for kind in _STILL_ORPHANED
            }
            yield from (((kind, name), strike.result()) for kind, strike in strikes.items())
        rig.cluster.start()
    for stack in stacks:
        api.delete_stack(stack)
    for stack in stacks:
        api.wait(stack, "DELETE_COMPLETE")


def _strike(rig, kind, number):
    """The seconds until another process has taken up the last of the victim's work."""
    victim = max(rig.cluster.of_kind(kind), key=lambda service: len(rig.work_of(service)))
    work, started = rig.work_of(victim), time.monotonic()
    assert work, f"no {kind} has any work"
    victim.send_signal(number)
    while rig.sql(_STILL_ORPHANED[kind], *zip(*work, strict=True), victim.pid):
        assert time.monotonic() < started + _PATIENCE_SECONDS, f"the work of {victim.name} never went on"
        time.sleep(0.03)
    seconds = time.monotonic() - started
    eventually(lambda: not victim.alive, f"{victim.name} to exit")
    return seconds


def _full_load(rig, seconds):
    """Wide stacks of instant actions keep every service, and so every core, busy."""
    api, until = rig.cluster.api, time.monotonic() + seconds
    group = {"count": _LOAD_RESOURCES, "resource_def": _slow(0)}
    wide = template({"group": {"type": "OS::Heat::ResourceGroup", "properties": group}})

    def churn(_):
        actions = 0
        while time.monotonic() < until:
            api.wait(stack := api.create(wide), timeout=10 * _PATIENCE_SECONDS)
            api.delete_stack(stack)
            api.wait(stack, "DELETE_COMPLETE", timeout=10 * _PATIENCE_SECONDS)
            actions += 2 * _LOAD_RESOURCES
        return actions

    def ended_leases():
        return rig.sql("SELECT count(ended_at) FROM leases WHERE service = 'executor'")[0][0]

    before = ended_leases()
    with ThreadPoolExecutor(_LOAD_STACKS) as pool:
        actions = sum(pool.map(churn, range(_LOAD_STACKS)))
    return actions, ended_leases() - before
