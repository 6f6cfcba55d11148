"""Failure 2: an update that brings a newly mapped type fails, or is cut short. The type is not forgotten."""

import json

import pytest

from tests.e2e.stories import by_path, crash, example
from tests.support.client import template

FIRST = example("mapped-type/first.yaml")


def second(**parameters):
    return example("mapped-type/second.yaml", "mapped-type/mapping.yaml", **parameters)


def go_on(api, stack, way, old, new):
    """Each way out, with the status that it ends in, and whether the mapped resource is left."""
    assert api.show(stack)["id"] in {each["id"] for each in api.request_json("GET", "/stacks")["stacks"]}
    assert api.resources(stack)["mapped"]["resource_type"] == "MyResource"
    if way == "update with the mapping":
        api.update(stack, **new)
        return "UPDATE_COMPLETE", True
    if way == "patch":
        api.request_json("PATCH", stack, {"parameters": {"fail": False}})
        return "UPDATE_COMPLETE", True
    if way == "update without the mapping":
        api.update(stack, **old)
        return "UPDATE_COMPLETE", False
    if way == "roll back":
        api.run_action(stack, "cancel_update")
        return "ROLLBACK_COMPLETE", False
    api.delete_stack(stack)
    return "DELETE_COMPLETE", False


WAYS = ["update with the mapping", "patch", "update without the mapping", "roll back", "delete"]


@pytest.mark.parametrize("way", WAYS)
def test_after_a_failed_update_every_way_out_works(api, way):
    stack = api.create(**FIRST)
    api.wait(stack)
    api.update(stack, **second(fail=True))
    api.wait(stack, "UPDATE_FAILED")

    status, kept = go_on(api, stack, way, FIRST, second())

    api.wait(stack, status)
    assert ("mapped.inner" in by_path(api, stack)) == kept


def test_after_every_service_is_killed_in_mid_update_every_way_out_works(site, api, provider):
    """The kill finds each update at one of three moments; then each goes on in each way."""
    moments = [("create", "before"), ("create", "after"), ("get", "after")]
    cases = {f"case-{n}-{m}": (way, moment) for n, way in enumerate(WAYS) for m, moment in enumerate(moments)}
    stacks, requests, gates = {label: api.create(**FIRST) for label in cases}, {}, []
    for label, (_, (method, when)) in cases.items():
        api.wait(stacks[label])
        child = template({"inner": provider.resource(label=label, seconds=0.2)})
        requests[label] = {
            "template": second()["template"],
            "files": {"mine.yaml": json.dumps(child)},
            "environment": {"resource_registry": {"MyResource": "mine.yaml"}},
        }
        gates.append(provider.gate(method, label, when))
        api.update(stacks[label], **requests[label])
    for gate in gates:
        gate.wait()

    crash(site, *site.services)
    expected = {
        label: go_on(api, stacks[label], way, FIRST, requests[label]) for label, (way, _) in cases.items()
    }

    for label, (status, kept) in expected.items():
        api.wait(stacks[label], status)
        assert len(provider.live(label)) == kept, cases[label]
    assert provider.duplicated_tokens() == []
