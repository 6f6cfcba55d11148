"""Tests signed URLs: which signatures are accepted, and what a burst of signals does."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.e2e.helpers import anonymous_post, ref
from tests.support.client import template
from tests.support.waiting import eventually


def create_scaling_stack(api, provider, label="member"):
    """Create a scaling group, and return its stack and the URLs that add `one` and `ten` members."""
    members = {"min_size": 1, "max_size": 99, "resource": provider.resource(label=label)}
    resources, outputs = {"group": {"type": "OS::Heat::AutoScalingGroup", "properties": members}}, {}
    for name, step in (("one", 1), ("ten", 10)):
        policy = {"auto_scaling_group_id": ref("group"), "adjustment_type": "change_in_capacity"}
        policy |= {"scaling_adjustment": step, "cooldown": 3600}
        resources[name] = {"type": "OS::Heat::ScalingPolicy", "properties": policy}
        outputs[name] = {"value": {"get_attr": [name, "alarm_url"]}}
    body = template(resources, outputs=outputs)
    stack = api.create(body)
    api.wait(stack)
    return stack, api.outputs(stack)


def wait_for_earlier_signals(api, stack):
    """Wait until all signals so far are handled, by running a check: commands are handled in order."""
    eventually(lambda: api.resources(stack)["group"]["resource_status"].endswith("COMPLETE"))
    api.run_action(stack, "check")
    api.wait(stack)


def test_fifty_signals_at_once_scale_a_group_once(api, provider):
    stack, urls = create_scaling_stack(api, provider)

    with ThreadPoolExecutor(50) as pool, httpx.Client(trust_env=False, timeout=60) as client:
        responses = list(pool.map(client.post, [urls["one"]] * 50))

    assert {response.status_code for response in responses} == {200}
    eventually(lambda: len(provider.live()) > 1)
    wait_for_earlier_signals(api, stack)
    assert anonymous_post(urls["ten"]).status_code == 200
    wait_for_earlier_signals(api, stack)
    assert provider.changes() == ["create member"] * 2


def test_a_wrong_signature_or_one_for_another_resource_is_refused_and_changes_nothing(api, provider):
    stack, urls = create_scaling_stack(api, provider)
    _, other_urls = create_scaling_stack(api, provider, "other")
    events = api.events(stack)
    address, _, signature = urls["ten"].rpartition("/")
    wrong = [
        signature[:-1] + ("0" if signature[-1] != "0" else "1"),
        signature[:-1],
        urls["one"].rpartition("/")[2],
        other_urls["ten"].rpartition("/")[2],
    ]

    assert {anonymous_post(f"{address}/{each}").status_code for each in wrong} <= {401, 403}

    assert api.events(stack) == events
    assert anonymous_post(urls["one"]).status_code == 200
    eventually(lambda: len(provider.live("member")) > 1)
    wait_for_earlier_signals(api, stack)
    assert len(provider.created()) == 3


def test_curl_cli_signals_a_wait_condition(api):
    wait = {
        "type": "OS::Heat::WaitCondition",
        "properties": {"handle": ref("handle"), "timeout": 600, "count": 2},
    }
    resources = {"handle": {"type": "OS::Heat::WaitConditionHandle"}, "wait": wait}
    stack = api.create(template(resources, outputs={"data": {"value": {"get_attr": ["wait", "data"]}}}))
    api.wait_resource(stack, "handle", "CREATE_COMPLETE")
    handle = api.request_json("GET", f"{stack}/resources/handle")["resource"]["attributes"]
    curl = [*shlex.split(handle["curl_cli"]), "--fail", "--noproxy", "*"]

    assert anonymous_post(handle["endpoint"], {"status": "PERHAPS"}).status_code == 400
    subprocess.run(curl, check=True)
    subprocess.run([*curl, "--data-binary", '{"id": "db", "data": "up"}'], check=True)

    api.wait(stack, "CREATE_COMPLETE")
    assert json.loads(api.outputs(stack)["data"]) == {"1": None, "db": "up"}


def test_an_update_handle_makes_each_update_wait_afresh(api):
    wait = {"type": "OS::Heat::WaitCondition", "properties": {"handle": ref("handle"), "timeout": 600}}
    body = template({"handle": {"type": "OS::Heat::UpdateWaitConditionHandle"}, "wait": wait})
    stack = api.create(body)
    for _ in range(2):
        api.wait_resource(stack, "wait", "CREATE_IN_PROGRESS")
        api.request_json("POST", f"{stack}/resources/handle/signal", {"Status": "SUCCESS", "UniqueId": "1"})
        api.wait(stack)
        api.update(stack, body)

    api.wait_resource(stack, "wait", "CREATE_IN_PROGRESS")
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
