"""Previews, validation, and the routes that describe resource types and template versions."""

import pytest

from tests.api.helpers import assert_error, create_and_wait, echo_template, fake_resource, tree_request
from tests.support.client import template


def paths_by_list(response):
    return {key: [row["path"] for row in rows] for key, rows in response["resource_changes"].items() if rows}


def test_a_create_is_previewed_and_not_stored(api):
    response = api.request_json("POST", "/stacks/preview", tree_request() | {"stack_name": "shop"})

    top, [[[first], [second]]] = response["stack"]["resources"]
    assert [row["path"] for row in (top, first, second)] == ["top", "web.nodes.0.a", "web.nodes.1.a"]
    assert {change["verdict"] for change in response["changes"]} == {"added"}
    assert api.request_json("GET", "/stacks") == {"stacks": []}


def test_an_update_is_previewed_with_its_causes(api):
    stack = create_and_wait(
        api,
        template(
            {
                "same": fake_resource(),
                "changed": fake_resource(),
                "swapped": fake_resource(),
                "gone": fake_resource(),
            }
        ),
    )
    desired = {
        "same": fake_resource(),
        "changed": fake_resource("y"),
        "swapped": fake_resource(update_replace_value="1"),
        "new": fake_resource(),
    }

    response = api.request_json("PUT", f"{stack}/preview", {"template": template(desired)})

    assert paths_by_list(response) == {
        "unchanged": ["same"],
        "updated": ["changed"],
        "replaced": ["swapped"],
        "added": ["new"],
        "deleted": ["gone"],
    }
    cause = {"property": "value", "old": "x", "new": "y", "unknown": False, "replaces": False}
    (difference,) = response["changes"][0]["differences"]
    (field,) = difference.pop("fields")
    assert difference == cause | {"effect": None}
    assert (field["stored"], field["real"], field["template"]) == ("x", "x", "y")
    assert (api.show(stack)["stack_status"], api.show(stack)["revision"]) == ("CREATE_COMPLETE", 1)


def test_heats_lists_cover_nested_stacks_only_with_show_nested(api):
    stack = create_and_wait(api, **tree_request())
    assert paths_by_list(api.request_json("PATCH", f"{stack}/preview", {})) == {
        "unchanged": ["top"],
        "updated": ["web"],
    }
    assert (
        "web.nodes.1.a"
        in paths_by_list(api.request_json("PUT", f"{stack}/preview", tree_request("new"), show_nested=True))[
            "updated"
        ]
    )


def test_policies_that_cannot_be_ordered_are_refused_with_the_cycle(api):
    def pair(image):
        uses = {"get_resource": "disk"}
        disk = fake_resource(update_replace_value=image) | {"update_policy": {"cleanup": "delete_first"}}
        return template(
            {
                "disk": disk,
                "server": fake_resource(update_replace_value=uses)
                | {"update_policy": {"cleanup": "deferred"}},
            }
        )

    stack = create_and_wait(api, pair("1"))
    for path in (stack, f"{stack}/preview"):
        assert_error(api.put(path, json={"template": pair("2")}), 400, "disk", "server", "->")
    assert api.show(stack)["revision"] == 1


@pytest.mark.parametrize(
    "policy",
    [
        {"cleanup": {"get_param": "policy"}},
        {"cleanup": {"list_join": ["_", [{"get_param": "verb"}, "first"]]}},
        {"map_merge": [{"cleanup": {"list_join": ["_", [{"get_param": "verb"}, "first"]]}}]},
    ],
    ids=["from a parameter", "name from a function", "whole policy from a function"],
)
def test_a_cycle_is_refused_when_a_function_computes_the_delete_first_policy(api, policy):
    """The update runs its dry run only if `TemplateSet.policy_usage` allows for functions."""

    def request(image):
        disk = fake_resource(update_replace_value=image) | {"update_policy": policy}
        server = fake_resource(update_replace_value={"get_resource": "disk"})
        resources = {"disk": disk, "server": server | {"update_policy": {"cleanup": "deferred"}}}
        name, value = ("verb", "delete") if "verb" in str(policy) else ("policy", "delete_first")
        definition = template(resources, parameters={name: {"type": "string"}})
        return {"template": definition, "parameters": {name: value}}

    stack = create_and_wait(api, **request("1"))

    error = assert_error(api.put(stack, json=request("2")), 400, "disk", "server", "->")

    assert error["type"] == "CircularDependencyException"
    assert api.show(stack)["revision"] == 1


def test_validate_describes_parameters_that_have_no_value_yet(api):
    response = api.request_json("POST", "/validate", {"template": echo_template(size={"type": "number"})})
    assert (response["Parameters"]["size"]["Type"], response["Parameters"]["value"]["Default"]) == (
        "Number",
        "default",
    )
    assert (
        "web" in api.request_json("POST", "/validate", tree_request(), show_nested=True)["NestedParameters"]
    )
    assert_error(api.post("/validate?ignore_errors=1", json=tree_request()), 400, "ignore_errors")


def test_types_are_listed_described_and_made_into_templates(api):
    name = "OS::Heat::Delay"
    assert api.request_json("GET", "/resource_types", name="OS::.*::Dela") == {"resource_types": [name]}
    assert api.request_json("GET", f"/resource_types/{name}")["properties"]["min_wait"]["type"] == "number"
    for kind in ("hot", "cfn"):
        generated = api.request_json("GET", f"/resource_types/{name}/template", template_type=kind)
        assert "min_wait" in api.request_json("POST", "/validate", {"template": generated})["Parameters"]
    assert_error(api.get("/resource_types?name=("), 400, "regular expression")


def test_template_versions_list_their_functions(api):
    latest = api.request_json("GET", "/template_versions")["template_versions"][-1]["version"]
    functions = api.request_json("GET", f"/template_versions/{latest}/functions")["template_functions"]
    assert "yaql" in [row["functions"] for row in functions]
    assert api.request_json("GET", "/build_info")["api"]["revision"]


@pytest.mark.parametrize("path", ["/resource_types/Nothing", "/template_versions/1/functions", "/nowhere"])
def test_what_does_not_exist_is_a_404_in_heats_form(api, path):
    assert_error(api.get(path), 404)
