"""Creating, showing, updating, deleting, abandoning and adopting stacks, nested ones included."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest

from tests.api.helpers import (
    PAUSE_AT_A,
    assert_error,
    create_and_wait,
    echo_template,
    fake_resource,
    nested_stack,
    tree_request,
)
from tests.support.client import template
from tests.support.servers import sql
from tests.support.waiting import eventually

VERSION_LINE = "heat_template_version: 2021-04-16\n"
DEPENDENT_LINE = "  %s: {type: OS::Heat::None, depends_on: %s}\n"


def test_discovery_needs_no_token(stoker):
    response = httpx.get(stoker.root_url, trust_env=False)
    link = {"rel": "self", "href": f"{stoker.root_url}/v1/"}
    assert response.status_code == 300
    assert response.json() == {"versions": [{"id": "v1.0", "status": "CURRENT", "links": [link]}]}


def test_links_take_the_public_url_only_at_its_host(make_stoker):
    stoker = make_stoker(services=("api",), public_url="https://heat.example/orchestration")

    def link(**headers):
        return stoker.api.get(stoker.root_url, headers=headers).json()["versions"][0]["links"][0]["href"]

    assert link(Host="heat.example") == "https://heat.example/orchestration/v1/"
    assert link() == f"{stoker.root_url}/v1/"


def test_a_created_stack_is_shown_as_heat_shows_it(api):
    body = {"stack_name": "shop", "template": echo_template(), "parameters": {"value": "v"}, "tags": "a,b"}
    response = api.post("/stacks", json=body | {"timeout_mins": "5", "disable_rollback": "False"})
    id = response.json()["stack"]["id"]
    assert (response.status_code, response.headers["Location"]) == (201, f"{api.url}/stacks/shop/{id}")

    shown = api.wait(f"/stacks/shop/{id}")

    assert shown["parameters"]["value"] == "v" and shown["parameters"]["OS::stack_id"] == id
    assert shown["outputs"] == [
        {"output_key": "out", "output_value": "v", "description": "No description given"}
    ]
    assert (shown["tags"], shown["timeout_mins"], shown["disable_rollback"]) == (["a", "b"], 5, False)
    assert (shown["updated_time"], shown["parent"]) == (None, None)
    assert "outputs" not in api.request_json("GET", "/stacks/shop", resolve_outputs="False")["stack"]
    assert api.request_json("GET", "/stacks/shop/outputs/out")["output"]["output_value"] == "v"
    assert_error(api.get("/stacks/shop/outputs/other"), 404, "other")


def test_a_name_an_id_or_an_arn_redirects_and_keeps_the_query(api):
    stack = create_and_wait(api, name="shop")
    id = stack.rpartition("/")[2]
    for name in ("shop", id, quote(f"arn:openstack:heat::p:stacks/shop/{id}", safe="")):
        odd = ("GET", "/resources/two%0Alines")
        for method, rest in (
            ("GET", ""),
            ("DELETE", ""),
            ("GET", "/events?limit=1"),
            ("POST", "/actions"),
            odd,
        ):
            response = api.request(method, f"/stacks/{name}{rest}", follow_redirects=False)
            assert (response.status_code, response.headers["Location"]) == (302, f"{api.url}{stack}{rest}")
    assert_error(api.get(f"/stacks/other/{id}"), 404)


def test_a_deleted_stack_is_found_only_by_id_and_frees_its_name(api):
    stack = create_and_wait(api, name="shop")
    assert (
        assert_error(api.post("/stacks", json={"stack_name": "shop", "template": echo_template()}), 409)[
            "type"
        ]
        == "StackExists"
    )

    api.delete_stack(stack)

    assert api.wait(stack, "DELETE_COMPLETE")["deletion_time"]
    assert api.events(stack)[-1]["resource_status"] == "DELETE_COMPLETE"
    assert_error(api.get("/stacks/shop"), 404)
    assert_error(api.delete(stack), 404)
    create_and_wait(api, name="shop")


def test_only_one_of_concurrent_creates_with_the_same_name_succeeds(api):
    def create(_):
        return api.post("/stacks", json={"stack_name": "same", "template": template()}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(create, range(8))) == [201] + [409] * 7


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"template": VERSION_LINE + "resources:\n  a: b: c\n"}, ["template:3:7", "not valid YAML"]),
        (
            {"template": VERSION_LINE + "resources:\n  a: {type: OS::Heat::Nothing}\n"},
            ["template:3:13", 'the type "OS::Heat::Nothing" is unknown'],
        ),
        (
            {
                "template": VERSION_LINE
                + "resources:\n"
                + DEPENDENT_LINE % ("a", "b")
                + DEPENDENT_LINE % ("b", "a")
            },
            ["template:3:", 'cycle: "a" -> "b" -> "a"'],
        ),
        (
            {"template": VERSION_LINE + "parameters:\n  size: {type: number}\n"},
            ["template:3:", '"size"', "no value is given"],
        ),
        ({"parameters": {"valeu": "x"}}, ["valeu", '"value"']),
        ({"template": None}, ["template"]),
        ({"stack_name": "1st"}, ["1st", "letter"]),
        ({"stack_name": "name\n"}, ["letter"]),
        ({"stack_name": None}, ["stack_name"]),
        ({"timeout_mins": -1}, ["timeout_mins"]),
        ({"disable_rollback": "perhaps"}, ["disable_rollback"]),
        ({"tags": ["a,b"]}, ["comma"]),
        ({"files": []}, ["files"]),
        ({"files_container": "bucket"}, ["files_container"]),
        ({"converge": True}, ["converge"]),
        ({"adopt_stack_data": "{}"}, ["adopt_stack_data", "template"]),
    ],
)
def test_a_bad_create_names_its_cause_and_stores_nothing(stoker, api, fields, words):
    assert_error(
        api.post("/stacks", json={"stack_name": "bad", "template": echo_template()} | fields), 400, *words
    )
    assert not sql(stoker.settings.database_url, "SELECT FROM roots WHERE project = $1", api.project)


def test_a_template_error_includes_structured_diagnostics(api):
    text = "heat_template_version: 2021-04-16\nresources:\n  a:\n    type: OS::Heat::Non\n"
    error = assert_error(
        api.post("/stacks", json={"stack_name": "bad", "template": text}), 400, "OS::Heat::None"
    )
    assert [item["line"] for item in error["diagnostics"]] == [4]


def test_put_replaces_and_patch_merges(api):
    other = {"other": {"type": "string", "default": "unset"}}
    stack = create_and_wait(
        api, echo_template(**other), parameters={"value": "1", "other": "2"}, tags=["t"], timeout_mins=7
    )

    def after(method, **body):
        assert api.request(method, stack, json=body).status_code == 202
        shown = api.wait(stack, "UPDATE_COMPLETE")
        return (
            shown["parameters"]["value"],
            shown["parameters"]["other"],
            shown["tags"],
            shown["timeout_mins"],
        )

    assert after("PATCH", parameters={"value": "3"}) == ("3", "2", ["t"], 7)
    assert after("PATCH", clear_parameters=["other"], tags="u") == ("3", "unset", ["u"], 7)
    assert after("PUT", template=echo_template(**other)) == ("default", "unset", [], 7)


def test_concurrent_patches_through_two_servers_are_all_applied(stoker, make_stoker, api):
    keys = {name: getattr(stoker.settings, name) for name in ("database_url", "encryption_keys")}
    second = make_stoker(services=("api",), **keys)
    names = [f"p{number}" for number in range(8)]
    stack = create_and_wait(api, echo_template(**{name: {"type": "string", "default": ""} for name in names}))
    urls = [api.url, api.url.replace(stoker.root_url, second.root_url)]

    def patch(number):
        api.request_json("PATCH", urls[number % 2] + stack, {"parameters": {names[number]: "set"}})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(patch, range(8)))

    assert api.request_json("GET", f"{stack}/environment")["parameters"] == dict.fromkeys(names, "set")


def test_a_patch_after_a_rollback_builds_on_the_good_revision(api):
    stack = create_and_wait(api, parameters={"value": "good"})
    api.update(stack, template({"b": fake_resource(fail=True)}), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")

    api.request_json("PATCH", stack, {})

    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(stack) == {"out": "good"}


def test_an_immutable_parameter_cannot_change(api):
    stack = create_and_wait(
        api, echo_template(zone={"type": "string", "immutable": True}), parameters={"zone": "a"}
    )
    error = assert_error(api.patch(stack, json={"parameters": {"zone": "b"}}), 400, "zone", "immutable")
    assert error["type"] == "ImmutableParameterModified"
    assert api.show(stack)["stack_status"] == "CREATE_COMPLETE"


def test_only_a_delete_makes_a_stack_refuse_an_update(api):
    hooks = {"resource_registry": {"resources": {"a": {"hooks": "pre-delete"}}}}
    stack = api.create(echo_template(), environment=PAUSE_AT_A)
    api.update(stack, echo_template(), environment=hooks)
    api.wait(stack, "UPDATE_COMPLETE")
    api.run_action(stack, "suspend")
    api.wait(stack, "SUSPEND_COMPLETE")
    api.update(stack, echo_template(), environment=hooks)
    api.wait(stack, "UPDATE_COMPLETE")

    api.delete_stack(stack)

    assert_error(api.put(stack, json={"template": echo_template()}), 400, "being deleted")


def test_an_accepted_request_shows_before_any_planner_reads_it(make_stoker):
    api = make_stoker(services=("api",)).api
    stack = api.create(echo_template() | {"description": "first"}, parameters={"value": "v"})
    shown = api.show(stack)
    assert (shown["stack_status"], shown["description"]) == ("CREATE_IN_PROGRESS", "first")
    assert shown["parameters"]["value"] == "v"

    response = api.patch(stack, json={"parameters": {"value": "w"}})

    assert (response.headers["Stoker-Operation"], response.headers["Stoker-Sequence"]) == ("2", "0")
    assert [
        row["id"] for row in api.request_json("GET", "/stacks", status="UPDATE_IN_PROGRESS")["stacks"]
    ] == [shown["id"]]
    assert api.request_json("GET", f"{stack}/environment")["parameters"] == {"value": "w"}


def test_the_template_files_and_environment_are_returned_as_sent(api):
    fields = tree_request()
    stack = create_and_wait(api, **fields, environment={"parameter_defaults": {"unused": 1}})
    assert api.request_json("GET", f"{stack}/template") == fields["template"]
    assert api.request_json("GET", f"{stack}/files") == fields["files"]
    assert api.request_json("GET", f"{stack}/environment")["parameter_defaults"] == {"unused": 1}


def test_a_nested_stack_is_shown_like_a_root_stack(api):
    fields = tree_request()
    stack = create_and_wait(api, **fields, timeout_mins=9)
    group, leaf = nested_stack(api, stack, "web.nodes"), nested_stack(api, stack, "web.nodes.0")

    assert (api.show(leaf)["parent"], api.show(leaf)["timeout_mins"]) == (api.show(group)["id"], 9)
    assert api.show(leaf.rpartition("/")[0])["id"] == api.show(leaf)["id"]
    assert api.request_json("GET", f"{leaf}/template") == json.loads(fields["files"]["leaf.yaml"])
    assert api.request_json("GET", f"{leaf}/environment")["parameters"] == {"value": "deep"}
    assert list(api.request_json("GET", f"{group}/template")["resources"]) == ["0", "1"]


def test_a_nested_stack_can_be_patched_and_deleted_alone(api):
    stack = create_and_wait(api, **tree_request())
    leaf = nested_stack(api, stack, "web.nodes.0")

    for body in ({}, {"parameters": {"value": "own"}}, {}):
        api.request_json("PATCH", leaf, body)
        api.wait(leaf, "UPDATE_COMPLETE")
    assert (api.outputs(leaf), api.outputs(nested_stack(api, stack, "web.nodes.1"))) == (
        {"out": "own"},
        {"out": "deep"},
    )

    api.delete_stack(leaf)
    api.wait(leaf, "DELETE_COMPLETE")
    assert api.show(stack)["stack_status"] == "CREATE_COMPLETE"
    api.request_json("PATCH", stack, {})
    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(nested_stack(api, stack, "web.nodes.0")) == {"out": "deep"}


def test_a_nested_stack_that_is_updated_alone_keeps_its_facade(api):
    child = echo_template() | {
        "outputs": {"out": {"value": [{"resource_facade": "metadata"}, {"get_param": "value"}]}}
    }
    parent = template({"child": {"type": "child.yaml", "metadata": {"role": "web"}}})
    inner = nested_stack(api, create_and_wait(api, parent, files={"child.yaml": json.dumps(child)}), "child")

    for method, body in (("PATCH", {}), ("PUT", {"template": child}), ("PATCH", {})):
        api.request_json(method, inner, body | {"parameters": {"value": method}})
        api.wait(inner, "UPDATE_COMPLETE")
        assert api.outputs(inner) == {"out": [{"role": "web"}, method]}


def test_a_direct_update_of_a_group_is_refused_and_changes_nothing(api):
    group = nested_stack(api, create_and_wait(api, **tree_request()), "web.nodes")
    assert_error(api.patch(group, json={}), 400, "is a group", "Update the stack that defines it")
    assert api.show(group)["stack_status"] == "CREATE_COMPLETE"


def test_a_refused_update_of_a_nested_stack_masks_what_its_parent_hides(api):
    child = {"type": "child.yaml", "properties": {"value": {"get_param": "key"}}}
    parent = template({"child": child}, parameters={"key": {"type": "string", "hidden": True}})
    stack = create_and_wait(
        api, parent, files={"child.yaml": json.dumps(echo_template())}, parameters={"key": "open sesame"}
    )
    wrong = echo_template() | {"resources": {"a": fake_resource(wait_secs={"get_param": "value"})}}

    response = api.patch(nested_stack(api, stack, "child"), json={"template": wrong})

    assert_error(response, 400, "wait_secs", "******")
    assert "sesame" not in response.text


def test_a_group_member_whose_name_has_a_slash_is_refused(api):
    properties = {"config": "any", "servers": {"rack/1": "any"}}
    group = template({"all": {"type": "OS::Heat::SoftwareDeploymentGroup", "properties": properties}})
    assert_error(api.post("/stacks", json={"stack_name": "s", "template": group}), 400, '"rack/1"', 'no "/"')


def test_an_abandoned_tree_can_be_adopted(api):
    def ids(stack):
        rows = api.request_json("GET", f"{stack}/resources", nested_depth=9, type="TestResource")["resources"]
        return {row["path"]: row["physical_resource_id"] for row in rows}

    stack = create_and_wait(api, **tree_request())
    before, export = ids(stack), api.request_json("GET", f"{stack}/export")

    assert api.request_json("DELETE", f"{stack}/abandon") == export
    api.wait(stack, "DELETE_COMPLETE")
    adopted = api.create(None, adopt_stack_data=json.dumps(export))

    api.wait(adopted, "ADOPT_COMPLETE")
    assert ids(adopted) == before and len(before) == 3


def test_a_stack_in_progress_cannot_be_abandoned(api):
    """Its export would miss the objects that are still being created."""
    assert_error(
        api.delete(f"{api.create(echo_template(), environment=PAUSE_AT_A)}/abandon"),
        409,
        "CREATE_IN_PROGRESS",
    )


def test_a_stack_whose_last_action_still_runs_cannot_be_abandoned(api):
    stack = api.create(template({"slow": fake_resource(wait_secs=-1)}))
    api.wait_resource(stack, "slow", "CREATE_IN_PROGRESS")
    api.run_action(stack, "cancel_without_rollback")
    api.wait(stack, "CREATE_FAILED")

    assert_error(api.delete(f"{stack}/abandon"), 409, "slow")
    api.delete_stack(stack)


def test_an_export_names_replaced_objects_that_still_exist(api):
    stack = create_and_wait(api, template({"a": fake_resource("old"), "b": fake_resource(depends_on="a")}))
    old = api.resources(stack)["a"]["physical_resource_id"]
    api.update(
        stack,
        template({"a": fake_resource("new", update_replace=True), "b": fake_resource("y", "a", fail=True)}),
    )
    api.wait(stack, "UPDATE_FAILED")

    assert api.request_json("GET", f"{stack}/export")["resources"]["a"]["replaced_ids"] == [old]


def test_patches_of_a_nested_stack_accumulate_while_they_wait_for_the_root(api):
    child = json.dumps(echo_template(other={"type": "string", "default": ""}))
    parent = template({"child": {"type": "child.yaml"}, "a": fake_resource(depends_on=["child"])})
    stack = api.create(parent, files={"child.yaml": child}, environment=PAUSE_AT_A)
    api.wait_resource(stack, "child", "CREATE_COMPLETE")
    inner = nested_stack(api, stack, "child")

    for name in ("value", "other"):
        api.request_json("PATCH", inner, {"parameters": {name: "set"}})
        eventually(lambda: "Waiting" in api.show(inner)["stack_status_reason"], "the planner to read it")

    assert api.request_json("GET", f"{inner}/environment")["parameters"] == {"value": "set", "other": "set"}
