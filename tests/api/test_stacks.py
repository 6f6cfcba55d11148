import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest

from tests.api.parts import HOLD, echo, item, made, nested, refused, tree
from tests.support.client import template
from tests.support.servers import sql
from tests.support.waiting import eventually

HEAD = "heat_template_version: 2021-04-16\n"
WAITING = "  %s: {type: OS::Heat::None, depends_on: %s}\n"


def test_discovery_needs_no_token(stoker):
    answer = httpx.get(stoker.root_url, trust_env=False)
    link = {"rel": "self", "href": f"{stoker.root_url}/v1/"}
    assert answer.status_code == 300
    assert answer.json() == {"versions": [{"id": "v1.0", "status": "CURRENT", "links": [link]}]}


def test_links_take_the_public_url_only_at_its_host(make_stoker):
    stoker = make_stoker(services=("api",), public_url="https://heat.example/orchestration")

    def link(**headers):
        return stoker.api.get(stoker.root_url, headers=headers).json()["versions"][0]["links"][0]["href"]

    assert link(Host="heat.example") == "https://heat.example/orchestration/v1/"
    assert link() == f"{stoker.root_url}/v1/"


def test_a_created_stack_is_shown_as_heat_shows_it(api):
    body = {"stack_name": "shop", "template": echo(), "parameters": {"value": "v"}, "tags": "a,b"}
    answer = api.post("/stacks", json=body | {"timeout_mins": "5", "disable_rollback": "False"})
    id = answer.json()["stack"]["id"]
    assert (answer.status_code, answer.headers["Location"]) == (201, f"{api.url}/stacks/shop/{id}")

    shown = api.wait(f"/stacks/shop/{id}")

    assert shown["parameters"]["value"] == "v" and shown["parameters"]["OS::stack_id"] == id
    assert shown["outputs"] == [
        {"output_key": "out", "output_value": "v", "description": "No description given"}
    ]
    assert (shown["tags"], shown["timeout_mins"], shown["disable_rollback"]) == (["a", "b"], 5, False)
    assert (shown["updated_time"], shown["parent"]) == (None, None)
    assert "outputs" not in api.request_json("GET", "/stacks/shop", resolve_outputs="False")["stack"]
    assert api.request_json("GET", "/stacks/shop/outputs/out")["output"]["output_value"] == "v"
    refused(api.get("/stacks/shop/outputs/other"), 404, "other")


def test_a_name_an_id_or_an_arn_redirects_and_keeps_the_query(api):
    stack = made(api, name="shop")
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
            answer = api.request(method, f"/stacks/{name}{rest}", follow_redirects=False)
            assert (answer.status_code, answer.headers["Location"]) == (302, f"{api.url}{stack}{rest}")
    refused(api.get(f"/stacks/other/{id}"), 404)


def test_a_deleted_stack_is_found_only_by_id_and_frees_its_name(api):
    stack = made(api, name="shop")
    assert (
        refused(api.post("/stacks", json={"stack_name": "shop", "template": echo()}), 409)["type"]
        == "StackExists"
    )

    api.delete_stack(stack)

    assert api.wait(stack, "DELETE_COMPLETE")["deletion_time"]
    assert api.events(stack)[-1]["resource_status"] == "DELETE_COMPLETE"
    refused(api.get("/stacks/shop"), 404)
    refused(api.delete(stack), 404)
    made(api, name="shop")


def test_of_many_creates_with_one_name_one_wins(api):
    def create(_):
        return api.post("/stacks", json={"stack_name": "same", "template": template()}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(create, range(8))) == [201] + [409] * 7


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"template": HEAD + "resources:\n  a: b: c\n"}, ["template:3:7", "not valid YAML"]),
        (
            {"template": HEAD + "resources:\n  a: {type: OS::Heat::Nothing}\n"},
            ["template:3:13", 'the type "OS::Heat::Nothing" is unknown'],
        ),
        (
            {"template": HEAD + "resources:\n" + WAITING % ("a", "b") + WAITING % ("b", "a")},
            ["template:3:", 'cycle: "a" -> "b" -> "a"'],
        ),
        (
            {"template": HEAD + "parameters:\n  size: {type: number}\n"},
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
    refused(api.post("/stacks", json={"stack_name": "bad", "template": echo()} | fields), 400, *words)
    assert not sql(stoker.settings.database_url, "SELECT FROM roots WHERE project = $1", api.project)


def test_diagnostics_come_as_data_too(api):
    text = "heat_template_version: 2021-04-16\nresources:\n  a:\n    type: OS::Heat::Non\n"
    error = refused(api.post("/stacks", json={"stack_name": "bad", "template": text}), 400, "OS::Heat::None")
    assert [item["line"] for item in error["diagnostics"]] == [4]


def test_put_replaces_and_patch_overlays(api):
    other = {"other": {"type": "string", "default": "unset"}}
    stack = made(api, echo(**other), parameters={"value": "1", "other": "2"}, tags=["t"], timeout_mins=7)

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
    assert after("PUT", template=echo(**other)) == ("default", "unset", [], 7)


def test_patches_sent_at_once_to_two_servers_all_count(stoker, make_stoker, api):
    keys = {name: getattr(stoker.settings, name) for name in ("database_url", "encryption_keys")}
    second = make_stoker(services=("api",), **keys)
    names = [f"p{number}" for number in range(8)]
    stack = made(api, echo(**{name: {"type": "string", "default": ""} for name in names}))
    urls = [api.url, api.url.replace(stoker.root_url, second.root_url)]

    def patch(number):
        api.request_json("PATCH", urls[number % 2] + stack, {"parameters": {names[number]: "set"}})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(patch, range(8)))

    assert api.request_json("GET", f"{stack}/environment")["parameters"] == dict.fromkeys(names, "set")


def test_a_patch_after_a_rollback_builds_on_the_good_revision(api):
    stack = made(api, parameters={"value": "good"})
    api.update(stack, template({"b": item(fail=True)}), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")

    api.request_json("PATCH", stack, {})

    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(stack) == {"out": "good"}


def test_an_immutable_parameter_cannot_change(api):
    stack = made(api, echo(zone={"type": "string", "immutable": True}), parameters={"zone": "a"})
    error = refused(api.patch(stack, json={"parameters": {"zone": "b"}}), 400, "zone", "immutable")
    assert error["type"] == "ImmutableParameterModified"
    assert api.show(stack)["stack_status"] == "CREATE_COMPLETE"


def test_only_a_delete_makes_a_stack_refuse_an_update(api):
    hooks = {"resource_registry": {"resources": {"a": {"hooks": "pre-delete"}}}}
    stack = api.create(echo(), environment=HOLD)
    api.update(stack, echo(), environment=hooks)
    api.wait(stack, "UPDATE_COMPLETE")
    api.run_action(stack, "suspend")
    api.wait(stack, "SUSPEND_COMPLETE")
    api.update(stack, echo(), environment=hooks)
    api.wait(stack, "UPDATE_COMPLETE")

    api.delete_stack(stack)

    refused(api.put(stack, json={"template": echo()}), 400, "being deleted")


def test_an_accepted_request_shows_before_any_planner_reads_it(make_stoker):
    api = make_stoker(services=("api",)).api
    stack = api.create(echo() | {"description": "first"}, parameters={"value": "v"})
    shown = api.show(stack)
    assert (shown["stack_status"], shown["description"]) == ("CREATE_IN_PROGRESS", "first")
    assert shown["parameters"]["value"] == "v"

    answer = api.patch(stack, json={"parameters": {"value": "w"}})

    assert (answer.headers["Stoker-Operation"], answer.headers["Stoker-Sequence"]) == ("2", "0")
    assert [
        row["id"] for row in api.request_json("GET", "/stacks", status="UPDATE_IN_PROGRESS")["stacks"]
    ] == [shown["id"]]
    assert api.request_json("GET", f"{stack}/environment")["parameters"] == {"value": "w"}


def test_the_definition_is_given_back(api):
    fields = tree()
    stack = made(api, **fields, environment={"parameter_defaults": {"unused": 1}})
    assert api.request_json("GET", f"{stack}/template") == fields["template"]
    assert api.request_json("GET", f"{stack}/files") == fields["files"]
    assert api.request_json("GET", f"{stack}/environment")["parameter_defaults"] == {"unused": 1}


def test_a_nested_stack_is_a_stack(api):
    fields = tree()
    stack = made(api, **fields, timeout_mins=9)
    group, leaf = nested(api, stack, "web.nodes"), nested(api, stack, "web.nodes.0")

    assert (api.show(leaf)["parent"], api.show(leaf)["timeout_mins"]) == (api.show(group)["id"], 9)
    assert api.show(leaf.rpartition("/")[0])["id"] == api.show(leaf)["id"]
    assert api.request_json("GET", f"{leaf}/template") == json.loads(fields["files"]["leaf.yaml"])
    assert api.request_json("GET", f"{leaf}/environment")["parameters"] == {"value": "deep"}
    assert list(api.request_json("GET", f"{group}/template")["resources"]) == ["0", "1"]


def test_a_nested_stack_can_be_patched_and_deleted_alone(api):
    stack = made(api, **tree())
    leaf = nested(api, stack, "web.nodes.0")

    for body in ({}, {"parameters": {"value": "own"}}, {}):
        api.request_json("PATCH", leaf, body)
        api.wait(leaf, "UPDATE_COMPLETE")
    assert (api.outputs(leaf), api.outputs(nested(api, stack, "web.nodes.1"))) == (
        {"out": "own"},
        {"out": "deep"},
    )

    api.delete_stack(leaf)
    api.wait(leaf, "DELETE_COMPLETE")
    assert api.show(stack)["stack_status"] == "CREATE_COMPLETE"
    api.request_json("PATCH", stack, {})
    api.wait(stack, "UPDATE_COMPLETE")
    assert api.outputs(nested(api, stack, "web.nodes.0")) == {"out": "deep"}


def test_a_nested_stack_that_is_updated_alone_keeps_its_facade(api):
    child = echo() | {
        "outputs": {"out": {"value": [{"resource_facade": "metadata"}, {"get_param": "value"}]}}
    }
    parent = template({"child": {"type": "child.yaml", "metadata": {"role": "web"}}})
    inner = nested(api, made(api, parent, files={"child.yaml": json.dumps(child)}), "child")

    for method, body in (("PATCH", {}), ("PUT", {"template": child}), ("PATCH", {})):
        api.request_json(method, inner, body | {"parameters": {"value": method}})
        api.wait(inner, "UPDATE_COMPLETE")
        assert api.outputs(inner) == {"out": [{"role": "web"}, method]}


def test_an_update_of_a_group_itself_is_refused_and_leaves_it_sound(api):
    group = nested(api, made(api, **tree()), "web.nodes")
    refused(api.patch(group, json={}), 400, "is a group", "Update the stack that defines it")
    assert api.show(group)["stack_status"] == "CREATE_COMPLETE"


def test_a_refused_update_of_a_nested_stack_masks_what_its_parent_hides(api):
    child = {"type": "child.yaml", "properties": {"value": {"get_param": "key"}}}
    parent = template({"child": child}, parameters={"key": {"type": "string", "hidden": True}})
    stack = made(api, parent, files={"child.yaml": json.dumps(echo())}, parameters={"key": "open sesame"})
    wrong = echo() | {"resources": {"a": item(wait_secs={"get_param": "value"})}}

    answer = api.patch(nested(api, stack, "child"), json={"template": wrong})

    refused(answer, 400, "wait_secs", "******")
    assert "sesame" not in answer.text


def test_a_member_needs_a_name_that_a_url_can_hold(api):
    properties = {"config": "any", "servers": {"rack/1": "any"}}
    group = template({"all": {"type": "OS::Heat::SoftwareDeploymentGroup", "properties": properties}})
    refused(api.post("/stacks", json={"stack_name": "s", "template": group}), 400, '"rack/1"', 'no "/"')


def test_an_abandoned_tree_can_be_adopted(api):
    def ids(stack):
        rows = api.request_json("GET", f"{stack}/resources", nested_depth=9, type="TestResource")["resources"]
        return {row["path"]: row["physical_resource_id"] for row in rows}

    stack = made(api, **tree())
    before, export = ids(stack), api.request_json("GET", f"{stack}/export")

    assert api.request_json("DELETE", f"{stack}/abandon") == export
    api.wait(stack, "DELETE_COMPLETE")
    adopted = api.create(None, adopt_stack_data=json.dumps(export))

    api.wait(adopted, "ADOPT_COMPLETE")
    assert ids(adopted) == before and len(before) == 3


def test_a_stack_in_progress_cannot_be_abandoned(api):
    """Its export would miss the objects that are still being made."""
    refused(api.delete(f"{api.create(echo(), environment=HOLD)}/abandon"), 409, "CREATE_IN_PROGRESS")


def test_a_stack_whose_last_action_still_runs_cannot_be_abandoned(api):
    stack = api.create(template({"slow": item(wait_secs=-1)}))
    api.wait_resource(stack, "slow", "CREATE_IN_PROGRESS")
    api.run_action(stack, "cancel_without_rollback")
    api.wait(stack, "CREATE_FAILED")

    refused(api.delete(f"{stack}/abandon"), 409, "slow")
    api.delete_stack(stack)


def test_an_export_names_replaced_objects_that_still_exist(api):
    stack = made(api, template({"a": item("old"), "b": item(depends_on="a")}))
    old = api.resources(stack)["a"]["physical_resource_id"]
    api.update(stack, template({"a": item("new", update_replace=True), "b": item("y", "a", fail=True)}))
    api.wait(stack, "UPDATE_FAILED")

    assert api.request_json("GET", f"{stack}/export")["resources"]["a"]["replaced_ids"] == [old]


def test_patches_of_a_nested_stack_add_up_while_they_wait_for_the_root(api):
    child = json.dumps(echo(other={"type": "string", "default": ""}))
    parent = template({"child": {"type": "child.yaml"}, "a": item(depends_on=["child"])})
    stack = api.create(parent, files={"child.yaml": child}, environment=HOLD)
    api.wait_resource(stack, "child", "CREATE_COMPLETE")
    inner = nested(api, stack, "child")

    for name in ("value", "other"):
        api.request_json("PATCH", inner, {"parameters": {name: "set"}})
        eventually(lambda: "Waiting" in api.show(inner)["stack_status_reason"], "the planner to read it")

    assert api.request_json("GET", f"{inner}/environment")["parameters"] == {"value": "set", "other": "set"}
