import pytest

from stoker_converge.apply.groups.scaling import ScalingRule
from stoker_converge.container_types.group_spec import SizeBounds
from stoker_converge.model.commands import ApplyScalingPolicy, MarkHealth
from tests.converge.world import attr, param, ref, template, thing

MEMBER = {
    "member.yaml": template(
        {"server": thing(image=param("image"))}, {"OS::stack_id": ref("server")}, ["image"]
    )
}


def numbered(count, image="1", type="Thing", policy=None, **properties):
    member = {"type": type, "properties": {"image": image}}
    group = thing("OS::Heat::ResourceGroup", count=count, resource_def=member, **properties)
    return {
        "group": group | {"update_policy": policy or {}},
        "balancer": thing("Disk", uses=attr("group", "refs")),
    }


def scaled(image="1", type="Thing", cooldown=0, reader="uses", **properties):
    def policy(step):
        group = ref("group")
        return thing(
            "Policy",
            auto_scaling_group_id=group,
            scaling_adjustment=step,
            adjustment_type="change_in_capacity",
        )

    member = {"type": type, "properties": {"image": image}}
    sizes = {"min_size": 1, "max_size": 10, "desired_capacity": 2, "cooldown": cooldown} | properties
    return {
        "group": thing("OS::Heat::AutoScalingGroup", resource=member, **sizes),
        "config": thing("Disk", **{reader: attr("group", "refs")}),
        "balancer": thing("Disk", uses=ref("config")),
        "up": policy(2),
        "down": policy(-1),
    }


def members(world):
    return [id for id, one in world.objects.items() if one["type"] == "Thing"]


def listed(world, path="config", key="uses"):
    return world.objects[world.id(path)][key]


def test_removed_names_are_never_used_again(world):
    world.apply(numbered(3, "node-%index%"))
    world.apply(numbered(3, "node-%index%", removal_policies=[{"resource_list": [world.id("group.1")]}]))
    world.apply(numbered(3, "node-%index%"), {"gone": attr("group", "removed_rsrc_list")})
    assert sorted(world.objects[id]["image"] for id in members(world)) == ["node-0", "node-2", "node-3"]
    assert world.outputs == {"gone": ["1"]} and not world.deleted_in_use


def test_batch_create_pauses_between_batches(world):
    world.apply(numbered(3, policy={"batch_create": {"max_batch_size": 2, "pause_time": 10}}))
    assert len(members(world)) == 2
    world.wait(9)
    assert len(members(world)) == 2
    assert world.wait(1) == "CREATE_COMPLETE"


@pytest.mark.parametrize("type", ["Thing", "member.yaml"])
@pytest.mark.parametrize(("cleanup", "room"), [({}, 5), ({"cleanup": "delete_first"}, 4)])
def test_a_rolling_update_stays_within_the_quota_that_its_policy_promises(world, type, cleanup, room):
    policy = {"rolling_update": {"max_batch_size": 1}, **cleanup}
    world.quota = room
    world.apply(numbered(4, "1", type, policy), files=MEMBER)
    assert world.preview(numbered(4, "2", type, policy), files=MEMBER).cycle is None
    assert world.apply(numbered(4, "2", type, policy), files=MEMBER) == "UPDATE_COMPLETE"
    assert [world.objects[id]["image"] for id in listed(world, "balancer")] == ["2"] * 4
    assert world.peak == room and not world.deleted_in_use


def test_a_batch_is_withdrawn_replaced_and_published_before_the_old_member_goes(world):
    policy = {"rolling_update": {}}
    world.apply(numbered(2, "1", policy=policy))
    world.take_log()
    world.apply(numbered(2, "2", policy=policy))
    assert world.take_log()[:4] == ["update balancer", "create group.0", "update balancer", "delete group.0"]


def test_a_failed_batch_puts_the_old_member_back_in_service(world):
    policy = {"rolling_update": {}}
    world.apply(numbered(2, "1", policy=policy))
    before = listed(world, "balancer")
    world.failing.add(("create", "group.0"))
    assert world.apply(numbered(2, "2", policy=policy)) == "UPDATE_FAILED"
    assert listed(world, "balancer") == before


def test_extra_members_keep_a_group_in_service(world):
    rolling = {"min_in_service": 2, "max_batch_size": 1}
    world.apply(scaled("1", rolling_updates=rolling))
    world.send(scaled("2", rolling_updates=rolling))
    while world.tasks:
        world.step(outcomes=[world.act(world.tasks.pop(0))])
        assert len(listed(world)) >= 2
    assert world.status == "UPDATE_COMPLETE"
    assert [world.objects[id]["image"] for id in members(world)] == ["2", "2"]


@pytest.mark.parametrize("reader", ["uses", "image"])
@pytest.mark.parametrize("type", ["Thing", "member.yaml"])
def test_scaling_updates_the_dependents_and_withdraws_the_oldest_before_it_goes(world, reader, type):
    world.apply(scaled(type=type, reader=reader), {"size": attr("group", "current_size")}, MEMBER)
    oldest = listed(world, key=reader)[0]
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert world.outputs == {"size": 4}
    world.do(ApplyScalingPolicy(resource_id=world.row("down").id))
    assert listed(world, key=reader) == members(world) and oldest not in world.objects
    assert world.count("Disk") == 2 and not world.deleted_in_use
    assert world.history() == ["CREATE_IN_PROGRESS", "CREATE_COMPLETE"]


def test_a_failed_member_is_never_published_and_the_next_signal_tries_again(world):
    world.apply(scaled(cooldown=60))
    world.wait(60)
    world.quota = 3
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert world.state("group") == "UPDATE_FAILED" and "over quota" in world.row("group").reason
    assert listed(world) == members(world) and len(members(world)) == 3
    world.quota = None
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert world.state("group") == "UPDATE_COMPLETE" and len(listed(world)) == 5
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert len(listed(world)) == 5 and "cools down" in world.events[-1].reason


def test_a_signal_is_dropped_during_an_update_or_a_resize(world):
    world.apply(scaled())
    world.command(ApplyScalingPolicy(resource_id=world.row("up").id))
    world.command(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert "is being resized" in world.events[-1].reason
    world.send(scaled(desired_capacity=None))
    world.command(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert "in progress" in world.events[-1].reason
    assert world.settle() == "UPDATE_COMPLETE" and len(members(world)) == 4


def test_scaling_after_a_failed_update_uses_the_dependents_stored_definitions(world):
    world.apply(scaled() | {"gate": thing("Disk")})
    later = scaled() | {"gate": thing("Disk", fail=True)}
    later["config"] = thing("Disk", value="new", uses=attr("group", "refs"), after=["gate"])
    assert world.apply(later) == "UPDATE_FAILED"
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    assert len(listed(world)) == 4 and "value" not in world.objects[world.id("config")]


def test_a_rollback_keeps_the_members_that_were_there(world):
    world.apply(scaled())
    before = members(world)
    for size in (4, 1):
        world.apply(scaled(desired_capacity=size) | {"x": thing(fail=True, after=["config"])}, rollback=True)
        assert world.status == "ROLLBACK_COMPLETE" and members(world) == before


@pytest.mark.parametrize(
    ("kind", "adjustment", "step", "size"),
    [
        ("exactcapacity", 50, 0, 20),
        ("changeincapacity", -9, 0, 2),
        ("percentchangeincapacity", 25, 0, 12),
        ("percentchangeincapacity", -25, 0, 8),
        ("percentchangeincapacity", 1, 0, 11),
        ("percentchangeincapacity", -1, 3, 7),
    ],
)
def test_adjustments_round_and_clamp_as_in_heat(kind, adjustment, step, size):
    assert ScalingRule("group", adjustment, kind, None, step).size_after(10, SizeBounds(2, 20, None)) == size


def test_a_failed_resource_that_only_comes_after_a_group_does_not_keep_its_old_members(world):
    policy = {"rolling_update": {}}
    world.quota = 4
    world.apply(numbered(3, "1", policy=policy) | {"probe": thing("Wait", after=["group"])})
    later = numbered(3, "2", policy=policy) | {"probe": thing("Wait", fail=True, after=["group"])}
    assert world.apply(later, rollback=True) == "ROLLBACK_COMPLETE"
    assert not world.deleted_in_use


def test_old_members_outlive_a_dependent_that_cannot_follow(world):
    policy = {"rolling_update": {}}
    world.apply(numbered(2, "1", policy=policy))
    world.do(MarkHealth(resource_id=world.row("balancer").id, unhealthy=True))
    assert world.apply(numbered(2, "2", policy=policy)) == "UPDATE_COMPLETE"
    assert len(members(world)) == 2 and not world.deleted_in_use


def test_a_broken_output_of_a_member_does_not_fail_a_group_that_nothing_reads(world):
    broken = {"str_split": [",", attr("server", "value"), 5]}
    instance = template({"server": thing(value="one")}, {"PublicIp": broken})
    instance["parameters"] = {"Tags": {"type": "comma_delimited_list"}}
    group = thing(
        "OS::Heat::InstanceGroup", AvailabilityZones=[], LaunchConfigurationName=ref("launch"), Size=1
    )
    resources = {"launch": thing("AWS::AutoScaling::LaunchConfiguration"), "group": group}
    registry = {"AWS::EC2::Instance": "instance.yaml"}
    assert world.apply(resources, files={"instance.yaml": instance}, registry=registry) == "CREATE_COMPLETE"
