"""Times one project's small creates while another project sends inputs that are costly for the services."""

import asyncio
import json
import socket
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import asyncpg
import psutil

from benchmarks import stacks
from benchmarks.harness import MIB, SERVICES, Cluster, Harness, Rows, memory_mib
from benchmarks.stacks import TimedStack, get_attr, instant_resource, warm_up
from tests.support.client import Client, template

MAX_CREATE_SECONDS = 1.0
MEMORY_LIMITS_MIB = {"api": 4096, "planner": 3072, "executor": 2048, "reaper": 1024}
"""The limits in `deploy/kubernetes`."""
_WAIT_SECONDS = 1800


def tenants(harness: Harness) -> Rows:
    """Time a one-resource create while another project sends each kind of costly input."""
    misses = []
    for send in _INPUTS:
        with harness.cluster(partitions=1) as cluster, cluster.client("neighbour") as neighbour:
            warm_up(cluster.api)
            _start_spare_workers(cluster, neighbour)
            cluster.api.timeout = _WAIT_SECONDS
            times = []
            with ThreadPoolExecutor(1) as thread:
                sending = thread.submit(send, harness, cluster)
                while not (sending.done() and times):
                    times.append(TimedStack(neighbour).apply(stacks.wide(1, "a")))
                    time.sleep(0.1)
            name, peaks = send.__name__.strip("_").replace("_", " "), memory_mib(cluster)
            yield {
                "input": name,
                "result": sending.result(),
                "creates": len(times),
                "median_s": statistics.median(times),
                "slowest_s": max(times),
                **{f"{kind}_mib": peaks[kind] for kind in SERVICES},
            }
            if max(times) > MAX_CREATE_SECONDS or any(peaks[k] > MEMORY_LIMITS_MIB[k] for k in SERVICES):
                misses.append(name)
    if misses:
        raise RuntimeError(f"a create was too slow, or a service too large, beside: {', '.join(misses)}")


def _start_spare_workers(cluster: Cluster, second_project: Client) -> None:
    """Send requests until the API has the worker processes that it keeps when it serves several projects."""
    [api] = cluster.of_kind("api")
    while len(psutil.Process(api.pid).children()) <= cluster.settings.validators // 2:
        warm_up(second_project)
    time.sleep(1)  # The last worker is still importing its modules.


def _heat_resource(type: str, **properties: Any) -> dict[str, Any]:
    return {"type": f"OS::Heat::{type}", "properties": properties}


def _group(count: Any, member: dict[str, Any]) -> dict[str, Any]:
    return _heat_resource("ResourceGroup", count=count, resource_def=member)


def _value_of_8_mib() -> dict[str, Any]:
    text: Any = "12345678"
    for _ in range(5):
        text = {"str_replace": {"template": "@" * 16, "params": {"@": text}}}
    return _heat_resource("Value", value=text)


def _create_and_delete(cluster: Cluster, resources: dict[str, Any]) -> str:
    """Create a stack and delete it, and return the status in which the create ended."""
    api = cluster.api
    stack = api.create(template(resources))
    while (status := _status(cluster, stack)).endswith("IN_PROGRESS"):
        time.sleep(0.25)
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE", _WAIT_SECONDS)
    return status


def _status(cluster: Cluster, stack: str) -> str:
    return str(cluster.api.request_json("GET", stack, resolve_outputs=False)["stack"]["stack_status"])


def _refusal(cluster: Cluster, resources: dict[str, Any]) -> str:
    """Send a template that must be refused, and return how long that took."""
    started = time.perf_counter()
    response = cluster.api.post("/stacks", json={"stack_name": "refused", "template": template(resources)})
    if response.status_code != 400:
        raise RuntimeError(f"the template got a {response.status_code}, and should be refused")
    return f"400 after {time.perf_counter() - started:.2f} s"


def _large_values(_: Harness, cluster: Cluster) -> str:
    return _refusal(cluster, {"g": _group(300, _value_of_8_mib())})


def _large_values_unknown_to_validation(harness: Harness, cluster: Cluster) -> str:
    size = _heat_resource("Value", value=harness.scaled(300))
    return _create_and_delete(
        cluster, {"size": size, "g": _group(get_attr("size", "value"), _value_of_8_mib())}
    )


def _heavy_yaql(_: Harness, cluster: Cluster) -> str:
    expression = "range(999).select(range(999).select(range(999).sum()).sum()).sum()"
    return _refusal(cluster, {"a": instant_resource({"yaql": {"expression": expression, "data": {}}})})


def _hidden_strings(harness: Harness, cluster: Cluster) -> str:
    numbers, api = range(harness.scaled(20_000)), cluster.api
    shown = {"a": _heat_resource("Value", value=[f"plain-{number:06}" for number in numbers])}
    stack = api.create(
        template(shown, parameters={"keys": {"type": "comma_delimited_list", "hidden": True}}),
        parameters={"keys": ",".join(f"key{number:06}" for number in numbers)},
    )
    api.wait(stack)
    started = time.perf_counter()
    api.request_json("GET", f"{stack}/resources/a")
    return f"read in {time.perf_counter() - started:.2f} s"


def _delete_first(harness: Harness, cluster: Cluster) -> str:
    def growing(count: int) -> dict[str, Any]:
        replaced = instant_resource("a", update_replace_value=str(count))
        resources = {
            "a": replaced | {"update_policy": {"cleanup": "delete_first"}},
            "dependent": instant_resource({"get_resource": "a"}),
            "g": _group(count, instant_resource("a")) | {"depends_on": "dependent"},
        }
        return dict(template(resources))

    api = cluster.api
    api.wait(stack := api.create(growing(0)))
    api.update(stack, growing(harness.scaled(30_000)))
    return str(api.wait(stack, timeout=_WAIT_SECONDS)["stack_status"])


def _cloud_configs(harness: Harness, cluster: Cluster) -> str:
    items = [str(number) for number in range(40)]
    lines = {"repeat": {"for_each": dict.fromkeys("ABC", items), "template": "A-B-C"}}
    config = _heat_resource("CloudConfig", cloud_config={"runcmd": lines})
    return _create_and_delete(cluster, {"g": _group(harness.scaled(30), config)})


def _stalled_uploads(harness: Harness, cluster: Cluster) -> str:
    api, size = cluster.api, 30 * MIB
    head = (
        f"POST /v1/{api.project}/stacks HTTP/1.1\r\nHost: stoker\r\nX-Auth-Token: {api.token}\r\n"
        f"Content-Length: {size + 1}\r\n\r\n"
    )
    request = head.encode() + b" " * size

    def is_read(upload: socket.socket) -> bool:
        try:
            upload.sendall(request)
        except TimeoutError:
            return False
        return True

    count, address = harness.scaled(24, 4), ("127.0.0.1", cluster.settings.port)
    with ExitStack() as sockets, ThreadPoolExecutor(count) as threads:
        uploads = [sockets.enter_context(socket.create_connection(address, 3)) for _ in range(count)]
        return f"{sum(threads.map(is_read, uploads))} of {count} read"


def _locked_root(harness: Harness, cluster: Cluster) -> str:
    async def hold_lock(root_id: str) -> None:
        connection = await asyncpg.connect(cluster.settings.database_url)
        async with connection.transaction():
            await connection.execute("SELECT FROM roots WHERE id = $1 FOR UPDATE", root_id)
            await asyncio.sleep(harness.scaled(8))
        await connection.close()

    stack = cluster.api.create(stacks.wide(1, "a", wait_secs=1).template)
    asyncio.run(hold_lock(stack.rpartition("/")[2]))
    return str(cluster.api.wait(stack)["stack_status"])


def _large_updates(harness: Harness, cluster: Cluster) -> str:
    """Send updates of 30 MiB each, without waiting for the planner to read them."""
    api = cluster.api
    api.wait(stack := api.create(template()))
    body = json.dumps({"template": template(), "files": {"unused.txt": "x" * 30 * MIB}}).encode()
    for _ in range(harness.scaled(30)):
        api.put(stack, content=body).raise_for_status()
    return str(api.wait(stack, timeout=_WAIT_SECONDS)["stack_status"])


_INPUTS: tuple[Callable[[Harness, Cluster], str], ...] = (
    *(_large_values, _large_values_unknown_to_validation, _heavy_yaql, _hidden_strings, _delete_first),
    *(_cloud_configs, _stalled_uploads, _locked_root, _large_updates),
)
