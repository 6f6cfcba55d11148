"""`update_policy: {protect: true}` keeps an object from every kind of operation."""

import pytest

from stoker_converge.model.commands import (
    AbandonStack,
    ApplyScalingPolicy,
    CheckStack,
    DeleteStack,
    MarkHealth,
)
from tests.converge.world import ref, template, thing, with_policy

DB = with_policy(thing("Server", image=1), protect=True)
CHILD = {"child.yaml": template({"db": DB})}


@pytest.mark.parametrize(
    "resources",
    [
        {},
        {"db": with_policy(thing("Server", image=2), protect=True)},
        {"db": thing("Server", image=2)},
        {"db": with_policy(thing("Server", image=1, value="rebuild"), protect=True)},
        {"db": with_policy(thing("Thing", image=1), protect=True)},
        {"db": with_policy(thing("Server", cleanup="delete_first", image=2), protect=True)},
        {"other": DB},
    ],
    ids=["dropped", "replaced", "key dropped too", "rebuilt", "new type", "delete_first", "renamed"],
)
def test_an_update_that_would_lose_the_object_is_predicted_and_stopped(world, resources):
    world.apply({"db": DB})
    before = world.objects[world.id("db")].copy()

    assert [refusal.path for refusal in world.preview(resources).refusals] == ["db"]
    assert world.apply(resources) == "UPDATE_FAILED"

    assert "protected" in world.reason
    assert world.objects[world.id("db")] == before
    assert not world.row("db").retired


def test_a_replacement_that_a_dependency_forces_is_predicted(world):
    def resources(image):
        return {"net": thing(image=image), "db": with_policy(thing("Server", image=ref("net")), protect=True)}

    world.apply(resources(1))

    (refusal,) = world.preview(resources(2)).refusals
    assert (refusal.path, refusal.is_protection) == ("db", True)


@pytest.mark.parametrize("protects_container", [False, True])
def test_protection_reaches_through_nested_stacks_both_ways(world, protects_container):
    files = {"child.yaml": template({"db": thing("Server")})} if protects_container else CHILD
    child = with_policy(thing("child.yaml"), protect=protects_container)
    world.apply({"child": child, "other": thing()}, files=files)
    world.take_log()

    assert world.apply({"other": thing()}) == "UPDATE_FAILED"
    assert world.do(DeleteStack()) == "DELETE_FAILED"

    assert "child.db" in world.reason
    assert world.take_log() == []
    assert world.do(AbandonStack()) == "DELETE_COMPLETE"


def test_an_update_in_place_is_allowed_and_its_failure_does_not_ask_for_a_replacement(world):
    world.apply({"db": DB})
    id, changed = world.id("db"), with_policy(thing("Server", image=1, value=2), protect=True)
    world.failing.add(("update", "db"))
    assert world.apply({"db": changed}) == "UPDATE_FAILED"

    world.failing.clear()

    assert world.apply({"db": changed}) == "UPDATE_COMPLETE"
    assert world.id("db") == id


def test_a_replacement_that_only_the_type_asks_for_is_stopped(world):
    world.apply({"db": DB})
    world.declining.add("db")

    for _ in range(2):  # The first update has removed the key, but has not completed.
        assert world.apply({"db": thing("Server", image=1, value=2)}) == "UPDATE_FAILED"
    assert world.count("Server") == 1


def test_dropping_the_key_takes_effect_after_the_update_and_false_at_once(world):
    world.apply({"a": DB, "b": DB})
    world.do(MarkHealth(resource_id=world.row("b").id, unhealthy=True))

    assert (
        world.apply({"a": thing("Server", image=1), "b": with_policy(DB, protect=False)}) == "UPDATE_COMPLETE"
    )
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"


def test_an_object_that_is_gone_retained_or_was_never_complete_needs_no_protection(world):
    failing = with_policy(thing("Server", fail=True), protect=True)
    assert (
        world.apply({"gone": DB, "kept": DB | {"deletion_policy": "Retain"}, "new": failing})
        == "CREATE_FAILED"
    )
    del world.objects[world.id("gone")]

    assert world.apply({"gone": DB}, repair_drift=True) == "UPDATE_COMPLETE"
    assert world.count("Server") == 2


def test_a_rollback_keeps_a_protected_object_that_the_update_created_and_undoes_the_rest(world):
    world.apply({"a": thing(value=1)})
    failing = {
        "a": thing(value=2),
        "db": DB,
        "extra": thing(),
        "bad": thing(fail=True, after=["db", "a", "extra"]),
    }

    assert world.apply(failing, rollback=True) == "ROLLBACK_FAILED"

    assert "db: It is protected" in world.reason
    assert sorted((one["path"], one.get("value")) for one in world.objects.values()) == [
        ("a", 1),
        ("db", None),
    ]


def test_scaling_in_is_dropped_if_it_would_delete_a_protected_member(world):
    group = thing(
        "OS::Heat::AutoScalingGroup",
        min_size=0,
        max_size=3,
        desired_capacity=2,
        resource={"type": "child.yaml"},
    )
    policy = thing(
        "Policy",
        auto_scaling_group_id=ref("group"),
        adjustment_type="change_in_capacity",
        scaling_adjustment=-1,
    )
    world.apply({"group": group, "down": policy}, files=CHILD)

    world.do(ApplyScalingPolicy(resource_id=world.row("down").id))

    assert "which is protected" in world.events[-1].reason
    assert world.count("Server") == 2


def test_a_resource_that_leaves_a_protected_stack_is_protected_until_that_update_completes(world):
    child = with_policy(thing("child.yaml"), protect=True)
    world.apply({"child": child}, files={"child.yaml": template({"db": thing("Disk", image=1)})})

    def update(image):
        db = with_policy(thing("Disk", image=image), moved_from="child.db")
        return {"child": child, "db": db}, None, {"child.yaml": template({})}

    assert [refusal.path for refusal in world.preview(*update(2)).refusals] == ["db"]
    assert world.apply(*update(2)) == "UPDATE_FAILED"
    assert world.apply(*update(1)) == world.apply(*update(2)) == "UPDATE_COMPLETE"


def test_an_object_that_was_gone_and_has_come_back_is_never_deleted(world):
    world.apply({"db": DB, "other": thing()})
    id = world.id("db")
    real = world.objects.pop(id)
    world.scan(mode="report")
    assert world.apply({"other": thing()}) == "UPDATE_FAILED"
    _, apply = world.plan({"db": DB})

    world.objects[id] = real

    assert apply() == "UPDATE_COMPLETE"
    assert id in world.objects
    assert any("exists again" in event.reason for event in world.events)


def test_a_preview_shows_each_change_of_a_policy_and_each_object_that_stays(world):
    retained = thing("Disk") | {"deletion_policy": "Retain"}
    world.apply({"db": DB, "disk": retained, "dropped": retained})
    watched = with_policy(thing("Server", image=1), drift={"mode": "repair"})

    db, disk, dropped = world.preview({"db": watched, "disk": thing("Disk")}).changes

    assert [(each.policy, each.new) for each in db.policies] == [("protect", False), ("drift.mode", "repair")]
    assert (disk.verdict, disk.kind(), disk.policies[0].old) == ("unchanged", "policy", "Retain")
    assert (dropped.keeps_object, dropped.loses_data) == (True, False)


@pytest.mark.parametrize("ending", ["background clean-up", "delete", "restart"])
def test_an_object_that_has_come_back_outlasts_each_kind_of_delete(world, ending):
    files = {"child.yaml": template({"db": thing("Disk", cleanup="background")})}
    world.apply({"child": with_policy(thing("child.yaml"), protect=True)}, files=files)
    id = world.id("child.db")
    real = world.objects.pop(id)
    world.do(CheckStack())
    world.objects[id] = real

    if ending == "background clean-up":
        world.send({"child": thing("child.yaml")}, files=files)
    else:
        world.command(DeleteStack())
    if ending == "restart":
        world.engine = None
        world.step()
    world.settle()

    assert world.wait(100).endswith("COMPLETE"), world.reason
    assert id in world.objects


def test_false_ends_the_protection_that_a_failed_update_has_left_on_a_stack(world):
    def update(image, **policy):
        files = {"child.yaml": template({"db": thing("Disk", image=image)})}
        return {"resources": {"child": with_policy(thing("child.yaml"), **policy)}, "files": files}

    world.apply(**update(1, protect=True))

    assert world.apply(**update(2)) == "UPDATE_FAILED"
    assert world.apply(**update(2, protect=False)) == "UPDATE_COMPLETE"


def test_a_preview_does_not_trust_a_scan_that_found_the_object_gone(world):
    world.apply({"db": thing("Disk")})
    world.objects.clear()
    world.scan(mode="report")

    assert world.preview({}).changes[0].loses_data
