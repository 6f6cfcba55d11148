"""Showing, marking and abandoning resources, and clearing their hooks."""

import json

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
from tests.support.waiting import eventually


def test_resources_can_be_listed_straight_after_the_create(api):
    stack = api.create(
        template({"a": fake_resource(), "b": fake_resource(depends_on="a")}), environment=PAUSE_AT_A
    )
    rows = api.resources(stack)
    assert (rows["a"]["required_by"], rows["b"]["resource_status"]) == (["b"], "INIT_COMPLETE")


def test_a_resource_is_found_by_path_or_physical_id(api):
    stack = create_and_wait(api, **tree_request())
    leaf, top = show_resource(api, stack, "web.nodes.1.a"), show_resource(api, stack, "top")

    assert (leaf["attributes"]["output"], leaf["properties"]["value"]) == ("deep", "deep")
    assert api.get(leaf["links"][0]["href"]).json()["resource"] == leaf
    assert show_resource(api, stack, top["physical_resource_id"]) == top
    assert_error(api.get(f"{stack}/resources/web.nodes.2.a"), 404, "web.nodes.2.a")


def test_quotes_tell_apart_resources_that_have_the_same_path(api):
    inner = template({"b": fake_resource("a, b"), "c.d": fake_resource("a, c.d"), "c": {"type": "c.yaml"}})
    files = {"a.yaml": json.dumps(inner), "c.yaml": json.dumps(template({"d": fake_resource("a, c, d")}))}
    resources = {"a.b": fake_resource("a.b"), "a": {"type": "a.yaml"}, '"a".c.d': fake_resource("quotes")}
    stack = create_and_wait(api, template(resources), files=files)
    expected = {
        "a.b": "a.b",
        '"a.b"': "a.b",
        '"a".b': "a, b",
        'a."b"': "a, b",
        "a.c.d": "a, c.d",
        'a."c".d': "a, c, d",
        '"a".c.d': "quotes",
    }

    for path, value in expected.items():
        resource = show_resource(api, stack, path)
        assert resource["properties"]["value"] == value
        events = api.events(f"{stack}/resources/{path}")
        assert [event["physical_resource_id"] for event in events[1:]] == [resource["physical_resource_id"]]
    assert_error(api.get(f'{stack}/resources/"a".x'), 404, "x")


def test_names_with_special_characters_work_in_urls(api):
    names = ["a.b", "with space?#%", "<b>é\"'"]
    stack = create_and_wait(
        api, template({name: fake_resource() | {"metadata": {"of": name}} for name in names})
    )
    for name, row in api.resources(stack).items():
        url = row["links"][0]["href"]
        assert api.get(f"{url}/metadata").json() == {"metadata": {"of": name}}
        assert {event["resource_name"] for event in api.get(f"{url}/events").json()["events"]} == {name}
    assert sorted(api.resources(stack)) == sorted(names)


def test_a_value_may_contain_nul_and_a_lone_surrogate(api):
    value = "nul \0, half \ud800"
    body = {"stack_name": "s", "template": echo_template(), "parameters": {"value": value}}
    response = api.post("/stacks", content=json.dumps(body))
    assert response.status_code == 201
    api.wait("/stacks/s")
    assert api.outputs("/stacks/s") == {"out": value}


def test_only_the_current_generation_is_shown(api):
    stack = create_and_wait(api, template({"a": fake_resource("old"), "b": fake_resource(depends_on="a")}))
    old = show_resource(api, stack, "a")["physical_resource_id"]

    api.update(
        stack,
        template({"a": fake_resource("new", update_replace=True), "b": fake_resource("y", "a", fail=True)}),
    )
    api.wait(stack, "UPDATE_FAILED")

    rows = api.request_json("GET", f"{stack}/resources", name="a")["resources"]
    assert len(rows) == 1 and rows[0]["physical_resource_id"] != old


def test_an_unhealthy_resource_is_replaced_by_the_next_update(api):
    stack = create_and_wait(api, **tree_request())
    old = show_resource(api, stack, "web.nodes.0.a")["physical_resource_id"]

    api.request_json(
        "PATCH", f"{stack}/resources/web.nodes.0.a", {"mark_unhealthy": True, "resource_status_reason": "ill"}
    )
    eventually(
        lambda: show_resource(api, stack, "web.nodes.0.a")["resource_status_reason"] == "ill", "the mark"
    )
    api.request_json("PATCH", stack, {})
    api.wait(stack)

    assert show_resource(api, stack, "web.nodes.0.a")["physical_resource_id"] != old
    assert_error(api.patch(f"{stack}/resources/top", json={}), 400, "mark_unhealthy")


def test_one_resource_can_be_abandoned(api):
    stack = create_and_wait(api, template({"a": fake_resource(), "b": fake_resource()}))
    assert api.delete(f"{stack}/resources/a/abandon").status_code == 202
    eventually(lambda: list(api.resources(stack)) == ["b"], "a to be forgotten")


def test_a_hook_pauses_a_resource_until_it_is_cleared(api):
    stack = api.create(echo_template(), environment=PAUSE_AT_A)
    eventually(lambda: api.resources(stack).get("a", {}).get("hook") == "pre-create", "the pause")
    for hook in ("pre-update", "nonsense", ["pre-create"]):
        error = assert_error(api.post(f"{stack}/resources/a/signal", json={"unset_hook": hook}), 400)
        assert error["type"] == "InvalidBreakPointHook"

    api.request_json("POST", f"{stack}/resources/a/signal", {"unset_hook": "pre-create"})

    api.wait(stack, "CREATE_COMPLETE")
