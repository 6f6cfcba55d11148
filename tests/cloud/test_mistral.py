"""Workflows that Mistral really runs: for a signal, and for the actions of an external resource."""

import json

import httpx
import pytest

from stoker_resources.contract import ActionFailed, NeedsReplacement
from tests.cloud.rig import cloud, optional
from tests.support.client import template


@pytest.fixture(autouse=True)
def _mistral():
    cloud.add("mistral")


def executions(project):
    return project.sdk.session.get(f"{optional.SERVICES['mistral'].url}/executions").json()["executions"]


def workflow(action="std.noop", **output):
    return {
        "type": "direct",
        "input": {"size": 1},
        "tasks": [{"name": "a", "action": action}],
        "output": output,
    }


def test_a_signal_runs_a_workflow_with_the_stacks_credentials(api, project):
    resources = {"it": {"type": "OS::Mistral::Workflow", "properties": workflow()}}
    outputs = {name: {"value": {"get_attr": ["it", name]}} for name in ("alarm_url", "executions")}
    stack = api.create(template(resources, outputs=outputs))
    api.wait(stack, "CREATE_COMPLETE")
    url = api.outputs(stack)["alarm_url"]

    assert httpx.post(url, json={"alarm_name": "busy"}, timeout=120).status_code == 200
    assert api.post(f"{stack}/resources/it/signal", json={"input": {"size": 2}}).status_code == 200
    refused = httpx.post(url, json={"input": {"colour": "red"}}, timeout=120)

    assert (refused.status_code, refused.json()["error"]["message"]) == (
        400,
        'The workflow has no input "colour".',
    )
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_COMPLETE")
    assert sorted(each["input"]["size"] for each in api.outputs(stack)["executions"]) == [1, 2]
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
    assert executions(project) == []


async def test_each_action_of_an_external_resource_runs_its_workflow_once(stack, project):
    create = await stack.add("OS::Mistral::Workflow", **workflow(resource_id="disk-1", size="<% $.size %>"))
    later = await stack.add(
        "OS::Mistral::Workflow", **workflow(size="<% $.size %>", was="<% env().heat_extresource_data.size %>")
    )
    actions = {
        "CREATE": {"workflow": create.id},
        "UPDATE": {"workflow": later.id},
        "DELETE": {"workflow": later.id},
    }
    disk = stack.define("OS::Mistral::ExternalResource", actions=actions, input={"size": 1})

    before_the_request = await disk.start("create")
    await disk.poll()
    disk.step = before_the_request  # As if the executor had died after the request
    await disk.finish()
    await disk.run("update", input={"size": 2})
    assert (disk.id, disk.attributes["output"]) == ("disk-1", {"resource_id": "disk-1", "size": 2, "was": 1})
    await disk.run("delete")

    assert sorted(json.loads(each["input"])["size"] for each in executions(project)) == [1, 2, 2]


async def test_a_failed_workflow_fails_its_action_and_a_listed_input_asks_for_a_replacement(stack):
    failing = await stack.add("OS::Mistral::Workflow", **workflow("std.fail"))
    disk = stack.define(
        "OS::Mistral::ExternalResource",
        actions={"CREATE": {"workflow": failing.id}},
        input={"size": 1},
        replace_on_change_inputs=["size"],
    )
    with pytest.raises(ActionFailed, match="ended in ERROR") as failure:
        await disk.run("create")
    assert failure.value.physical_id
    with pytest.raises(NeedsReplacement):
        await disk.run("update", input={"size": 2})
