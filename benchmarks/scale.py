"""Large trees: growth, the shapes that could turn quadratic, fairness and a change of planner."""

import statistics
import time

from benchmarks import stacks
from benchmarks.rig import SERVICES, Rig, Rows, memory_mib, value, wait_for_events
from benchmarks.stacks import Timed, warm_up

LARGEST = 100_000


def growth(rig: Rig) -> Rows:
    """One tree of 1,000 to 100,000 resources: time and memory for each resource."""
    for size in sorted({rig.size(full // 100, 1) * 100 for full in (1000, 3000, 10_000, 30_000, LARGEST)}):
        with rig.cluster() as cluster:
            warm_up(cluster.api)
            before, stack, row = memory_mib(cluster), Timed(cluster.api), {"size": float(size)}
            for step, text in (("create", "a"), ("update", "b"), ("delete", None)):
                seconds = stack.apply(stacks.tree(size, text)) if text else stack.delete()
                row |= {f"{step}_s": seconds, f"{step}_us_each": seconds / size * 1e6}
                wait_for_events(cluster)
            peaks = memory_mib(cluster)
            row["kib_each"] = sum(peaks[kind] - before[kind] for kind in SERVICES) * 1024 / size
            yield row | {"size": size} | {f"{kind}_mib": peak for kind, peak in peaks.items()}


def shapes(rig: Rig) -> Rows:
    """Fan-out, fan-in, a rolling update and a long chain, each beside one of a tenth of its size."""
    chosen = (
        (stacks.fan_out, 10_000),
        (stacks.fan_in, 10_000),
        (stacks.rolling, 10_000),
        (stacks.chain, 5000),
    )
    with rig.cluster() as cluster:
        warm_up(cluster.api)
        for shape, full in chosen:
            each: dict[str, float] = {}
            for size in (rig.size(full // 10), rig.size(full, 20)):
                stack = Timed(cluster.api)
                times = {"create": stack.apply(shape(size, "a")), "update": stack.apply(shape(size, "b"))}
                times["delete"] = stack.delete()
                row = {"shape": shape.__name__, "size": size} | {f"{k}_s": v for k, v in times.items()}
                each = each or {step: seconds / size for step, seconds in times.items()}
                yield row | {"worst_growth_each": max(times[step] / size / each[step] for step in times)}


def scaling(rig: Rig) -> Rows:
    """Growing a group by one, in a stack of 100 resources and in one of 10,000."""
    signals = 20
    group = {"min_size": 1, "max_size": 100, "resource": stacks.thing("member")}
    policy = {
        "auto_scaling_group_id": {"get_resource": "group"},
        "adjustment_type": "change_in_capacity",
        "scaling_adjustment": 1,
    }
    own = {
        "group": {"type": "OS::Heat::AutoScalingGroup", "properties": group},
        "up": {"type": "OS::Heat::ScalingPolicy", "properties": policy},
    }
    with rig.cluster() as cluster:
        warm_up(cluster.api)
        for size in (100, rig.size(10_000, 200)):
            stack, times = Timed(cluster.api), []
            others = stacks.wide(size, "a").template["resources"]
            stack.apply(stacks.proving(others | own, stacks.read("group", "current_size"), 1))
            wait_for_events(cluster)
            with rig.metered(cluster) as spent:
                for members in range(2, signals + 2):
                    began = time.perf_counter()
                    cluster.api.request_json("POST", f"{stack.path}/resources/up/signal")
                    while stack.proof() != members:
                        if time.perf_counter() > began + 60:
                            raise TimeoutError("the group did not grow")
                        time.sleep(0.002)
                    times.append(time.perf_counter() - began)
                    time.sleep(0.1)  # A signal is dropped while the group is still busy.
            cpu = spent["planner"] / signals * 1000
            yield {"size": size, "median_ms": statistics.median(times) * 1000, "planner_cpu_ms": cpu}


def fairness(rig: Rig) -> Rows:
    """Another project's stacks of ten, on the same partition, while the largest tree is created."""
    with rig.cluster(partitions=1) as cluster, cluster.client("neighbour") as neighbour:
        warm_up(neighbour)
        size, large, times = rig.size(LARGEST), Timed(cluster.api), []
        large.send(shape := stacks.tree(size, "a"))
        while large.running():
            times.append(Timed(neighbour).apply(stacks.wide(10, "a")))
            time.sleep(0.25)
        yield {
            "size": size,
            "large_s": large.finish(shape),
            "small_stacks": len(times),
            "median_s": statistics.median(times),
            "slowest_s": max(times),
        }


def takeover(rig: Rig) -> Rows:
    """SIGKILL of the planner that is in the midst of an update of the largest tree."""
    with rig.cluster(planners=2) as cluster:
        warm_up(cluster.api)
        size, stack = rig.size(LARGEST), Timed(cluster.api)
        stack.apply(stacks.tree(size, "a"))

        def sequence() -> int:
            return int(value(cluster, "SELECT sequence FROM roots WHERE id = $1", stack.id))

        created = sequence()
        stack.send(shape := stacks.tree(size, "b"))
        while sequence() < created * 1.4:
            time.sleep(0.05)
        owner_query = "SELECT pid FROM leases JOIN roots r ON owner = leases.id AND r.id = $1"
        owner = value(cluster, owner_query, stack.id)
        began = time.perf_counter()
        next(planner for planner in cluster.of_kind("planner") if planner.pid == owner).kill()
        time.sleep(0.5)  # A commit that was under way may still land.
        at_death = sequence()
        while value(cluster, owner_query, stack.id) == owner and stack.running():
            time.sleep(0.05)
        taken_over = time.perf_counter() - began
        # Reading the outcomes that had piled up is not yet resuming: it must start something new.
        started = (
            "SELECT count(*) FROM events WHERE root_id = $1 AND sequence > $2 AND status = 'IN_PROGRESS'"
        )
        while not value(cluster, started, stack.id, at_death) and stack.running():
            time.sleep(0.1)
        resumed = time.perf_counter() - began
        yield {
            "size": size,
            "kill_to_new_owner_s": taken_over,
            "kill_to_new_work_s": resumed,
            "update_s": stack.finish(shape),
        }


def slow(rig: Rig) -> Rows:
    """One executor with 10,000 actions that each take half a minute."""
    with rig.cluster() as cluster:
        warm_up(cluster.api)
        size, stack, held, silence = rig.size(10_000), Timed(cluster.api), 0, 0.0
        with rig.metered(cluster) as spent:
            stack.send(shape := stacks.wide(size, "a", wait_secs=rig.size(30, 5)))
            while stack.running():
                held = max(held, value(cluster, "SELECT count(lease) FROM attempts"))
                query = "SELECT epoch() - max(renewed_at) FROM leases WHERE service = 'executor'"
                silence = max(silence, value(cluster, query))
                time.sleep(0.2)
        yield {
            "size": size,
            "create_s": stack.finish(shape),
            "held_at_once": held,
            "longest_silence_s": silence,
            "lease_s": cluster.settings.lease_seconds,
            "leases_used": value(cluster, "SELECT count(*) FROM leases WHERE service = 'executor'"),
            "executor_cpu_s": spent["executor"],
            "executor_mib": memory_mib(cluster)["executor"],
        }
