"""Tests hooks, retries and rollbacks after an operation has failed or has replaced a resource."""

import json

from tests.api.helpers import PAUSE_AT_A, create_and_wait, fake_resource
from tests.support.client import template
from tests.support.waiting import eventually


def resource(**properties):
    return {"type": "OS::Heat::TestResource", "properties": properties}


def test_the_delete_hooks_of_a_replaced_resource_can_be_cleared(api):
    environment = {"resource_registry": {"resources": {"a": {"hooks": ["pre-delete", "post-delete"]}}}}
    stack = create_and_wait(api, template({"a": resource(update_replace_value="1")}), environment=environment)

    api.update(stack, template({"a": resource(update_replace_value="2")}), environment=environment)

    for hook in ("pre-delete", "post-delete"):
        eventually(lambda hook=hook: f"until Hook {hook}" in str(api.events(stack)))
        api.request_json("POST", f"{stack}/resources/a/signal", {"unset_hook": hook})
    api.wait(stack, "UPDATE_COMPLETE")


def test_a_rollback_restores_the_tags_and_options_from_before_the_failed_updates(api):
    stack = create_and_wait(api, template(), tags="blue", timeout_mins=5)
    failing = template({"bad": resource(fail=True)})
    api.update(stack, failing, tags="green", timeout_mins=6)
    api.wait(stack, "UPDATE_FAILED")

    api.update(stack, failing, tags="red", timeout_mins=7, disable_rollback=False)

    eventually(lambda: api.show(stack)["stack_status"] == "ROLLBACK_COMPLETE")
    shown = api.show(stack)
    assert (shown["tags"], shown["timeout_mins"], shown["disable_rollback"]) == (["blue"], 5, True)


def test_a_failed_update_can_be_retried_after_a_snapshot(api):
    stack = create_and_wait(api, template())
    api.update(stack, template({"bad": resource(fail=True)}))
    api.wait(stack, "UPDATE_FAILED")
    api.request_json("POST", f"{stack}/snapshots")
    assert "did not finish" in api.wait(stack, "SNAPSHOT_COMPLETE")["stack_status_reason"]

    api.run_action(stack, "retry")

    api.wait(stack, "UPDATE_FAILED")


def test_a_retried_adopt_keeps_the_exported_values(api):
    key = {"type": "OS::Heat::RandomString", "depends_on": "gate"}
    definition = template(
        {"gate": fake_resource("x"), "key": key}, outputs={"key": {"value": {"get_resource": "key"}}}
    )
    first = create_and_wait(api, definition)
    outputs, export = api.outputs(first), api.request_json("DELETE", f"{first}/abandon")
    del export["resources"]["gate"]
    stack = api.create(definition, adopt_stack_data=json.dumps(export))
    api.wait(stack, "ADOPT_FAILED")

    api.run_action(stack, "retry")

    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(stack) == outputs


def test_why_names_only_the_cause_of_the_latest_failure_and_names_it_once(api):
    def failing(name):
        late = resource(fail=name == "late") | {"depends_on": "early"}
        return template({"early": resource(fail=name == "early"), "late": late})

    stack = api.create(failing("late"))
    api.wait(stack, "CREATE_FAILED")
    api.update(stack, failing("early"))
    api.wait(stack, "UPDATE_FAILED")
    api.run_action(stack, "retry")
    api.wait(stack, "UPDATE_FAILED")

    explanation = api.request_json("GET", f"{stack}/why")

    assert ([cause["path"] for cause in explanation["causes"]], explanation["cause_count"]) == (["early"], 1)


def test_a_retry_after_a_rollback_and_a_check_sends_the_update_with_its_options(api):
    stack = create_and_wait(api, template(), tags="blue", timeout_mins=5)
    api.update(
        stack,
        template({"a": resource()}),
        environment=PAUSE_AT_A,
        tags="red",
        timeout_mins=7,
        disable_rollback=False,
    )
    api.run_action(stack, "cancel_update")
    assert api.wait(stack, "ROLLBACK_COMPLETE")["tags"] == ["blue"]
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_COMPLETE")

    api.run_action(stack, "retry")

    shown = api.show(stack)
    assert (shown["tags"], shown["timeout_mins"], shown["disable_rollback"]) == (["red"], 7, False)
    assert "a" in api.request_json("GET", f"{stack}/template")["resources"]


def test_the_action_rollback_keeps_the_tags(api):
    stack = create_and_wait(api, template(), tags="blue")
    api.update(stack, template(), tags="red")

    api.request_json("POST", f"{stack}/actions", {"rollback": {"revision": 1}})

    assert api.wait(stack, "UPDATE_COMPLETE")["tags"] == ["red"]


def test_a_failed_update_can_be_cancelled_after_a_check(api):
    stack = create_and_wait(api, template())
    api.update(stack, template({"bad": resource(fail=True)}))
    api.wait(stack, "UPDATE_FAILED")
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_FAILED")

    api.run_action(stack, "cancel_update")

    api.wait(stack, "ROLLBACK_COMPLETE")


def test_a_retry_finishes_a_failed_rollback_after_a_suspend(api):
    stack = create_and_wait(api, template({"a": resource(value="old")}))
    restricted = {"resource_registry": {"resources": {"a": {"restricted_actions": ["update"]}}}}
    api.update(stack, template({"a": resource(value="old")}), environment=restricted)
    api.wait(stack, "UPDATE_COMPLETE")
    failing = template({"a": resource(value="new"), "bad": resource(fail=True) | {"depends_on": "a"}})
    api.update(stack, failing, disable_rollback=False)
    eventually(lambda: api.show(stack)["stack_status"] == "ROLLBACK_FAILED")
    api.run_action(stack, "suspend")
    api.wait(stack, "SUSPEND_COMPLETE")

    api.run_action(stack, "retry")

    api.wait(stack, "ROLLBACK_FAILED")


def test_a_rolled_back_create_fails_its_check_and_can_be_retried(api):
    stack = api.create(template({"a": resource(fail=True)}), disable_rollback=False)
    eventually(lambda: api.show(stack)["stack_status"] == "ROLLBACK_COMPLETE")
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_FAILED")
    assert api.post(f"{stack}/actions", json={"cancel_update": None}).status_code == 400

    api.run_action(stack, "retry")

    eventually(lambda: api.show(stack)["stack_status"] == "ROLLBACK_COMPLETE")
    assert api.event_statuses(stack, "a").count("CREATE_FAILED") == 2


def test_a_snapshot_lists_no_resource_whose_type_saves_nothing(api):
    stack = create_and_wait(api, template({"a": resource()}))
    snapshot = api.request_json("POST", f"{stack}/snapshots")
    api.wait(stack, "SNAPSHOT_COMPLETE")

    data = api.request_json("GET", f"{stack}/snapshots/{snapshot['id']}")["snapshot"]["data"]

    assert (data["revision"], data["resources"]) == (1, {})
