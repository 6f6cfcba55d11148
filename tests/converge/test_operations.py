import uuid

from stoker_converge.model.commands import (
    AbandonResource,
    AdoptStack,
    CancelOperation,
    CheckStack,
    ClearHook,
    DeleteStack,
    MarkHealth,
    RestoreSnapshot,
    ResumeStack,
    RollBack,
    SuspendStack,
    TakeSnapshot,
)
from stoker_converge.model.identifiers import derive_token
from stoker_converge.model.tasks import Outcome
from tests.converge.world import ROOT, attr, ref, thing


def test_resources_are_created_in_order_and_deleted_in_reverse(world):
    resources = {"b": thing(uses=ref("a")), "a": thing(value=1), "c": thing(after=["b"])}
    assert world.apply(resources, {"out": attr("a", "value")}) == "CREATE_COMPLETE"
    assert world.outputs == {"out": 1}
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert world.take_log() == ["create a", "create b", "create c", "delete c", "delete b", "delete a"]
    assert not world.rows


def test_an_update_touches_only_what_changed_and_says_why(world):
    world.apply({"a": thing(value=None), "b": thing(value=0), "c": thing(image=1)})
    world.take_log()
    assert (
        world.apply({"a": thing(value=None), "b": thing(value=False), "c": thing(image=2)})
        == "UPDATE_COMPLETE"
    )
    assert world.take_log() == ["update b", "create c", "delete c"]
    assert {"Updating: value changed", "Replacing: image changed"} <= {event.reason for event in world.events}


def test_an_attribute_on_request_is_asked_for_once_a_template_names_it(world):
    world.send({"a": thing("Door")})
    assert [list(task.requested_attributes) for task in world.tasks] == [[]]
    world.settle()
    world.send({"a": thing("Door")}, {"out": attr("a", "key")})
    assert [(task.verb, task.requested_attributes) for task in world.tasks] == [("read", ["key"])]


def test_a_lost_attempt_shows_as_failed_and_is_followed_by_a_sweep(world):
    world.send({"a": thing()})
    task = world.tasks[0]
    lost = Outcome(
        task_id=task.id, resource_id=task.resource_id, attempt=1, kind="lost", reason="e1 was lost"
    )
    world.step(outcomes=[lost])
    assert world.settle() == "CREATE_COMPLETE"
    assert world.history("a") == [
        "CREATE_IN_PROGRESS",
        "CREATE_FAILED",
        "CREATE_IN_PROGRESS",
        "CREATE_COMPLETE",
    ]
    assert world.history() == ["CREATE_IN_PROGRESS", "CREATE_COMPLETE"]
    assert world.take_log() == ["create a", "sweep a"]


def test_a_failure_stops_dispatch_and_names_each_failed_resource(world):
    assert (
        world.apply({"a": thing(fail=True), "b": thing(fail=True), "c": thing(after=["a"])})
        == "CREATE_FAILED"
    )
    assert world.reason == "Resource CREATE failed: Error: resources.a: it broke; b: it broke"
    assert world.state("c") == "INIT_COMPLETE"
    assert world.apply({"a": thing(), "c": thing(after=["a"])}) == "UPDATE_COMPLETE"
    assert sorted(row.path for row in world.rows.values()) == ["a", "c"]


def test_an_update_waits_for_the_action_in_flight_and_ends_the_waiter_of_the_create(world):
    world.blocked.add("a")
    world.apply({"a": thing(value=1)})
    world.apply({"a": thing(value=2)})
    assert len(world.tasks) == 1
    world.blocked.clear()
    assert world.settle() == "UPDATE_COMPLETE"
    assert world.take_log() == ["create a", "update a"]
    assert world.history() == ["CREATE_IN_PROGRESS", "CREATE_FAILED", "UPDATE_IN_PROGRESS", "UPDATE_COMPLETE"]


def test_a_superseded_update_has_no_final_event_of_its_own(world):
    world.apply({"a": thing(value=1)})
    world.send({"a": thing(value=2)})
    world.apply({"a": thing(value=3)})
    assert world.history()[2:] == ["UPDATE_IN_PROGRESS", "UPDATE_IN_PROGRESS", "UPDATE_COMPLETE"]


def test_removing_a_resource_or_changing_a_wait_cancels_its_action(world):
    world.blocked |= {"a", "wait"}
    world.apply({"a": thing(), "wait": thing("Wait", value=1)})
    world.send({"wait": thing("Wait", value=2)})
    assert len(world.cancelled) == 2
    world.blocked.clear()
    assert world.settle() == "UPDATE_COMPLETE"
    assert [one["value"] for one in world.objects.values()] == [2]


def test_a_timeout_cancels_the_work_and_names_it(world):
    world.blocked.add("slow")
    world.apply({"slow": thing()}, timeout=60)
    assert world.wait(59) == "CREATE_IN_PROGRESS"
    assert world.wait(1) == "CREATE_FAILED"
    assert "Timed out" in world.reason and "slow" in world.reason
    assert world.state("slow") == "CREATE_FAILED"


def test_a_failed_create_rolls_back_to_nothing(world):
    assert (
        world.apply({"a": thing(), "b": thing(fail=True, after=["a"])}, rollback=True) == "ROLLBACK_COMPLETE"
    )
    assert not world.objects
    assert world.history() == [
        "CREATE_IN_PROGRESS",
        "CREATE_FAILED",
        "ROLLBACK_IN_PROGRESS",
        "ROLLBACK_COMPLETE",
    ]


def test_the_rollback_of_an_update_never_empties_a_stack_that_was_never_complete(world):
    world.apply({"data": thing(), "b": thing(fail=True, after=["data"])})
    world.apply({"data": thing(), "c": thing(fail=True)}, rollback=True)
    assert "delete data" not in world.take_log()


def test_cancel_stops_dispatch_and_a_later_rollback_still_works(world):
    world.apply({"a": thing(value=1), "b": thing(value=1, after=["a"])})
    world.send({"a": thing(value=2), "b": thing(value=2, after=["a"])})
    assert world.do(CancelOperation()) == "UPDATE_FAILED"
    assert [one["value"] for one in world.objects.values()] == [2, 1]
    assert world.do(RollBack()) == "ROLLBACK_COMPLETE"
    assert [one["value"] for one in world.objects.values()] == [1, 1]


def test_a_type_that_repairs_is_updated_again_and_never_replaced(world):
    world.apply({"disk": thing("Disk", value=1)})
    world.failing.add(("update", "disk"))
    assert world.apply({"disk": thing("Disk", value=2)}) == "UPDATE_FAILED"
    world.failing.clear()
    world.send({"disk": thing("Disk", value=1)})
    assert (world.tasks[0].verb, world.tasks[0].previous) == ("update", {"value": 2})
    assert world.settle() == "UPDATE_COMPLETE"


def test_a_port_is_prepared_for_its_replacement_and_restored_by_a_rollback(world):
    world.apply({"port": thing("Port", image=1)})
    world.take_log()
    world.apply({"port": thing("Port", image=2), "x": thing(fail=True, after=["port"])}, rollback=True)
    steps = [step.split()[0] for step in world.take_log() if step.endswith("port")]
    assert steps == ["prepare_replace", "create", "prepare_replace", "undo_prepare", "delete"]


def test_a_failed_delete_can_be_retried_or_its_resource_abandoned(world):
    world.apply({"a": thing(), "b": thing(after=["a"])})
    world.failing.add(("delete", "b"))
    assert world.do(DeleteStack()) == world.do(DeleteStack()) == "DELETE_FAILED"
    world.do(AbandonResource(resource_id=world.row("b").id))
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert [one["path"] for one in world.objects.values()] == ["b"]


def test_hooks_pause_until_they_are_cleared(world):
    registry = {"resources": {"a": {"hooks": ["pre-create", "post-create", "pre-delete"]}}}
    world.apply({"a": thing()}, registry=registry)
    assert world.events[-1].reason == "CREATE paused until Hook pre-create is cleared"
    assert not world.objects
    assert world.do(ClearHook(resource_id=world.row("a").id, hook="pre-create")) == "CREATE_IN_PROGRESS"
    assert world.do(ClearHook(resource_id=world.row("a").id, hook="post-create")) == "CREATE_COMPLETE"
    assert world.do(DeleteStack()) == "DELETE_IN_PROGRESS"
    assert world.do(ClearHook(resource_id=world.row("a").id, hook="pre-delete")) == "DELETE_COMPLETE"


def test_a_restricted_action_fails_the_update_and_leaves_the_resource(world):
    world.apply({"a": thing(image=1)})
    registry = {"resources": {"a": {"restricted_actions": "replace"}}}
    assert world.apply({"a": thing(image=2)}, registry=registry) == "UPDATE_FAILED"
    assert "a: replace is restricted" in world.reason
    assert world.state("a") == "CREATE_COMPLETE"


def test_a_check_reports_drift_and_only_a_converging_update_repairs_it(world):
    resources = {"a": thing(value=1), "b": thing()}
    world.apply(resources)
    world.objects[world.id("a")]["value"] = 5
    del world.objects[world.id("b")]
    assert world.do(CheckStack()) == "CHECK_FAILED"
    assert "a: It differs from its definition in value" in world.reason
    assert "b: Its object no longer exists" in world.reason
    world.take_log()
    world.apply(resources)
    assert world.take_log() == ["create b", "delete b"]
    world.apply(resources, repair_drift=True)
    assert world.objects[world.id("a")]["value"] == 1
    assert world.do(CheckStack()) == "CHECK_COMPLETE"


def test_a_resource_marked_unhealthy_is_replaced(world):
    world.apply({"a": thing()})
    before = world.id("a")
    world.do(MarkHealth(resource_id=world.row("a").id, unhealthy=True))
    world.apply({"a": thing()})
    assert list(world.objects) == [world.id("a")] != [before]


def test_suspend_goes_from_dependents_to_what_they_use_and_resume_goes_back(world):
    world.apply({"a": thing(), "b": thing(after=["a"])})
    world.take_log()
    assert (world.do(SuspendStack()), world.do(ResumeStack())) == ("SUSPEND_COMPLETE", "RESUME_COMPLETE")
    assert world.take_log() == ["suspend b", "suspend a", "resume a", "resume b"]


def test_a_restore_rebuilds_from_the_snapshot(world):
    world.apply({"a": thing(image="base")})
    world.do(TakeSnapshot(snapshot_id="s"))
    (snapshot,) = world.snapshots
    assert (
        world.do(RestoreSnapshot(revision=snapshot.revision, entries=snapshot.entries)) == "RESTORE_COMPLETE"
    )
    assert [one["image"] for one in world.objects.values()] == ["snapshot of a"]


def test_retained_and_external_objects_outlive_the_stack(world):
    world.objects["theirs"] = {"type": "Thing", "path": "elsewhere"}
    world.apply(
        {"a": thing() | {"deletion_policy": "Retain"}, "b": {"type": "Thing", "external_id": "theirs"}}
    )
    assert world.id("b") == "theirs"
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert len(world.objects) == 2


def test_an_update_may_give_a_managed_resource_only_its_own_id_as_external_id(world):
    world.objects["theirs"] = {"type": "Thing", "path": "elsewhere"}
    world.apply({"a": thing()})
    own = world.id("a")

    assert world.apply({"a": {"type": "Thing", "external_id": "theirs"}}) == "UPDATE_FAILED"
    assert "external_id cannot be changed" in world.reason and world.id("a") == own

    assert world.apply({"a": {"type": "Thing", "external_id": own}}) == "UPDATE_COMPLETE"
    assert world.apply({"a": {"type": "Thing", "external_id": "theirs"}}) == "UPDATE_COMPLETE"
    assert set(world.objects) == {own, "theirs"}


def test_a_failed_adoption_deletes_nothing(world):
    world.objects["theirs"] = {"type": "Thing", "path": "elsewhere"}
    revision = world.revise({"a": thing(), "b": thing(after=["a"])})
    resources = {"a": {"resource_id": "theirs"}}
    assert world.do(AdoptStack(revision=revision, resources=resources), rollback=True) == "ROLLBACK_COMPLETE"
    assert list(world.objects) == ["theirs"]


def test_a_create_token_is_a_version_5_uuid():
    for number in range(50):
        assert derive_token(ROOT, number, "") == str(uuid.uuid5(uuid.UUID(ROOT), str(number)))


def test_a_second_try_of_a_create_that_was_rolled_back_rolls_back_to_nothing_too(world):
    for _ in range(2):
        assert (
            world.apply({"a": thing(), "b": thing(fail=True, after=["a"])}, rollback=True)
            == "ROLLBACK_COMPLETE"
        )
        assert not world.objects


def test_a_failed_cleanup_of_a_deleted_resource_gives_an_event_without_the_providers_words(world):
    world.apply({"a": thing()})
    reason = "Deleting its snapshot failed: hunter2"
    outcome = Outcome(
        task_id=90, resource_id=80, attempt=1, kind="failed", reason=reason, failed_cleanup_of="g.0"
    )

    world.step(outcomes=[outcome])

    assert (world.events[-1].path, world.events[-1].reason) == ("g.0", "Deleting its snapshot failed")
    assert world.status == "CREATE_COMPLETE"
