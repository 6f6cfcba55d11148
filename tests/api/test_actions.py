import pytest

from tests.api.parts import HOLD, echo, item, made, refused, resource, tree
from tests.support.client import template


def history(api, stack):
    rows = api.request_json("GET", f"{stack}/revisions")["revisions"]
    return [(row["number"], row["kind"], row["current"], row["good"]) for row in rows]


def test_check_suspend_and_resume_reach_the_leaves(api):
    stack = made(api, **tree())
    for action in ("check", "suspend", "resume"):
        api.run_action(stack, action)
        api.wait(stack, f"{action.upper()}_COMPLETE")
        assert resource(api, stack, "web.nodes.0.a")["resource_status"] == f"{action.upper()}_COMPLETE"


@pytest.mark.parametrize(
    "path, body", [("actions", {"check": None}), ("actions", {"suspend": None}), ("snapshots", {})]
)
def test_a_busy_stack_answers_conflict(api, path, body):
    stack = api.create(echo(), environment=HOLD)
    assert refused(api.post(f"{stack}/{path}", json=body), 409)["type"] == "ActionInProgress"


def test_an_action_that_makes_no_sense_is_refused(api):
    stack = made(api)
    for body in ({}, [], {"check": None, "resume": None}, {"explode": None}, {"rollback": None}):
        refused(api.post(f"{stack}/actions", json=body), 400, "action")
    for action in ("cancel_update", "cancel_without_rollback", "retry"):
        refused(api.post(f"{stack}/actions", json={action: None}), 400, "CREATE_COMPLETE", "nothing")
    refused(api.post(f"{stack}/actions", json={"rollback": {"revision": 9}}), 404, "revision 9")


def test_an_update_can_be_cancelled_and_then_rolled_back(api):
    stack = made(api, parameters={"value": "old"})
    api.update(stack, echo(), parameters={"value": "new"}, environment=HOLD)

    api.run_action(stack, "cancel_without_rollback")
    api.wait(stack, "UPDATE_FAILED")
    api.run_action(stack, "cancel_update")

    assert api.wait(stack, "ROLLBACK_COMPLETE")["parameters"]["value"] == "old"
    assert history(api, stack) == [(2, "update", False, False), (1, "create", True, True)]


def test_retry_finishes_a_failed_stack_from_its_stored_revision(api):
    condition = {
        "type": "OS::Heat::WaitCondition",
        "properties": {"handle": {"get_resource": "handle"}, "timeout": 600},
    }
    stack = api.create(template({"handle": {"type": "OS::Heat::WaitConditionHandle"}, "wait": condition}))
    api.wait_resource(stack, "wait", "CREATE_IN_PROGRESS")
    api.run_action(stack, "cancel_without_rollback")
    api.wait(stack, "CREATE_FAILED")

    api.run_action(stack, "retry")
    api.request_json("POST", f"{stack}/resources/handle/signal")

    api.wait(stack, "UPDATE_COMPLETE")
    assert history(api, stack)[0] == (2, "retry", True, True)


def test_retry_after_a_rolled_back_create_tries_that_create_again(api):
    stack = made(api, template({"a": item(fail=True)}), "ROLLBACK_COMPLETE", disable_rollback=False)
    api.run_action(stack, "retry")
    api.wait(stack, ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED"))
    assert api.event_statuses(stack, "a").count("CREATE_FAILED") > 1


def test_a_stack_returns_to_any_revision(api):
    stack = made(api, parameters={"value": "one"})
    for value in ("two", "three"):
        api.request_json("PATCH", stack, {"parameters": {"value": value}})

    api.run_action(stack, "rollback", {"revision": 1})

    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(stack) == {"out": "one"}
    assert history(api, stack)[0] == (4, "rollback", True, True)
    assert api.request_json("GET", f"{stack}/revisions/2")["revision"]["environment"]["parameters"] == {
        "value": "two"
    }


def test_a_snapshot_is_taken_restored_and_deleted(api):
    stack = made(api, parameters={"value": "then"})
    snapshot = (
        f"{stack}/snapshots/" + api.request_json("POST", f"{stack}/snapshots", {"name": "before"})["id"]
    )
    api.wait(stack, "SNAPSHOT_COMPLETE")
    api.update(stack, template({"other": item()}))
    api.wait(stack)

    assert api.post(f"{snapshot}/restore").status_code == 202

    api.wait(stack, "RESTORE_COMPLETE")
    assert (api.outputs(stack), list(api.resources(stack))) == ({"out": "then"}, ["a"])
    shown = api.request_json("GET", snapshot)["snapshot"]
    assert (shown["name"], shown["status"]) == ("before", "COMPLETE")
    assert api.request_json("GET", f"{stack}/snapshots") == {"snapshots": [shown]}
    assert api.delete(snapshot).status_code == 204
    refused(api.get(snapshot), 404)
