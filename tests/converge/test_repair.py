"""Automatic repair corrects drift, and stops short of anything that could do harm."""

import pytest

from stoker_converge.model.commands import ApplyScalingPolicy, CheckStack, MarkHealth, StopRepair
from tests.converge.world import attr, ref, template, thing, with_policy

POOL = {
    "group": thing(
        "OS::Heat::AutoScalingGroup", min_size=0, max_size=5, desired_capacity=2, resource={"type": "Server"}
    ),
    "balancer": thing(uses=attr("group", "refs")),
    "up": thing(
        "Policy",
        auto_scaling_group_id=ref("group"),
        adjustment_type="change_in_capacity",
        scaling_adjustment=1,
    ),
}


def warning(world):
    return " ".join(world.root_state.warnings.values())


def members(world):
    return [row for row in world.rows.values() if row.path.startswith("group.")]


def test_drift_is_a_condition_with_one_event_for_each_change(world):
    world.apply({"a": thing(value=1)})
    world.objects[world.id("a")]["value"] = 2

    assert world.scan("report") == world.scan("report") == world.state("a") == "CREATE_COMPLETE"
    assert world.root_state.drifted == 1
    world.objects[world.id("a")]["value"] = 1
    world.scan("report")

    assert [event.status for event in world.events if event.kind == "drift"] == ["FAILED", "COMPLETE"]
    assert world.root_state.drifted == 0


def test_a_lost_object_is_created_again_and_its_dependents_follow_through_nested_stacks(world):
    files = {"child.yaml": template({"server": thing("Server")}, {"id": ref("server")})}
    world.apply(
        {"child": thing("child.yaml"), "user": thing(uses=attr("child", "id"))},
        {"id": attr("child", "id")},
        files,
    )
    del world.objects[world.id("child.server")]
    world.take_log()

    assert world.scan() == "CREATE_COMPLETE"

    assert world.changes() == ["create child.server", "update user", "delete child.server"]
    assert world.objects[world.id("user")]["uses"] == world.outputs["id"] == world.id("child.server")


def test_a_resource_overrides_the_mode_and_names_properties_to_ignore(world):
    policies = {"a": {"mode": "report"}, "b": {"ignore": ["value"]}, "c": {"mode": "repair"}}
    world.apply({name: with_policy(thing(value=1), drift=policy) for name, policy in policies.items()})
    for real in world.objects.values():
        real["value"] = 2
    world.take_log()

    world.scan("off")
    world.scan("repair")

    assert world.changes() == ["update c"]
    assert [world.row(name).has_drifted for name in "abc"] == [True, False, False]


@pytest.mark.parametrize("loss", ["gone", "unhealthy"])
def test_a_dead_member_is_withdrawn_replaced_and_published_and_the_scaled_size_stays(world, loss):
    world.apply(POOL)
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    dead = members(world)[0]
    world.objects.pop(dead.physical_id) if loss == "gone" else world.unhealthy.add(dead.physical_id)
    world.take_log()

    world.scan()

    assert world.changes() == [
        "update balancer",
        f"create {dead.path}",
        "update balancer",
        f"delete {dead.path}",
    ]
    assert sorted(world.objects[world.id("balancer")]["uses"]) == sorted(
        row.physical_id for row in members(world)
    )
    assert len(members(world)) == 3


@pytest.mark.parametrize(
    ("resource", "damage", "cause"),
    [
        (thing("Disk"), "gone", "not created again empty"),
        (thing("Server"), "unhealthy", "it holds data"),
        (thing("Server", image=1), {"image": 2}, "it holds data"),
        (thing("Server", value="rebuild"), {"value": 2}, "it holds data"),
        (with_policy(thing(image=1), protect=True), {"image": 2}, "it is protected"),
    ],
)
def test_what_holds_data_or_is_protected_is_only_reported(world, resource, damage, cause):
    world.apply({"a": resource})
    if damage == "gone":
        world.objects.clear()
    else:
        world.unhealthy.add(world.id("a")) if damage == "unhealthy" else world.objects[world.id("a")].update(
            damage
        )
    world.take_log()

    world.scan()
    events = len(world.events)
    world.scan()

    assert (world.take_log(), len(world.events)) == ([], events)
    assert cause in warning(world)


def test_a_dependent_that_holds_data_is_not_replaced_to_follow_a_repair(world):
    world.apply({"port": thing(), "server": thing("Server", image=ref("port"))})
    server = world.id("server")
    del world.objects[world.id("port")]

    world.scan()

    assert world.id("server") == server and server in world.objects
    assert "server: The repair would replace it" in warning(world)


def test_a_failed_second_read_changes_nothing(world):
    world.apply({"a": thing()})
    world.objects.clear()
    world.failing.add(("read", "a"))
    world.take_log()

    world.scan()

    assert (world.take_log(), world.row("a").tainted) == ([], False)
    assert "could not be read again" in warning(world)


def test_repair_is_held_while_too_much_is_gone(world):
    world.apply({name: thing() for name in "abcde"})
    for name in "abc":
        del world.objects[world.id(name)]
    world.take_log()

    world.scan()

    assert world.take_log() == []
    assert "too much seems to be gone at once: 3 of 5" in warning(world)


def test_a_failing_repair_backs_off_lets_others_go_on_and_does_not_taint(world):
    world.apply({"a": thing("Server", value=1), "b": thing(value=1)})
    world.failing.add(("update", "a"))
    for real in world.objects.values():
        real["value"] = 2

    for _ in range(35):
        world.scan()

    starts = [
        event.at
        for event in world.events
        if (event.path, event.kind, event.status) == ("a", "repair", "IN_PROGRESS")
    ]
    assert [at - starts[0] for at in starts] == [0, 1, 11, 31]
    assert (world.objects[world.id("b")]["value"], world.row("a").tainted) == (1, False)
    world.failing.clear()
    world.now += 60
    world.scan()
    world.now += 200
    world.scan()
    assert (world.objects[world.id("a")]["value"], warning(world), world.root_state.repair) == (1, "", None)


def test_nothing_is_repaired_while_frozen_during_an_operation_or_after_a_failed_one(world):
    world.apply({"a": thing()})
    world.objects.clear()
    world.scan(frozen=True)
    assert "frozen" in warning(world)

    world.blocked.add("slow")
    world.apply({"a": thing(), "slow": thing(fail=True)})
    assert world.scan() == "UPDATE_IN_PROGRESS"
    world.blocked.clear()
    world.settle()
    world.scan()

    assert world.objects == {}
    assert "did not finish" in warning(world)


@pytest.mark.parametrize("interruption", ["freeze", "scaling"])
def test_a_repair_that_is_stopped_halfway_is_finished_by_a_later_one(world, interruption):
    world.apply(POOL)
    dead = members(world)[0]
    del world.objects[dead.physical_id]
    world.blocked.add(dead.path)
    world.scan()
    world.step(outcomes=[world.act(world.tasks.pop())])  # The second read.
    world.settle()

    world.do(StopRepair() if interruption == "freeze" else ApplyScalingPolicy(resource_id=world.row("up").id))
    world.blocked.clear()
    world.settle()
    world.scan()

    assert sorted(world.objects[world.id("balancer")]["uses"]) == sorted(
        row.physical_id for row in members(world)
    )
    assert len(members(world)) == world.count("Server") == 2 + (interruption == "scaling")


def test_what_a_check_found_gone_is_repaired(world):
    world.apply({"a": thing()})
    world.objects.clear()
    assert world.do(CheckStack()) == "CHECK_FAILED"

    world.scan()

    assert world.id("a") in world.objects


def test_a_failed_scaling_is_a_warning_until_one_succeeds(world):
    world.apply(POOL)
    signal, world.quota = ApplyScalingPolicy(resource_id=world.row("up").id), 2

    world.do(signal)
    assert "Scaling group failed" in warning(world) and "over quota" in warning(world)

    world.quota = None
    world.do(signal)
    assert warning(world) == ""


def test_drift_that_returns_after_a_clean_scan_backs_off_and_is_a_warning(world):
    world.apply({"a": thing(value=1)})

    for _ in range(10):
        world.objects[world.id("a")]["value"] = 2
        world.scan()
        world.scan()

    assert world.changes().count("update a") == 3
    assert "drifts again after each repair" in warning(world)


def test_a_member_that_recovers_after_its_repair_was_stopped_returns_to_service(world):
    world.apply(POOL)
    ids = [row.physical_id for row in members(world)]
    world.unhealthy.add(ids[0])
    world.blocked.add("balancer")
    world.scan()
    world.do(StopRepair())
    world.unhealthy.clear()
    world.blocked.clear()
    world.settle()

    world.scan()

    assert sorted(world.objects[world.id("balancer")]["uses"]) == sorted(ids)
    assert world.apply(POOL) == "UPDATE_COMPLETE"
    assert [row.physical_id for row in members(world)] == ids


def test_a_marked_member_that_holds_data_does_not_fail_the_repair_of_another(world):
    group = thing("OS::Heat::ResourceGroup", count=2, resource_def={"type": "member.yaml"})
    world.apply({"group": group}, files={"member.yaml": template({"disk": thing("Disk"), "job": thing()})})
    world.do(MarkHealth(resource_id=world.row("group.1").id, unhealthy=True))
    del world.objects[world.id("group.0.job")], world.objects[world.id("group.1.job")]

    world.scan()

    assert world.id("group.0.job") in world.objects
    assert warning(world) == (
        "group.1.job is not repaired, because group.1 is marked unhealthy, and may not be replaced"
        " (group.1.disk: it holds data)."
    )


def test_a_dependent_that_may_not_follow_a_repair_does_not_stop_the_others(world):
    chain = {"first": thing(uses=ref("net")), "second": thing(uses=attr("first", "uses"))}
    world.apply({"net": thing(), "db": thing("Server", image=ref("net")), **chain})
    del world.objects[world.id("net")]

    world.scan()

    assert world.objects[world.id("second")]["uses"] == world.id("net")
    assert "db: The repair would replace it" in warning(world)


def test_a_failed_replacement_is_tried_again_after_a_check(world):
    world.apply({"server": thing("Server")})
    world.objects.clear()
    world.failing.add(("create", "server"))
    world.scan()
    world.do(CheckStack())
    world.failing.clear()

    world.scan()

    assert list(world.objects) == [world.id("server")]
