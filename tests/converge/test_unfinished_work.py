"""Tests what a rollback, a retry or a delete does with the work that a failed operation has left."""

import pytest
from msgspec import msgpack

from stoker_converge.model.commands import (
    AdoptStack,
    ApplyScalingPolicy,
    CancelOperation,
    CheckStack,
    ClearHook,
    Command,
    DeleteStack,
    RestoreSnapshot,
    RollBack,
    SuspendStack,
    TakeSnapshot,
    UpdateStack,
)
from tests.converge.test_groups import members, numbered, scaled
from tests.converge.world import ROOT, attr, param, ref, template, thing

FAILING = {"last": thing(fail=True, after=["group"])}


@pytest.mark.parametrize(
    "change",
    [
        {"min_size": 5},
        {"desired_capacity": 6},
        {"max_size": 1},
        {"image": "2", "rolling_updates": {"min_in_service": 0}},
    ],
    ids=str,
)
def test_a_rollback_returns_a_scaling_group_to_the_size_that_it_had(world, change):
    world.apply(scaled(desired_capacity=None, min_size=1))
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    names = world.row("group").group.names

    failing = scaled(**{"desired_capacity": None} | change) | FAILING
    assert world.apply(failing, rollback=True) == "ROLLBACK_COMPLETE"

    assert (len(members(world)), world.row("group").group.names) == (3, names)


def test_a_rollback_does_not_reset_a_scaled_group_to_its_desired_capacity(world):
    world.apply(scaled())
    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))
    before = members(world)

    assert world.apply(scaled() | FAILING, rollback=True) == "ROLLBACK_COMPLETE"

    assert members(world) == before and len(before) == 4


def test_a_growth_that_meets_a_quota_is_rolled_back(world):
    world.apply(scaled(desired_capacity=None, min_size=2))
    before, world.quota = members(world), 3

    assert world.apply(scaled(desired_capacity=None, min_size=5), rollback=True) == "ROLLBACK_COMPLETE"

    assert members(world) == before


def test_a_rollback_brings_back_a_member_that_the_update_removed_by_name(world):
    world.apply(numbered(3))
    before = members(world)

    world.apply(numbered(3, removal_policies=[{"resource_list": ["1"]}]) | FAILING, rollback=True)

    assert (world.status, members(world)) == ("ROLLBACK_COMPLETE", before)


def test_a_change_that_cannot_be_undone_does_not_stop_the_rest_of_a_rollback(world):
    def resources(value):
        return {
            "disk": thing("Disk", value=value),
            "server": thing(value=value, uses=ref("disk")),
            "image": thing(image=value, after=["server"]),
        }

    world.apply(resources(1))
    before = set(world.objects)
    world.apply(resources(2) | {"new": thing(uses=ref("disk")), "last": thing(fail=True, after=["image"])})
    world.failing.add(("update", "disk"))

    assert world.do(RollBack()) == "ROLLBACK_FAILED"

    assert "disk: it broke" in world.reason and set(world.objects) == before
    assert [world.objects[world.id(name)]["value"] for name in ("disk", "server")] == [2, 1]
    world.failing.clear()
    assert (world.do(RollBack()), world.deleted_in_use) == ("ROLLBACK_COMPLETE", [])


def export_of(world, *paths):
    """Put an object for each path in the cloud, and return the entries that adopt them."""
    world.objects |= {f"old-{path}": {"type": "Thing", "path": path} for path in paths}
    return {path.rpartition(".")[2]: {"resource_id": f"old-{path}", "type": "Thing"} for path in paths}


@pytest.mark.parametrize("superseded", [False, True], ids=["after a failure", "superseding"])
def test_an_update_finishes_an_adopt_without_new_objects(world, superseded):
    resources = {"a": thing(), "b": thing(after=["a"]), "child": thing("child.yaml", after=["b"])}
    files = {"child.yaml": template({"c": thing()})}
    export = export_of(world, "a", "b") | {"child": {"resources": export_of(world, "child.c")}}
    world.blocked, world.failing = ({"b"}, set()) if superseded else (set(), {("adopt", "b")})
    world.do(AdoptStack(revision=world.revise(resources, files=files), resources=export))
    world.blocked, world.failing = set(), set()

    status = world.apply(resources, files=files)

    assert (status, sorted(world.objects)) == ("UPDATE_COMPLETE", ["old-a", "old-b", "old-child.c"])
    assert world.id("child.c") == "old-child.c" and world.stacks[ROOT].to_adopt is None


def test_an_adopted_object_is_not_adopted_again_for_its_replacement(world):
    world.failing.add(("adopt", "b"))
    revision = world.revise({"a": thing(image=1), "b": thing(after=["a"])})
    world.do(AdoptStack(revision=revision, resources=export_of(world, "a", "b")))
    world.failing.clear()

    assert world.apply({"a": thing(image=2), "b": thing(after=["a"]), "new": thing()}) == "UPDATE_COMPLETE"

    assert "old-a" not in world.objects and world.id("b") == "old-b"


def test_the_root_state_of_a_running_adopt_does_not_hold_the_export(world):
    names = [f"r{number}" for number in range(200)]
    revision = world.revise({name: thing() for name in names})

    world.command(AdoptStack(revision=revision, resources=export_of(world, *names)))

    assert len(msgpack.encode(world.root_state)) < 1000


def test_an_update_finishes_a_failed_restore(world):
    resources = {"a": thing(image=1), "b": thing(image=1, after=["a"])}
    world.apply(resources)
    world.do(TakeSnapshot(snapshot_id="s"))
    world.failing.add(("create", "b"))
    assert world.do(RestoreSnapshot(revision=1, entries=world.snapshots[0].entries)) == "RESTORE_FAILED"
    world.failing.clear()

    assert world.apply(resources) == "UPDATE_COMPLETE"

    assert sorted(one["image"] for one in world.objects.values()) == ["snapshot of a", "snapshot of b"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (CheckStack(), "CHECK_FAILED"),
        (SuspendStack(), "SUSPEND_COMPLETE"),
        (TakeSnapshot(snapshot_id="s"), "SNAPSHOT_COMPLETE"),
    ],
)
def test_no_other_operation_hides_an_unfinished_update(world, request_, status):
    world.apply({"a": thing()})
    world.apply({"a": thing(), "b": thing(value={"digest": ["nothing", "x"]})})

    assert world.do(request_) == status and "last UPDATE did not finish" in world.reason

    world.apply({"a": thing(), "b": thing()})
    assert world.do(CheckStack()) == "CHECK_COMPLETE"


def retaining(policy, fail=False):
    """Return a template with this deletion policy in the root, a nested stack and a group, behind a gate."""
    child = template({"inner": thing() | {"deletion_policy": param("policy")}}, parameters=["policy"])
    member = {"type": "child.yaml", "properties": {"policy": policy}}
    resources = {
        "gate": thing(fail=fail),
        "plain": thing(after=["gate"]) | {"deletion_policy": policy},
        "child": thing("child.yaml", after=["gate"], policy=policy),
        "group": thing("OS::Heat::ResourceGroup", after=["gate"], count=1, resource_def=member),
    }
    return resources, None, {"child.yaml": child}


@pytest.mark.parametrize("removal", ["delete", "update"])
def test_a_retain_that_a_failed_update_did_not_reach_is_honoured(world, removal):
    world.apply(*retaining("Delete"))
    assert world.apply(*retaining("Retain", fail=True)) == "UPDATE_FAILED"

    world.do(DeleteStack()) if removal == "delete" else world.apply({})

    assert sorted(one["path"] for one in world.objects.values()) == ["child.inner", "group.0.inner", "plain"]


def test_a_retain_stays_until_the_update_that_drops_it_has_finished(world):
    world.apply({"a": thing() | {"deletion_policy": "Retain"}})
    world.apply({"a": thing(), "last": thing(fail=True, after=["a"])})

    assert (world.do(DeleteStack()), len(world.objects)) == ("DELETE_COMPLETE", 1)


def test_an_update_cancels_a_hung_create_of_a_resource_that_it_replaces(world):
    world.blocked.add("a")
    world.apply({"a": thing(image=1)})
    hung = world.tasks[0].id

    world.send({"a": thing(image=1, value="in place")})
    assert not world.cancelled
    world.send({"a": thing(image=2)}, {"value": attr("a", "value")})

    assert world.cancelled == {hung}
    world.blocked.clear()
    assert (world.settle(), world.take_log()[0]) == ("UPDATE_COMPLETE", "create a")


def read_in_one_step(world, *requests, rollback=False):
    """Give the engine several requests at once, as when no planner ran between them, and run all actions."""
    first, world.number = world.number + 1, world.number + len(requests)
    commands = [
        Command(number=number, stack_id=ROOT, request=request, rollback_on_failure=rollback)
        for number, request in enumerate(requests, first)
    ]
    world.step(commands)
    return world.settle()


def test_a_retain_is_honoured_though_a_delete_supersedes_its_update_before_it_runs(world):
    world.apply({"a": thing()})
    update = UpdateStack(revision=world.revise({"a": thing() | {"deletion_policy": "Retain"}}))

    assert (read_in_one_step(world, update, DeleteStack()), len(world.objects)) == ("DELETE_COMPLETE", 1)


def test_the_rollback_of_an_update_that_superseded_an_adopt_deletes_no_adopted_object(world):
    revision = world.revise({"a": thing(), "b": thing(after=["a"])})
    adopt = AdoptStack(revision=revision, resources=export_of(world, "a", "b"))
    world.failing.add(("adopt", "b"))

    status = read_in_one_step(world, adopt, UpdateStack(revision=revision), rollback=True)

    assert (status, sorted(world.objects)) == ("ROLLBACK_COMPLETE", ["old-a", "old-b"])


def test_a_rollback_keeps_the_objects_that_a_restore_made(world):
    world.apply({"a": thing(image=1)})
    world.do(TakeSnapshot(snapshot_id="s"))
    world.do(RestoreSnapshot(revision=1, entries=world.snapshots[0].entries))
    restored = list(world.objects)

    for _ in range(2):
        status = world.apply({"a": thing(image=1), "b": thing(fail=True, after=["a"])}, rollback=True)
        assert (status, list(world.objects)) == ("ROLLBACK_COMPLETE", restored)


def test_a_new_planner_lets_the_snapshot_of_a_deletion_policy_finish_and_takes_no_second_one(world):
    registry = {"resources": {"a": {"hooks": "post-delete"}}}
    world.apply({"a": thing() | {"deletion_policy": "Snapshot"}}, registry=registry)
    world.take_log()
    world.command(DeleteStack())
    world.step()
    world.settle()

    assert world.do(ClearHook(resource_id=world.row("a").id, hook="post-delete")) == "DELETE_COMPLETE"
    assert (world.cancelled, world.take_log()) == (set(), ["snapshot a", "delete a"])


def test_a_failed_snapshot_of_a_deletion_policy_keeps_the_object(world):
    world.apply({"a": thing() | {"deletion_policy": "Snapshot"}})
    world.failing.add(("snapshot", "a"))

    assert (world.do(DeleteStack()), len(world.objects)) == ("DELETE_FAILED", 1)


def test_a_nested_stack_keeps_its_row_while_it_is_paused_after_its_delete(world):
    registry = {"resources": {"child": {"hooks": "post-delete"}}}
    world.apply({"child": thing("child.yaml")}, files={"child.yaml": template({})}, registry=registry)
    world.do(DeleteStack())
    child = world.row("child")

    assert (child.paused_at, world.stacks[child.nested_id].deleted_at) == ("post-delete", None)
    assert world.do(ClearHook(resource_id=child.id, hook="post-delete")) == "DELETE_COMPLETE"


def test_a_check_says_that_a_resource_was_prepared_for_a_replacement_that_never_came(world):
    world.apply({"a": thing("Port", image=1)})
    world.send({"a": thing("Port", image=2)})
    world.do(CancelOperation())

    assert world.do(CheckStack()) == "CHECK_FAILED" and "prepared for a replacement" in world.reason


def test_an_update_adopts_again_what_an_unfinished_rollback_of_an_adopt_gave_up(world):
    resources = {"a": thing(), "b": thing()}
    world.blocked.add("b")
    world.do(AdoptStack(revision=world.revise(resources), resources=export_of(world, "a", "b")))
    world.command(RollBack())
    world.blocked.clear()

    assert (world.apply(resources), sorted(world.objects)) == ("UPDATE_COMPLETE", ["old-a", "old-b"])


def test_a_retry_of_the_failed_rollback_of_a_create_deletes_the_rest(world):
    world.failing.add(("delete", "a"))
    assert world.apply({"a": thing(), "b": thing(fail=True, after=["a"])}, rollback=True) == "ROLLBACK_FAILED"
    world.failing.clear()

    assert (world.do(RollBack()), world.objects) == ("ROLLBACK_COMPLETE", {})


def test_a_retry_of_the_failed_rollback_of_an_update_keeps_a_stack_that_was_never_complete(world):
    resources = {"a": thing(), "b": thing(after=["a"])}
    world.failing.add(("create", "b"))
    world.apply(resources)
    world.do(CheckStack())
    assert world.apply(resources, rollback=True) == "ROLLBACK_FAILED"
    world.failing.clear()

    assert (world.do(RollBack()), len(world.objects)) == ("ROLLBACK_COMPLETE", 2)


def test_a_rollback_restores_an_object_whose_last_snapshot_is_being_taken(world):
    world.apply({"a": thing(image=1) | {"deletion_policy": "Snapshot"}})
    before = list(world.objects)
    world.send({"a": thing(image=2) | {"deletion_policy": "Snapshot"}})
    world.step(outcomes=[world.act(world.tasks.pop())])
    assert [task.verb for task in world.tasks] == ["snapshot"]

    assert (world.do(RollBack()), list(world.objects)) == ("ROLLBACK_COMPLETE", before)


def test_a_second_delete_does_not_cancel_the_snapshot_of_a_deletion_policy(world):
    world.apply({"a": thing() | {"deletion_policy": "Snapshot"}})
    world.command(DeleteStack())

    assert (world.do(DeleteStack()), world.cancelled) == ("DELETE_COMPLETE", set())


@pytest.mark.parametrize("in_child", [False, True])
def test_the_dependents_of_a_failed_update_are_rolled_back_though_the_next_update_will_replace_it(
    world, in_child
):
    def definition(value):
        inner = {
            "a": thing(value=value),
            "waits": thing(value=value, after=["a"]),
            "uses": thing(value=value, uses=ref("a")),
            "indirect": thing(value=value, uses=ref("uses")),
        }
        resources = {"child": thing("child.yaml")} if in_child else inner
        last = {"last": thing(fail=True, after=resources)} if value == 2 else {}
        return resources | last, None, {"child.yaml": template(inner)}

    prefix = "child." * in_child
    world.apply(*definition(1))
    world.apply(*definition(2))
    world.failing.add(("update", f"{prefix}a"))

    assert world.do(RollBack()) == "ROLLBACK_FAILED"

    values = {one["path"].removeprefix(prefix): one["value"] for one in world.objects.values()}
    assert values == {"a": 2, "waits": 1, "uses": 1, "indirect": 1}
    world.failing.clear()
    assert (world.do(RollBack()), world.deleted_in_use) == ("ROLLBACK_COMPLETE", [])


def test_the_dependents_of_an_object_that_has_vanished_are_not_rolled_back(world):
    def resources(value):
        return {"a": thing(value=value), "b": thing(value=value, uses=ref("a"))}

    world.apply(resources(1))
    world.apply(resources(2) | {"last": thing(fail=True, after=["b"])})
    world.command(RollBack())
    outcome = world.act(world.tasks.pop())
    outcome.kind = "gone"

    world.step(outcomes=[outcome])

    assert (world.settle(), world.objects[world.id("b")]["value"]) == ("ROLLBACK_FAILED", 2)


def replacing(image, policy, **more):
    """Return a template with this image and policy in the root, a nested stack and a group."""
    leaf = thing(image=image) | {"deletion_policy": policy}
    resources = {
        "plain": leaf,
        "child": thing("child.yaml"),
        "whole": thing("whole.yaml") | {"deletion_policy": policy},
        "group": thing("OS::Heat::ResourceGroup", count=1, resource_def={"type": "child.yaml"}),
    }
    last = {name: each | {"depends_on": list(resources)} for name, each in more.items()}
    files = {"child.yaml": template({"a": leaf}), "whole.yaml": template({"a": thing(image=image)})}
    return resources | last, None, files


@pytest.mark.parametrize("removal", ["delete", "update"])
@pytest.mark.parametrize("policies", [("Delete", "Retain"), ("Retain", "Delete")], ids=str)
def test_the_safer_policy_holds_for_both_objects_of_an_unfinished_replacement(world, policies, removal):
    world.apply(*replacing(1, policies[0]))
    assert world.apply(*replacing(2, policies[1], last=thing(fail=True))) == "UPDATE_FAILED"

    world.do(DeleteStack()) if removal == "delete" else world.apply({})

    assert sorted(one["image"] for one in world.objects.values()) == [1] * 4 + [2] * 4


def test_the_old_object_of_an_unfinished_replacement_gets_the_snapshot_that_the_update_asked_for(world):
    world.apply({"a": thing(image=1)})
    world.apply({"a": thing(image=2) | {"deletion_policy": "Snapshot"}, "b": thing(fail=True, after=["a"])})

    assert (world.do(DeleteStack()), world.take_log().count("snapshot a")) == ("DELETE_COMPLETE", 2)


def test_an_update_that_succeeds_deletes_the_old_object_by_the_old_policy(world):
    world.apply({"a": thing(image=1)})

    world.apply({"a": thing(image=2) | {"deletion_policy": "Retain"}})

    assert [one["image"] for one in world.objects.values()] == [2]


OTHER_OPERATIONS = [CheckStack(), SuspendStack(), TakeSnapshot(snapshot_id="s")]


@pytest.mark.parametrize("other", OTHER_OPERATIONS, ids=repr)
def test_a_failed_update_is_rolled_back_after_another_operation(world, other):
    world.apply({"a": thing(value=1)})
    world.apply({"a": thing(value=2), "b": thing(fail=True, after=["a"])})
    world.do(other)

    assert world.do(RollBack()) == "ROLLBACK_COMPLETE"

    assert [one["value"] for one in world.objects.values()] == [1]
    assert world.do(CheckStack()) == "CHECK_COMPLETE" and world.stacks[ROOT].rolled_back


@pytest.mark.parametrize("other", OTHER_OPERATIONS, ids=repr)
def test_the_failed_rollback_of_a_create_is_finished_after_another_operation(world, other):
    world.failing.add(("delete", "a"))
    world.apply({"a": thing(), "b": thing(fail=True, after=["a"])}, rollback=True)
    world.failing.clear()
    world.do(other)

    assert (world.do(RollBack()), world.objects) == ("ROLLBACK_COMPLETE", {})


def test_a_check_fails_after_the_rollback_of_a_create(world):
    assert world.apply({"a": thing(fail=True)}, rollback=True) == "ROLLBACK_COMPLETE"

    assert world.do(CheckStack()) == "CHECK_FAILED" and "last CREATE did not finish" in world.reason

    world.apply({"a": thing()})
    assert world.do(CheckStack()) == "CHECK_COMPLETE" and not world.stacks[ROOT].rolled_back


def test_a_check_of_the_root_does_not_hide_the_failed_update_of_a_nested_stack(world):
    definition = {"child": thing("child.yaml")}, None, {"child.yaml": template({"a": thing()})}
    world.apply(*definition)
    child = world.row("child").nested_id
    world.apply({"a": thing(), "b": thing(fail=True)}, stack=child)

    world.do(CheckStack())

    assert world.stacks[child].unfinished == "UPDATE"
    world.apply(*definition)
    assert world.stacks[child].unfinished is None


def test_an_update_keeps_the_objects_in_a_container_that_the_rollback_of_an_adopt_was_giving_up(world):
    resources, files = {"child": thing("child.yaml")}, {"child.yaml": template({"a": thing(), "b": thing()})}
    export = {"child": {"resources": export_of(world, "child.a", "child.b")}}
    world.failing.add(("adopt", "child.b"))
    world.command(AdoptStack(revision=world.revise(resources, files=files), resources=export), rollback=True)
    adopted, refused = [world.act(world.tasks.pop(0)) for _ in range(2)]
    world.failing.clear()
    world.step(outcomes=[refused])
    assert world.status == "ROLLBACK_IN_PROGRESS"

    update = Command(number=2, stack_id=ROOT, request=UpdateStack(revision=1), timeout_seconds=60)
    world.step(commands=[update], outcomes=[adopted])
    world.settle()

    assert (world.status, sorted(world.objects)) == ("UPDATE_COMPLETE", ["old-child.a", "old-child.b"])
    assert world.id("child.a") == "old-child.a"


@pytest.mark.parametrize("new_type", ["Port", "child.yaml"])
def test_an_unfinished_restore_gives_no_snapshot_to_a_resource_of_another_type(world, new_type):
    world.apply({"a": thing(image=1)})
    world.do(TakeSnapshot(snapshot_id="s"))
    world.failing.add(("create", "a"))
    assert world.do(RestoreSnapshot(revision=1, entries=world.snapshots[0].entries)) == "RESTORE_FAILED"
    world.failing.clear()

    assert world.apply({"a": thing(new_type)}, files={"child.yaml": template({})}) == "UPDATE_COMPLETE"
    assert world.row("a").properties == {}
