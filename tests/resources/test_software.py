"""Software configs, deployments and wait conditions."""

import email
import json
from contextlib import suppress

import pytest
import yaml

from stoker_resources.contract import ActionFailed, Checkpoint, Done, NeedsReplacement
from stoker_resources.registry import load_catalog
from stoker_resources.testing import SimulatedCrash

DEPLOYMENT = "OS::Heat::SoftwareDeployment"
INPUTS = [{"name": "size", "default": 1}, {"name": "disk", "replace_on_change": True}]
OUTPUTS = [{"name": "result"}, {"name": "trouble", "error_output": True}]


@pytest.fixture
async def config(stack):
    return await stack.add(
        "OS::Heat::SoftwareConfig", group="script", config="run", inputs=INPUTS, outputs=OUTPUTS
    )


@pytest.fixture
async def waiting(stack, config):
    """A deployment whose create is parked until its server sends a signal."""
    resource = stack.define(
        DEPLOYMENT, config=config.id, server="box", input_values={"disk": "a", "extra": [1]}
    )
    await resource.start("create")
    return resource


def published(resource):
    """Return the derived config that the server's agent sees, with its id."""
    records = resource.call.host.records
    config_id = records["deployment", resource.id]["config_id"]
    return {**records["config", config_id], "id": config_id}


def inputs(resource):
    """Return the input values that the server's agent sees, by name."""
    return {each["name"]: each["value"] for each in published(resource)["inputs"]}


async def test_the_agent_gets_defaults_given_values_and_a_url_for_this_action(waiting):
    given = inputs(waiting)
    assert (given["size"], given["disk"], given["extra"]) == (1, "a", [1])
    assert (given["deploy_action"], given["deploy_server_id"]) == ("CREATE", "box")
    assert given["deploy_signal_id"].endswith(f"?action={published(waiting)['id']}")


async def test_declared_outputs_become_attributes(waiting):
    await waiting.signal({"result": 7, "undeclared": 1, "deploy_stdout": "hi", "deploy_status_code": "0"})
    assert waiting.attributes == {
        "result": 7,
        "deploy_stdout": "hi",
        "deploy_stderr": None,
        "deploy_status_code": "0",
    }


@pytest.mark.parametrize(
    ("body", "reason"), [({"deploy_status_code": 3}, "status 3"), ({"trouble": "fire"}, "fire")]
)
async def test_a_status_code_or_an_error_output_fails_a_deployment(waiting, body, reason):
    with pytest.raises(ActionFailed, match=reason):
        await waiting.signal(body)
    assert waiting.call.host.records["deployment", waiting.id]["status"] == "FAILED"


async def test_a_late_signal_does_not_complete_the_next_action(waiting):
    first, channel = published(waiting)["id"], waiting.step.channel
    await waiting.signal()
    await waiting.start("update", input_values={"disk": "a", "size": 2})
    waiting.call.host.channels[channel].append({})
    assert isinstance(await waiting.poll(), Checkpoint)
    assert published(waiting)["id"] != first


async def test_a_replace_on_change_input_replaces_before_anything_changes_and_without_the_old_config(
    stack, config, waiting
):
    await waiting.signal()
    await config.run("delete")
    successor = await stack.add("OS::Heat::SoftwareConfig", inputs=INPUTS)
    before = dict(stack.host.records)
    with pytest.raises(NeedsReplacement):
        await waiting.start("update", config=successor.id, input_values={"disk": "b"})
    assert stack.host.records == before


@pytest.mark.parametrize("resumed", [True, False])
@pytest.mark.parametrize("writes", range(5))
async def test_a_crash_at_any_write_shows_the_agent_one_new_id_and_leaks_nothing(
    stack, config, waiting, writes, resumed
):
    await waiting.signal()
    seen = {published(waiting)["id"]}
    stack.host.writes_left = writes
    with suppress(SimulatedCrash):
        await waiting.start("update", input_values={"disk": "a", "size": 2})
    stack.host.writes_left = None
    seen.add(published(waiting)["id"])
    if resumed:
        await waiting.retry()
        assert len(seen | {published(waiting)["id"]}) == 2
        assert isinstance(await waiting.signal(), Done)
    await waiting.run("delete")
    assert list(stack.host.records) == [("config", config.id)]


async def test_a_delete_action_runs_even_if_the_config_has_gone(stack, config):
    resource = stack.define(DEPLOYMENT, config=config.id, server="box", actions=["CREATE", "DELETE"])
    await resource.start("create")
    await resource.signal()
    await config.run("delete")
    await resource.start("delete")
    assert (published(resource)["config"], inputs(resource)["deploy_action"]) == ("run", "DELETE")
    await resource.signal()
    assert stack.host.records == {}


async def test_no_signal_publishes_but_does_not_wait(stack, config):
    resource = await stack.add(DEPLOYMENT, config=config.id, server="box", signal_transport="NO_SIGNAL")
    assert "deploy_signal_id" not in inputs(resource)


async def test_a_component_chooses_the_actions(stack):
    component = await stack.add(
        "OS::Heat::SoftwareComponent", configs=[{"tool": "script", "actions": ["SUSPEND"]}]
    )
    resource = await stack.add(DEPLOYMENT, config=component.id, server="box")
    assert isinstance(await resource.start("suspend"), Checkpoint)


async def test_an_unknown_config_is_named(stack):
    with pytest.raises(ActionFailed, match='no software config with the id "nope"'):
        await stack.add(DEPLOYMENT, config="nope", server="box")


async def test_a_structured_deployment_fills_in_its_inputs(stack):
    content = {"a": [{"get_input": "x"}], "b": {"get_input": "y"}}
    config = await stack.add("OS::Heat::StructuredConfig", config=content)
    given = {"config": config.id, "server": "box", "input_values": {"x": 0}, "signal_transport": "NO_SIGNAL"}
    resource = await stack.add("OS::Heat::StructuredDeployment", **given)
    assert published(resource)["config"] == {"a": [0], "b": None}
    with pytest.raises(ActionFailed, match='input "y"'):
        await stack.add("OS::Heat::StructuredDeployment", **given, input_values_validate="STRICT")


async def test_a_mime_message_combines_configs_text_and_other_messages(stack):
    cloud = await stack.add("OS::Heat::CloudConfig", cloud_config={"packages": ["vim"]})
    inner = await stack.add("OS::Heat::MultipartMime", parts=[{"config": "écho", "subtype": "x-shellscript"}])
    parts = [{"config": cloud.id, "filename": "cloud-config.yaml"}, {"config": inner.id, "type": "multipart"}]
    outer = await stack.add("OS::Heat::MultipartMime", parts=parts)
    first, second = email.message_from_string(outer.attributes["config"]).get_payload()
    assert (first.get_content_type(), second.get_content_type()) == (
        "text/cloud-config",
        "text/x-shellscript",
    )
    assert first.get_payload().startswith("#cloud-config\n")
    assert yaml.safe_load(first.get_payload()) == {"packages": ["vim"]}
    assert second.get_payload(decode=True).decode() == "écho"


@pytest.mark.parametrize("field", ["filename", "subtype"])
async def test_a_part_cannot_add_a_header(stack, field):
    with pytest.raises(ActionFailed):
        await stack.add("OS::Heat::MultipartMime", parts=[{"config": "x", field: "a\r\nX-Other: 1"}])


@pytest.fixture
async def condition(stack):
    """A wait condition that is parked until it has two signals."""
    handle = await stack.add("OS::Heat::WaitConditionHandle")
    resource = stack.define("OS::Heat::WaitCondition", handle=handle.id, timeout=100, count=2)
    assert (await resource.start("create")).channel == handle.call.token
    return resource


async def test_a_wait_condition_counts_distinct_ids(condition):
    await condition.signal({"id": "a", "data": "first"})
    assert (await condition.signal({"id": "a", "data": "again"})).seen == 2
    await condition.signal()
    assert json.loads(condition.attributes["data"]) == {"a": "again", "2": None}


async def test_one_failure_fails_a_wait_condition(condition):
    with pytest.raises(ActionFailed, match="no disk"):
        await condition.signal({"status": "FAILURE", "reason": "no disk"})


async def test_a_wait_condition_times_out_from_its_first_start(condition):
    await condition.signal()
    with pytest.raises(ActionFailed, match="1 of 2 received"):
        await condition.poll(seconds_later=101)


async def test_an_update_handle_is_found_by_its_url(stack):
    handle = await stack.add("OS::Heat::UpdateWaitConditionHandle")
    resource = stack.define("OS::Heat::WaitCondition", handle=handle.attributes["endpoint"], timeout=100)
    await resource.start("create")
    await resource.signal({"Status": "SUCCESS", "Reason": "", "UniqueId": "x", "Data": "d"})
    assert json.loads(resource.attributes["data"]) == {"x": "d"}
    await handle.run("delete")
    with pytest.raises(ActionFailed, match="not a wait condition handle"):
        await resource.start("update")


@pytest.mark.parametrize("body", [[], "text", {"status": "MAYBE"}, {"status": []}, {"colour": "red"}])
def test_a_malformed_signal_is_refused(body):
    assert load_catalog()["OS::Heat::WaitConditionHandle"].check_signal(body)


async def test_a_write_through_the_api_during_a_poll_is_kept(stack, waiting, monkeypatch):
    record, signals = stack.host.records["deployment", waiting.id], stack.host.signals

    async def signals_after_an_api_write(call, channel):
        record.update(output_values={"by_api": 1}, input_values={"by_api": 2})
        return await signals(call, channel)

    monkeypatch.setattr(stack.host, "signals", signals_after_an_api_write)
    await waiting.signal({"result": 7})

    stored = stack.host.records["deployment", waiting.id]
    assert stored["output_values"].items() >= {"by_api": 1, "result": 7}.items()
    assert stored["input_values"] == {"by_api": 2}


@pytest.mark.parametrize("lost_while_waiting", [False, True])
async def test_a_delete_action_does_not_wait_for_a_server_that_is_gone(stack, config, lost_while_waiting):
    resource = await stack.add(DEPLOYMENT, config=config.id, server="box", actions=["DELETE"])
    if lost_while_waiting:
        assert isinstance(await resource.start("delete"), Checkpoint)
    stack.host.gone_objects.add("box")

    step = await (resource.poll() if lost_while_waiting else resource.start("delete"))

    assert not isinstance(step, Checkpoint)
    assert list(stack.host.records) == [("config", config.id)]


async def test_a_mime_message_cannot_multiply_a_config_without_limit(stack, monkeypatch):
    monkeypatch.setattr("stoker_resources.software.configs.MAX_MIME_BYTES", 10_000)
    large = await stack.add("OS::Heat::SoftwareConfig", config="x" * 1000)
    with pytest.raises(ActionFailed, match="parts are too large"):
        await stack.add("OS::Heat::MultipartMime", parts=[{"config": large.id}] * 11)
