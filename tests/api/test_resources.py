import json

from tests.api.parts import HOLD, echo, item, made, refused, resource, tree
from tests.support.client import template
from tests.support.waiting import eventually


def test_resources_can_be_listed_straight_after_the_create(api):
    stack = api.create(template({"a": item(), "b": item(depends_on="a")}), environment=HOLD)
    rows = api.resources(stack)
    assert (rows["a"]["required_by"], rows["b"]["resource_status"]) == (["b"], "INIT_COMPLETE")


def test_a_resource_is_found_by_path_or_physical_id(api):
    stack = made(api, **tree())
    leaf, top = resource(api, stack, "web.nodes.1.a"), resource(api, stack, "top")

    assert (leaf["attributes"]["output"], leaf["properties"]["value"]) == ("deep", "deep")
    assert api.get(leaf["links"][0]["href"]).json()["resource"] == leaf
    assert resource(api, stack, top["physical_resource_id"]) == top
    refused(api.get(f"{stack}/resources/web.nodes.2.a"), 404, "web.nodes.2.a")


def test_odd_names_stay_text(api):
    names = ["a.b", "with space?#%", "<b>é\"'"]
    stack = made(api, template({name: item() | {"metadata": {"of": name}} for name in names}))
    for name, row in api.resources(stack).items():
        url = row["links"][0]["href"]
        assert api.get(f"{url}/metadata").json() == {"metadata": {"of": name}}
        assert {event["resource_name"] for event in api.get(f"{url}/events").json()["events"]} == {name}
    assert sorted(api.resources(stack)) == sorted(names)


def test_any_text_survives_as_a_value(api):
    value = "nul \0, half \ud800"
    body = {"stack_name": "s", "template": echo(), "parameters": {"value": value}}
    answer = api.post("/stacks", content=json.dumps(body))
    assert answer.status_code == 201
    api.wait("/stacks/s")
    assert api.outputs("/stacks/s") == {"out": value}


def test_only_the_current_generation_is_shown(api):
    stack = made(api, template({"a": item("old"), "b": item(depends_on="a")}))
    old = resource(api, stack, "a")["physical_resource_id"]

    api.update(stack, template({"a": item("new", update_replace=True), "b": item("y", "a", fail=True)}))
    api.wait(stack, "UPDATE_FAILED")

    rows = api.request_json("GET", f"{stack}/resources", name="a")["resources"]
    assert len(rows) == 1 and rows[0]["physical_resource_id"] != old


def test_an_unhealthy_resource_is_replaced_by_the_next_update(api):
    stack = made(api, **tree())
    old = resource(api, stack, "web.nodes.0.a")["physical_resource_id"]

    api.request_json(
        "PATCH", f"{stack}/resources/web.nodes.0.a", {"mark_unhealthy": True, "resource_status_reason": "ill"}
    )
    eventually(lambda: resource(api, stack, "web.nodes.0.a")["resource_status_reason"] == "ill", "the mark")
    api.request_json("PATCH", stack, {})
    api.wait(stack)

    assert resource(api, stack, "web.nodes.0.a")["physical_resource_id"] != old
    refused(api.patch(f"{stack}/resources/top", json={}), 400, "mark_unhealthy")


def test_one_resource_can_be_abandoned(api):
    stack = made(api, template({"a": item(), "b": item()}))
    assert api.delete(f"{stack}/resources/a/abandon").status_code == 202
    eventually(lambda: list(api.resources(stack)) == ["b"], "a to be forgotten")


def test_a_hook_holds_a_resource_until_it_is_cleared(api):
    stack = api.create(echo(), environment=HOLD)
    eventually(lambda: api.resources(stack).get("a", {}).get("hook") == "pre-create", "the pause")
    for hook in ("pre-update", "nonsense", ["pre-create"]):
        error = refused(api.post(f"{stack}/resources/a/signal", json={"unset_hook": hook}), 400)
        assert error["type"] == "InvalidBreakPointHook"

    api.request_json("POST", f"{stack}/resources/a/signal", {"unset_hook": "pre-create"})

    api.wait(stack, "CREATE_COMPLETE")
