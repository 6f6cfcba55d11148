"""Swift's containers, signals through Swift, and a request's `files_container`."""

import asyncio
import json
import shlex
import subprocess

import pytest

from stoker_resources.contract import ActionFailed, Checkpoint
from tests.cloud.rig import cloud
from tests.support.client import template


@pytest.fixture(autouse=True)
def swift(project):
    cloud.add("swift")
    return project.sdk.object_store


def containers(swift):
    return [each["name"] for each in swift.get("", params={"format": "json"}).json()]


async def curl(handle, body):
    command = [*shlex.split(handle.attributes["curl_cli"]), "--fail", "--noproxy", "*", "--data-binary", body]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)


async def test_only_a_purge_deletes_a_containers_objects(stack, swift):
    container = await stack.add("OS::Swift::Container", name="logs")
    for name in ("a", "in/folder"):
        assert swift.put(f"logs/{name}", data=b"12").ok

    with pytest.raises(ActionFailed, match="not empty"):
        await container.run("delete")
    await container.run("update", PurgeOnDelete=True)
    assert (container.attributes["ObjectCount"], container.attributes["BytesUsed"]) == (2, 4)
    await container.run("delete")

    assert containers(swift) == []


async def test_a_container_that_exists_is_not_taken_over(stack, swift):
    assert swift.put("theirs").ok
    container = stack.define("OS::Swift::Container", name="theirs", PurgeOnDelete=True)
    with pytest.raises(ActionFailed, match="exists already"):
        await container.run("create")
    assert (container.id, await container.find()) == (None, [])


async def test_a_wait_counts_the_distinct_signals_in_swift(stack, swift):
    handle = await stack.add("OS::Heat::SwiftSignalHandle")
    wait = stack.define("OS::Heat::SwiftSignal", handle=handle.attributes["endpoint"], timeout=60, count=2)
    await wait.start("create")

    for data in ("first", "second"):
        await curl(handle, json.dumps({"id": "a", "data": data}))
    assert isinstance(await wait.poll(), Checkpoint)
    await curl(handle, "")
    await wait.finish()

    assert json.loads(wait.attributes["data"]) == {"a": "second", "3": None}
    await handle.run("delete")
    assert containers(swift) == []


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"status": "FAILURE", "reason": "no disk"}', "SwiftSignalFailure: no disk"),
        ("done", "signal 1 is not a JSON object"),
        ("{}", "SwiftSignalTimeout: 1 of 2"),
    ],
)
async def test_a_wait_fails_with_its_cause(stack, body, reason):
    handle = await stack.add("OS::Heat::SwiftSignalHandle")
    wait = stack.define("OS::Heat::SwiftSignal", handle=handle.attributes["endpoint"], timeout=60, count=2)
    await wait.start("create")
    await curl(handle, body)
    with pytest.raises(ActionFailed, match=reason):
        await wait.poll(seconds_later=61)


def test_a_request_gets_its_files_from_the_callers_container(api, swift):
    child = template(outputs={"text": {"value": {"get_file": "data.json"}}})
    stored = {"lib/child.yaml": json.dumps(child), "data.json": '{ "a":1 }', "own": "stored", "empty": ""}
    stored["env.yaml"] = "resource_registry: {My::Child: lib/child.yaml}"
    assert swift.put("files").ok
    for name, text in stored.items():
        assert swift.put(f"files/{name}", data=text.encode()).ok
    outputs = {"child": {"value": {"get_attr": ["it", "text"]}}, "own": {"value": {"get_file": "own"}}}
    parent = template({"it": {"type": "My::Child"}}, outputs=outputs)

    stack = api.create(parent, files_container="files", files={"own": "sent"}, environment_files=["env.yaml"])

    api.wait(stack, "CREATE_COMPLETE")
    assert api.outputs(stack) == {"child": '{ "a":1 }', "own": "sent"}
    assert swift.put("files/large", data=bytes(32 * 2**20)).ok
    for container, cause in (("files", "bytes"), ("nonesuch", "404")):
        refused = api.post("/validate", json={"template": parent, "files_container": container})
        assert refused.status_code == 400
        assert cause in refused.json()["error"]["message"]
