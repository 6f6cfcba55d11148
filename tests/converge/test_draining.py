"""A member of a group gets no traffic while it changes."""

import pytest

from stoker_converge.model.commands import ApplyScalingPolicy, CancelOperation, RollBack
from stoker_hot.schema import TypeSchema
from tests.converge.world import ATTRIBUTES, PROPERTIES, param, ref, template, thing

FILES = {
    "member.yaml": template(
        {"server": thing(value=param("value")), "backend": thing("Backend", image=param("address"))},
        parameters=["value", "address"],
    )
}


@pytest.fixture(autouse=True)
def _backend(world):
    world.install(TypeSchema("Backend", "", PROPERTIES, ATTRIBUTES, drains=True, repairs=True))


def web(value="old", address="a", count=2, rolling=True):
    member = {"type": "member.yaml", "properties": {"value": value, "address": address}}
    policy = {"update_policy": {"rolling_update": {"max_batch_size": 1}}} if rolling else {}
    return {"web": thing("OS::Heat::ResourceGroup", count=count, resource_def=member) | policy}


def apply(world, resources, **options):
    world.take_log()
    return world.apply(resources, files=FILES, **options)


def batch(index):
    return [f"drain web.{index}.backend", f"update web.{index}.server", f"undrain web.{index}.backend"]


def drained(world):
    return sorted(row.path for row in world.rows.values() if row.drain_traversal)


def run_until(world, verb):
    """Run actions until one with this verb is next."""
    while (task := world.tasks[0]).verb != verb:
        world.step(outcomes=[world.act(world.tasks.pop(0))])
    return task


def test_each_member_is_drained_changed_and_undrained_before_the_next(world):
    apply(world, web())
    assert not [line for line in world.log if "drain" in line]

    assert apply(world, web("new")) == "UPDATE_COMPLETE"
    assert (world.log, drained(world)) == (batch(0) + batch(1), [])
    assert (apply(world, web("new")), world.log) == ("UPDATE_COMPLETE", [])


def test_a_replaced_backend_is_deleted_only_when_the_new_one_is_healthy(world):
    apply(world, web(count=1))
    apply(world, web(count=1, address="b"))

    assert world.log == [f"{verb} web.0.backend" for verb in ("drain", "create", "undrain", "delete")]


def test_added_members_are_waited_for_and_surplus_ones_are_drained(world):
    apply(world, web(count=1))
    apply(world, web("new", count=2))
    assert world.log[2:] == ["undrain web.1.backend", *batch(0)]

    apply(world, web("newer", count=1))
    assert world.log[:4] == [*batch(0), "drain web.1.backend"]


def test_a_member_that_cannot_be_drained_is_not_changed(world):
    apply(world, web())
    world.failing.add(("drain", "web.0.backend"))

    assert (apply(world, web("new")), world.log) == ("UPDATE_FAILED", [])
    assert "backend" in world.reason


@pytest.mark.parametrize("failing", [("update", "web.0.server"), ("undrain", "web.0.backend")])
def test_a_failed_member_stops_the_update_and_a_rollback_returns_it_to_service(world, failing):
    apply(world, web())
    world.failing.add(failing)
    assert apply(world, web("new")) == "UPDATE_FAILED"
    assert not [line for line in world.take_log() if "web.1" in line]

    world.failing.clear()
    assert world.do(RollBack()) == "ROLLBACK_COMPLETE"
    changes = [line for line in world.log if not line.startswith("delete")]
    was_still_drained = failing[0] == "update"
    assert changes[0] == ("create web.0.server" if was_still_drained else "drain web.0.backend")
    assert (changes[-1], drained(world)) == ("undrain web.0.backend", [])


def test_a_new_update_does_not_wait_for_a_member_that_never_becomes_healthy(world):
    apply(world, web())
    world.send(web("broken"), files=FILES)
    waiting = run_until(world, "undrain")

    world.send(web("fixed"), files=FILES)
    assert waiting.id in world.cancelled
    world.take_log()
    assert (world.settle(), world.log) == ("UPDATE_COMPLETE", batch(0) + batch(1))


@pytest.mark.parametrize("rolling", [True, False])
def test_an_update_with_no_change_undrains_what_a_cancel_left_drained(world, rolling):
    apply(world, web())
    world.send(web("new"), files=FILES)
    run_until(world, "drain")
    assert (world.do(CancelOperation()), drained(world)) == ("UPDATE_FAILED", ["web.0.backend"])

    assert apply(world, web(rolling=rolling)) == "UPDATE_COMPLETE"
    assert (world.log[-1], drained(world)) == ("undrain web.0.backend", [])


def test_a_scaling_drains_the_member_that_it_removes(world):
    member = web()["web"]["properties"]["resource_def"]
    group = thing("OS::Heat::AutoScalingGroup", min_size=0, max_size=1, desired_capacity=1, resource=member)
    policy = {"scaling_adjustment": -1, "adjustment_type": "change_in_capacity"}
    apply(world, {"web": group, "down": thing("Policy", auto_scaling_group_id=ref("web"), **policy)})
    world.take_log()

    world.do(ApplyScalingPolicy(resource_id=world.row("down").id))
    assert [line.split()[0] for line in world.log] == ["drain", "delete", "delete"]
