"""Failure 2: an update that adds a mapped type fails or is interrupted. The mapping must not be lost."""

import json

import pytest

from tests.e2e.helpers import example_request, resources_by_path
from tests.support.client import template

FIRST_REQUEST = example_request("mapped-type/first.yaml")


def second_request(**parameters):
    return example_request("mapped-type/second.yaml", "mapped-type/mapping.yaml", **parameters)


def send_follow_up(api, stack, follow_up, old, new):
    """Send one of the `FOLLOW_UPS`. Return the expected status, and whether the mapped resource remains."""
    assert api.show(stack)["id"] in {each["id"] for each in api.request_json("GET", "/stacks")["stacks"]}
    assert api.resources(stack)["mapped"]["resource_type"] == "MyResource"
    if follow_up == "update with the mapping":
        api.update(stack, **new)
        return "UPDATE_COMPLETE", True
    if follow_up == "patch":
        api.request_json("PATCH", stack, {"parameters": {"fail": False}})
        return "UPDATE_COMPLETE", True
    if follow_up == "update without the mapping":
        api.update(stack, **old)
        return "UPDATE_COMPLETE", False
    if follow_up == "roll back":
        api.run_action(stack, "cancel_update")
        return "ROLLBACK_COMPLETE", False
    api.delete_stack(stack)
    return "DELETE_COMPLETE", False


FOLLOW_UPS = ["update with the mapping", "patch", "update without the mapping", "roll back", "delete"]


@pytest.mark.parametrize("follow_up", FOLLOW_UPS)
def test_every_follow_up_request_works_after_a_failed_update(api, follow_up):
    stack = api.create(**FIRST_REQUEST)
    api.wait(stack)
    api.update(stack, **second_request(fail=True))
    api.wait(stack, "UPDATE_FAILED")

    status, kept = send_follow_up(api, stack, follow_up, FIRST_REQUEST, second_request())

    api.wait(stack, status)
    assert ("mapped.inner" in resources_by_path(api, stack)) == kept


def test_every_follow_up_request_works_after_all_services_are_killed_in_an_update(e2e_cluster, api, provider):
    """There is one stack for each pair of a follow-up request and a moment at which the kill happens."""
    moments = [("create", "before"), ("create", "after"), ("get", "after")]
    cases = {
        f"case-{n}-{m}": (follow_up, moment)
        for n, follow_up in enumerate(FOLLOW_UPS)
        for m, moment in enumerate(moments)
    }
    stacks, requests, gates = {label: api.create(**FIRST_REQUEST) for label in cases}, {}, []
    for label, (_, (method, when)) in cases.items():
        api.wait(stacks[label])
        child = template({"inner": provider.resource(label=label, seconds=0.2)})
        requests[label] = {
            "template": second_request()["template"],
            "files": {"mine.yaml": json.dumps(child)},
            "environment": {"resource_registry": {"MyResource": "mine.yaml"}},
        }
        gates.append(provider.gate(method, label, when))
        api.update(stacks[label], **requests[label])
    for gate in gates:
        gate.wait()

    for service in e2e_cluster.services.values():
        service.kill()
    # The executors return last, so that no update can finish before its follow-up request is sent.
    for service in e2e_cluster.services.values():
        if service.kind != "executor":
            service.start()
    expected = {
        label: send_follow_up(api, stacks[label], follow_up, FIRST_REQUEST, requests[label])
        for label, (follow_up, _) in cases.items()
    }
    e2e_cluster.start()

    for label, (status, kept) in expected.items():
        api.wait(stacks[label], status)
        assert len(provider.live(label)) == kept, cases[label]
    assert provider.duplicated_tokens() == []
