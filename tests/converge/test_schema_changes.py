"""Tests that a new release of a resource type changes no existing object."""

from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_fields

from stoker_converge.model.commands import RollBack
from stoker_converge.state.upgrades import SchemaUpgradeError
from stoker_hot.schema import Attribute, Property, TypeSchema
from tests.converge.world import PROPERTIES, attr, template, thing


def volume_type(tier="slow", mode="rw", *, version=1, upgrade=None, **properties):
    """Return a type that has a default at the top level, one in a map and one in a list's items."""
    fields = {"name": Property("string"), "mode": Property("string", default=mode)}
    declared = {
        "tier": Property("string", default=tier),
        "mount": Property("map", fields=fields),
        "shares": Property("list", item=Property("map", fields=fields), on_change="in_place"),
    }
    attributes = {"value": Attribute()}
    return TypeSchema(
        "Volume", "", PROPERTIES | declared | properties, attributes, version=version, upgrade=upgrade
    )


def volume(**properties):
    return thing("Volume", **{"mount": {"name": "a"}, "shares": [{"name": "b"}], **properties})


def volumes_everywhere():
    """Return a template's parts, with volumes in the root, a nested stack, and each kind of group."""
    member = {"type": "Volume", "properties": volume()["properties"]}
    resources = {
        "plain": volume(),
        "nested": thing("child.yaml"),
        "group": thing("OS::Heat::ResourceGroup", count=2, resource_def=member),
        "scaling": thing("OS::Heat::AutoScalingGroup", min_size=2, max_size=3, resource=member),
        "of_stacks": thing("OS::Heat::ResourceGroup", count=2, resource_def={"type": "child.yaml"}),
    }
    return resources, None, {"child.yaml": template({"inner": volume()})}


def forget_defaults(world):
    """Make the rows look as if they were read from storage format 1, which does not record defaults."""
    world.rows = {id: replace_fields(row, defaulted=None) for id, row in world.rows.items()}


def verdicts(world, *arguments):
    return {change.verdict for change in world.preview(*arguments).changes}


NEW_RELEASES = {
    "a new property with a default": volume_type(encrypted=Property("boolean", default=True)),
    "a changed default": volume_type(tier="fast"),
    "a changed default in a map and in a list": volume_type(mode="ro"),
    "a removed default": volume_type(tier=None, mode=None),
    "a default for a property that had none": volume_type(image=Property("any", default="debian")),
    "a new map with a default": volume_type(labels=Property("map", default={"a": 1})),
}


@pytest.mark.parametrize("format_1", [False, True], ids=["format 2", "format 1"])
@pytest.mark.parametrize("release", NEW_RELEASES)
def test_the_same_template_changes_nothing_after_a_change_of_defaults(world, release, format_1):
    world.install(volume_type())
    world.apply(*volumes_everywhere())
    world.take_log()
    if format_1:
        forget_defaults(world)

    world.install(NEW_RELEASES[release])

    assert verdicts(world, *volumes_everywhere()) == {"unchanged"}
    for _ in range(2):
        assert world.apply(*volumes_everywhere()) == "UPDATE_COMPLETE"
    assert world.take_log() == []


def test_an_update_of_another_property_keeps_the_old_default(world):
    world.install(volume_type())
    world.apply({"disk": volume(value=1)})
    world.install(volume_type(tier="fast", mode="ro"))

    world.apply({"disk": volume(value=2, shares=[{"name": "new"}, {"name": "b"}])})

    assert world.take_log() == ["create disk", "update disk"]
    disk = world.objects[world.id("disk")]
    assert (disk["tier"], disk["mount"]["mode"]) == ("slow", "rw")
    assert disk["shares"] == [{"name": "new", "mode": "ro"}, {"name": "b", "mode": "rw"}]


def test_a_rollback_keeps_the_old_default(world):
    world.install(volume_type())
    world.apply({"disk": volume(value=1)})
    first = world.id("disk")
    world.install(volume_type(tier="fast"))

    world.apply({"disk": volume(value=2), "bad": thing(fail=True, after=["disk"])})

    assert world.do(RollBack()) == "ROLLBACK_COMPLETE"
    assert (world.id("disk"), world.objects[first]["tier"], world.objects[first]["value"]) == (
        first,
        "slow",
        1,
    )


def test_a_new_resource_takes_the_new_default(world):
    world.install(volume_type())
    world.apply({"old": volume()})
    world.install(volume_type(tier="fast"))

    world.apply({"old": volume(), "new": volume()})

    assert [world.objects[world.id(name)]["tier"] for name in ("old", "new")] == ["slow", "fast"]


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ({}, {"tier": "fast"}, "replaced"),
        ({}, {"tier": "slow"}, "unchanged"),
        ({"tier": "slow"}, {}, "replaced"),
        ({"tier": "fast"}, {}, "unchanged"),
    ],
)
def test_a_template_that_sets_or_drops_the_property_is_compared_as_usual(world, before, after, verdict):
    world.install(volume_type())
    world.apply({"disk": volume(**before)})

    world.install(volume_type(tier="fast"))

    assert verdicts(world, {"disk": volume(**after)}) == {verdict}


def test_a_renamed_property_changes_nothing_under_either_name(world):
    world.install(volume_type(size=Property("integer")))
    world.apply({"disk": volume(size=1)})

    world.install(volume_type(size_gb=Property("integer", old_names=["size"])))

    assert verdicts(world, {"disk": volume(size=1)}) == verdicts(world, {"disk": volume(size_gb=1)})
    assert verdicts(world, {"disk": volume(size_gb=1)}) == {"unchanged"}


def to_megabytes_then_text(version, part, values):
    if version == 1 and part == "properties" and "size" in values:
        values["size_mb"] = values.pop("size") * 1024
    if version == 2 and part == "attributes":
        values["value"] = f"<{values['value']}>"
    return values


VERSION_3 = volume_type(size_mb=Property("integer"), version=3, upgrade=to_megabytes_then_text)


def test_the_upgrade_hook_runs_once_for_each_version(world):
    world.install(volume_type(size=Property("integer")))
    world.apply({"disk": volume(size=2, value="v")})
    world.take_log()

    for _ in range(2):
        world.install(VERSION_3)
        world.apply({"disk": volume(size_mb=2048, value="v")}, {"value": attr("disk", "value")})

    assert (world.status, world.take_log(), world.outputs) == ("UPDATE_COMPLETE", [], {"value": "<v>"})


@pytest.mark.parametrize("format_1", [False, True], ids=["format 2", "format 1"])
def test_a_new_version_with_a_new_default_keeps_the_object_and_can_be_rolled_back(world, format_1):
    world.install(volume_type(size=Property("integer", on_change="in_place")))
    world.apply({"disk": volume(size=1)})
    first = world.id("disk")
    if format_1:
        forget_defaults(world)
    size_mb = Property("integer", on_change="in_place")
    world.install(volume_type(tier="fast", size_mb=size_mb, version=2, upgrade=to_megabytes_then_text))
    assert verdicts(world, {"disk": volume(size_mb=1024)}) == {"unchanged"}

    world.apply({"disk": volume(size_mb=2048), "bad": thing(fail=True, after=["disk"])}, rollback=True)

    assert (world.status, world.id("disk")) == ("ROLLBACK_COMPLETE", first)
    assert (world.objects[first]["size_mb"], world.objects[first]["tier"]) == (1024, "slow")


def test_a_template_that_its_type_now_refuses_still_tells_which_values_were_defaults(world):
    world.install(volume_type())
    world.apply({"disk": volume(value=1)})
    forget_defaults(world)

    world.install(volume_type(tier="fast", owner=Property("string", required=True, on_change="in_place")))

    assert verdicts(world, {"disk": volume(value=1, owner="me")}) == {"updated"}


def test_the_outcome_of_an_executor_with_the_older_version_is_upgraded(world):
    world.install(volume_type())
    world.send({"disk": volume(value="v")}, {"value": attr("disk", "value")})

    world.install(VERSION_3)

    assert (world.settle(), world.outputs) == ("CREATE_COMPLETE", {"value": "<v>"})


def test_a_planner_with_an_older_version_refuses_the_tree(world):
    world.install(VERSION_3)
    world.apply({"disk": volume()})

    world.install(volume_type())

    with pytest.raises(SchemaUpgradeError, match=r"version 3.*has version 1"):
        world.load()


def test_a_failing_upgrade_hook_is_named_without_quoting_values(world):
    world.install(volume_type())
    world.apply({"disk": volume(value="hunter2")})

    world.install(replace(VERSION_3, upgrade=lambda version, part, values: int(values["value"])))

    with pytest.raises(SchemaUpgradeError, match="hook of Volume raised ValueError") as raised:
        world.load()
    assert "hunter2" not in str(raised.value)
