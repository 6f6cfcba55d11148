"""Actions on a stack: check, suspend, resume, cancel, retry, rollback and snapshots."""

import pytest

from tests.api.helpers import (
    PAUSE_AT_A,
    assert_error,
    create_and_wait,
    echo_template,
    fake_resource,
    show_resource,
    tree_request,
)
from tests.support.client import template


def revision_history(api, stack):
    rows = api.request_json("GET", f"{stack}/revisions")["revisions"]
    return [(row["number"], row["kind"], row["current"], row["good"]) for row in rows]


def test_check_suspend_and_resume_reach_nested_resources(api):
    stack = create_and_wait(api, **tree_request())
    for action in ("check", "suspend", "resume"):
        api.run_action(stack, action)
        api.wait(stack, f"{action.upper()}_COMPLETE")
        assert show_resource(api, stack, "web.nodes.0.a")["resource_status"] == f"{action.upper()}_COMPLETE"


@pytest.mark.parametrize(
    "path, body", [("actions", {"check": None}), ("actions", {"suspend": None}), ("snapshots", {})]
)
def test_an_action_on_a_stack_in_progress_gets_a_409(api, path, body):
    stack = api.create(echo_template(), environment=PAUSE_AT_A)
    assert assert_error(api.post(f"{stack}/{path}", json=body), 409)["type"] == "ActionInProgress"


def test_a_malformed_or_inapplicable_action_is_refused(api):
    stack = create_and_wait(api)
    for body in ({}, [], {"check": None, "resume": None}, {"explode": None}, {"rollback": None}):
        assert_error(api.post(f"{stack}/actions", json=body), 400, "action")
    for action in ("cancel_update", "cancel_without_rollback", "retry"):
        assert_error(api.post(f"{stack}/actions", json={action: None}), 400, "CREATE_COMPLETE", "nothing")
    assert_error(api.post(f"{stack}/actions", json={"rollback": {"revision": 9}}), 404, "revision 9")


def test_an_update_can_be_cancelled_and_then_rolled_back(api):
    stack = create_and_wait(api, parameters={"value": "old"})
    api.update(stack, echo_template(), parameters={"value": "new"}, environment=PAUSE_AT_A)

    api.run_action(stack, "cancel_without_rollback")
    api.wait(stack, "UPDATE_FAILED")
    api.run_action(stack, "cancel_update")

    assert api.wait(stack, "ROLLBACK_COMPLETE")["parameters"]["value"] == "old"
    assert revision_history(api, stack) == [(2, "update", False, False), (1, "create", True, True)]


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
    assert revision_history(api, stack)[0] == (2, "retry", True, True)


def test_retry_after_a_rolled_back_create_tries_that_create_again(api):
    stack = create_and_wait(
        api, template({"a": fake_resource(fail=True)}), "ROLLBACK_COMPLETE", disable_rollback=False
    )
    api.run_action(stack, "retry")
    api.wait(stack, ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED"))
    assert api.event_statuses(stack, "a").count("CREATE_FAILED") > 1


def test_a_stack_can_be_rolled_back_to_any_revision(api):
    stack = create_and_wait(api, parameters={"value": "one"})
    for value in ("two", "three"):
        api.request_json("PATCH", stack, {"parameters": {"value": value}})

    api.run_action(stack, "rollback", {"revision": 1})

    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(stack) == {"out": "one"}
    assert revision_history(api, stack)[0] == (4, "rollback", True, True)
    assert api.request_json("GET", f"{stack}/revisions/2")["revision"]["environment"]["parameters"] == {
        "value": "two"
    }


def test_a_snapshot_is_taken_restored_and_deleted(api):
    stack = create_and_wait(api, parameters={"value": "then"})
    snapshot = (
        f"{stack}/snapshots/" + api.request_json("POST", f"{stack}/snapshots", {"name": "before"})["id"]
    )
    api.wait(stack, "SNAPSHOT_COMPLETE")
    api.update(stack, template({"other": fake_resource()}))
    api.wait(stack)

    assert api.post(f"{snapshot}/restore").status_code == 202

    api.wait(stack, "RESTORE_COMPLETE")
    assert (api.outputs(stack), list(api.resources(stack))) == ({"out": "then"}, ["a"])
    shown = api.request_json("GET", snapshot)["snapshot"]
    assert (shown["name"], shown["status"]) == ("before", "COMPLETE")
    assert api.request_json("GET", f"{stack}/snapshots") == {"snapshots": [shown]}
    assert api.delete(snapshot).status_code == 204
    assert_error(api.get(snapshot), 404)
