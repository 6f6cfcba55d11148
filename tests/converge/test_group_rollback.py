"""A rollback goes on inside a group after a member has failed."""

import pytest

from stoker_converge.model.commands import RollBack
from tests.converge.world import attr, param, ref, template, thing

FILES = {
    "member.yaml": template(
        {
            "disk": thing("Disk", value=param("value")),
            "server": thing(value=param("value"), uses=ref("disk")),
        },
        {"OS::stack_id": ref("server")},
        ["value"],
    )
}


def resources(value, count=4, type="Disk", rolling=None, key="value"):
    member = {"type": type, "properties": {key: value}}
    group = thing("OS::Heat::ResourceGroup", count=count, resource_def=member)
    if rolling is None:
        return {"group": group}
    return {
        "group": group | {"update_policy": {"rolling_update": rolling}},
        "balancer": thing("Disk", uses=attr("group", "refs")),
    }


def fail_an_update(world, new_count=4, **options):
    world.apply(resources("old", **options), files=FILES)
    last = {"last": thing(fail=True, after=["group"])}
    assert world.apply(resources("new", new_count, **options) | last, files=FILES) == "UPDATE_FAILED"


def values(world, suffix="", key="value"):
    return [world.objects[world.id(f"group.{index}{suffix}")][key] for index in range(4)]


def published(world):
    return world.objects[world.id("balancer")]["uses"]


def roll_back(world):
    """Run a rollback that fails, and return the fewest members that the balancer had."""
    world.command(RollBack())
    fewest = len(published(world))
    while world.tasks:
        world.step(outcomes=[world.act(world.tasks.pop(0))])
        fewest = min(fewest, len(published(world)))
    assert world.status == "ROLLBACK_FAILED"
    return fewest


def check_that_a_second_rollback_finishes(world, objects):
    world.failing.clear()
    assert (world.do(RollBack()), len(world.objects)) == ("ROLLBACK_COMPLETE", objects)
    assert not world.deleted_in_use


@pytest.mark.parametrize("rolling", [None, {}, {"max_batch_size": 2, "min_in_service": 1}])
def test_the_other_members_and_the_rest_of_the_failed_member_are_rolled_back(world, rolling):
    fail_an_update(world, type="member.yaml", rolling=rolling)
    world.failing.add(("update", "group.0.disk"))

    assert world.do(RollBack()) == "ROLLBACK_FAILED"

    assert "0.resources.disk: it broke" in world.reason
    assert (values(world, ".disk"), values(world, ".server")) == (["new", "old", "old", "old"], ["old"] * 4)
    check_that_a_second_rollback_finishes(world, 8 + (rolling is not None))


@pytest.mark.parametrize("failing", ["group.0", "other"])
def test_the_members_that_the_update_added_are_deleted(world, failing):
    world.apply(resources("old") | {"other": thing("Disk", value="old")})
    before, last = set(world.objects), {"last": thing(fail=True, after=["group", "other"])}
    world.apply(resources("new", 6) | {"other": thing("Disk", value="new")} | last)
    world.failing.add(("update", failing))

    assert (world.do(RollBack()), set(world.objects)) == ("ROLLBACK_FAILED", before)


@pytest.mark.parametrize(
    ("minimum", "batch", "left"), [(0, 1, 1), (0, 2, 1), (2, 1, 2), (1, 2, 1), (3, 1, 3)]
)
def test_a_change_that_no_member_can_undo_leaves_members_in_service(world, minimum, batch, left):
    fail_an_update(world, rolling={"min_in_service": minimum, "max_batch_size": batch})
    world.failing |= {("update", f"group.{index}") for index in range(4)}

    assert roll_back(world) == len(published(world)) == left

    check_that_a_second_rollback_finishes(world, 5)


def test_batches_shrink_to_keep_min_in_service(world):
    fail_an_update(world, rolling={"min_in_service": 2, "max_batch_size": 2})
    world.failing.add(("update", "group.0"))

    assert roll_back(world) == 2

    assert values(world) == ["new", "old", "old", "old"] and len(published(world)) == 3


def test_one_surplus_member_stays_for_each_failed_member(world):
    fail_an_update(world, new_count=7, rolling={})
    world.failing.add(("update", "group.1"))

    roll_back(world)

    assert published(world) == [world.id(f"group.{index}") for index in (0, 2, 3, 4)]
    assert world.count("Disk") == 6
    check_that_a_second_rollback_finishes(world, 5)


def test_an_object_that_cannot_be_deleted_does_not_stop_the_later_batches(world):
    fail_an_update(world, type="Thing", rolling={}, key="image")
    world.failing.add(("delete", "group.0"))

    assert roll_back(world) == 3

    assert values(world, key="image") == ["old"] * 4 and "resources.0: it broke" in world.reason
    check_that_a_second_rollback_finishes(world, 5)


def test_a_dependent_that_cannot_be_updated_stops_the_group(world):
    fail_an_update(world, rolling={})
    world.failing.add(("update", "balancer"))

    assert (world.do(RollBack()), values(world)) == ("ROLLBACK_FAILED", ["new"] * 4)


def test_a_dependent_that_a_withdrawal_replaced_is_restored_if_its_delete_is_deferred(world):
    def resources(value):
        group = {
            "type": "OS::Heat::ResourceGroup",
            "properties": {"count": 1, "resource_def": {"type": "Thing", "properties": {"value": value}}},
            "update_policy": {"rolling_update": {"max_batch_size": 1}, "cleanup": "deferred"},
        }
        return {"web": group, "proxy": thing(image=attr("web", "refs"))}

    world.apply(resources(1))
    proxy = world.id("proxy")

    assert world.apply(resources(2)) == "UPDATE_COMPLETE"
    assert (world.id("proxy"), world.count("Thing")) == (proxy, 2)


def test_a_rollback_brings_back_a_dropped_member_though_all_members_must_stay_in_service(world):
    def scaling(size):
        policy = {"min_in_service": 2, "max_batch_size": 2, "pause_time": 0}
        sizes = {"min_size": 1, "max_size": size, "desired_capacity": size}
        member = {"type": "Thing", "properties": {}}
        return {
            "group": thing("OS::Heat::AutoScalingGroup", resource=member, rolling_updates=policy, **sizes)
        }

    world.apply(scaling(2))
    before = sorted(world.objects)

    assert (
        world.apply(scaling(1) | {"last": thing(fail=True, after=["group"])}, rollback=True)
        == "ROLLBACK_COMPLETE"
    )
    assert sorted(world.objects) == before
