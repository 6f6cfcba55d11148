"""The types that need no provider, and the property checks of all built-in types."""

import re

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_resources.contract import ActionFailed, Checkpoint, Done

TEST = "OS::Heat::TestResource"
RANDOM = "OS::Heat::RandomString"
VALUE = "OS::Heat::Value"


async def test_a_test_resource_that_takes_no_time_needs_no_checkpoint(stack):
    step = await stack.define(TEST, value="a").start("create")
    assert isinstance(step, Done)
    assert step.attributes == {"output": "a"}
    assert step.physical_id.startswith("shop-it-")


async def test_a_test_resource_fails_only_once_its_time_is_over(stack):
    resource = stack.define(TEST, fail=True, wait_secs=1, action_wait_secs={"create": 500})
    await resource.start("create")
    assert isinstance(await resource.poll(seconds_later=400), Checkpoint)
    with pytest.raises(ActionFailed, match="failed it"):
        await resource.poll(seconds_later=501)


async def test_a_negative_wait_never_ends(stack):
    resource = stack.define(TEST, wait_secs=-1)
    await resource.start("create")
    assert isinstance(await resource.poll(seconds_later=10**9), Checkpoint)


async def test_only_a_new_value_makes_an_update_wait(stack):
    resource = await stack.add(TEST, value="a")
    assert isinstance(await resource.start("update", wait_secs=500), Done)
    assert isinstance(await resource.start("update", value="b"), Checkpoint)
    assert (await resource.poll(seconds_later=501)).attributes == {"output": "b"}


@pytest.mark.parametrize(
    ("properties", "pattern"),
    [
        ({}, "[A-Za-z0-9]{32}"),
        ({"sequence": "octdigits", "length": 200}, "[0-7]{200}"),
        ({"character_classes": [{"class": "hexdigits"}], "length": 200}, "[0-9A-F]{200}"),
        ({"character_sequences": [{"sequence": "#", "min": 3}], "length": 4}, r"#*\w#*"),
    ],
)
async def test_a_random_string_uses_the_given_character_classes(stack, properties, pattern):
    resource = await stack.add(RANDOM, **properties)
    assert re.fullmatch(pattern, resource.attributes["value"])
    assert resource.attributes["value"] not in resource.id


async def test_an_adopted_random_string_keeps_its_value(stack):
    resource = stack.define(RANDOM)
    resource.call.data = {"value": "kept"}
    assert (await resource.run("adopt")).attributes == {"value": "kept"}


@pytest.mark.parametrize(
    ("type", "given", "result"),
    [
        ("number", "7", 7),
        ("number", "0.5", 0.5),
        ("string", 7, "7"),
        ("boolean", "False", False),
        ("json", None, {}),
    ],
)
async def test_a_value_is_converted_to_its_type(stack, type, given, result):
    value = (await stack.add(VALUE, type=type, value=given)).attributes["value"]
    assert (value, value.__class__) == (result, result.__class__)


async def test_a_delay_parks_for_its_chosen_actions_only(stack):
    resource = await stack.add(
        "OS::Heat::Delay", min_wait=100, max_jitter=5, jitter_multiplier=2, actions=["DELETE"]
    )
    step = await resource.start("delete")
    assert step.channel and 100 <= step.delay <= 110
    assert isinstance(await resource.poll(seconds_later=99), Checkpoint)
    assert isinstance(await resource.poll(seconds_later=111), Done)


POLICY = {"auto_scaling_group_id": "group", "scaling_adjustment": 1, "adjustment_type": "exact_capacity"}


@pytest.mark.parametrize(
    ("type", "properties", "message"),
    [
        (RANDOM, {"length": 2, "character_sequences": [{"sequence": "x", "min": 2}]}, "add up to 3"),
        (RANDOM, {"character_sequences": [{"sequence": ""}]}, "no characters"),
        (VALUE, {"type": "number", "value": "nan"}, "must be a number"),
        (VALUE, {"type": "json", "value": [1]}, "must be a map"),
        ("OS::Heat::ScalingPolicy", {**POLICY, "min_adjustment_step": 2}, "applies only when"),
        ("AWS::AutoScaling::LaunchConfiguration", {"ImageId": "x"}, "both required"),
        ("OS::Heat::SoftwareComponent", {"configs": [{"tool": "a"}, {"tool": "b"}]}, "more than one"),
        ("Stoker::Local::File", {"path": "a", "mode": 644}, "octal digits"),
        ("Stoker::Local::File", {"path": "a\0b"}, "NUL"),
        ("Stoker::Local::Directory", {"path": "/"}, "end in a name"),
        ("Stoker::Local::Directory", {"path": "a/.."}, "end in a name"),
        ("Stoker::Local::Process", {"command": []}, "name a program"),
        ("Stoker::Local::Process", {"command": ["a"], "ready": {"path": "/"}}, "needs a port"),
        ("Stoker::Local::Process", {"command": ["a"], "port": 0, "ready": {"path": "/\r\n"}}, "URL-encoded"),
        ("Stoker::Local::Command", {"create": ["a"], "environment": {"A=B": "c"}}, "variable's name"),
    ],
)
def test_properties_that_do_not_fit_together_are_refused(stack, type, properties, message):
    with pytest.raises(TemplateError, match=message):
        stack.define(type, **properties)
