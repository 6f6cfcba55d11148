"""The details of Heat's answers that its clients, and programs built on them, rely on."""

import json
from datetime import UTC, datetime

import httpx
import pytest

from tests.api.helpers import assert_error, create_and_wait, fake_resource, scaling_template, tree_request
from tests.support.client import template


def test_the_health_check_needs_no_token(stoker):
    statuses = [
        httpx.request(method, f"{stoker.root_url}/healthcheck").status_code for method in ("GET", "HEAD")
    ]
    assert statuses == [200, 200]


def test_an_admin_finds_another_projects_stack_by_its_id_but_not_by_its_name(stoker, api):
    stack, admin = create_and_wait(api), stoker.api
    _, name, id = stack.rsplit("/", 2)

    assert admin.show(stack)["id"] == admin.show(f"/stacks/{id}")["id"] == id
    assert admin.request_json("GET", f"{stack}/resources")["resources"][0]["resource_name"] == "a"
    assert_error(admin.get(f"/stacks/{name}"), 404, f"The Stack ({name}) could not be found.")


def test_a_scaling_groups_metadata_says_when_its_cooldown_ends(api, reader):
    definition = scaling_template()
    definition["resources"]["group"]["properties"]["cooldown"] = 3600
    stack = create_and_wait(api, definition)

    for client in (api, reader):
        metadata = client.request_json("GET", f"{stack}/resources/group/metadata")["metadata"]
        (end,) = metadata["cooldown_end"]
        assert datetime.fromisoformat(end).replace(tzinfo=UTC) > datetime.now(UTC)
        assert metadata["scaling_in_progress"] is False


def test_a_creates_preview_has_heats_keys_and_names(api):
    request = tree_request() | {"stack_name": "shop"}
    request["template"]["resources"]["über"] = fake_resource(depends_on=["top"])

    top, [[[member], _]], last = api.request_json("POST", "/stacks/preview", request)["stack"]["resources"]

    assert (top["required_by"], top["attributes"], top["creation_time"]) == (["über"], {"output": None}, None)
    assert last["resource_identity"]["path"] == "/resources/über"
    assert (member["stack_name"], member["stack_identity"]["stack_id"]) == ("shop-web-nodes-0", "None")


def test_only_the_outputs_that_name_something_missing_fail(api):
    child = template({}, outputs={"good": {"value": 1}, "bad": {"value": {"get_param": "gone"}}})
    outputs = {key: {"value": {"get_attr": ["child", key]}} for key in ("good", "bad", "absent")}
    parent = template({"child": {"type": "child.yaml"}}, outputs=outputs)

    stack = create_and_wait(api, parent, "CREATE_COMPLETE", files={"child.yaml": json.dumps(child)})

    shown = {output["output_key"]: output for output in api.show(stack)["outputs"]}
    assert shown["good"]["output_value"] == 1
    assert shown["bad"]["output_error"] == "Error in child output bad: The Parameter (gone) was not provided."
    assert shown["absent"]["output_error"].startswith("The Referenced Attribute (child absent) is incorrect.")


NULL_MEMBER = {"type": "node.yaml", "properties": {"zone": None}}


@pytest.mark.parametrize(
    ("kind", "properties", "expected"),
    [
        ("AutoScalingGroup", {"min_size": 1, "max_size": 1, "resource": NULL_MEMBER}, ""),
        ("ResourceChain", {"resources": ["node.yaml"], "resource_properties": {"zone": None}}, ""),
        ("ResourceGroup", {"resource_def": NULL_MEMBER}, "fallback"),
    ],
)
def test_only_a_resource_group_drops_a_members_null_property(api, kind, properties, expected):
    parameters = {"zone": {"type": "string", "default": "fallback"}}
    node = template({}, parameters=parameters, outputs={"zone": {"value": {"get_param": "zone"}}})
    group = {"type": f"OS::Heat::{kind}", "properties": properties}
    parent = template({"g": group}, outputs={"zone": {"value": {"get_attr": ["g", "resource.0.zone"]}}})

    stack = create_and_wait(api, parent, "CREATE_COMPLETE", files={"node.yaml": json.dumps(node)})

    assert api.outputs(stack) == {"zone": expected}


def test_validate_lists_the_roots_nested_files_and_leaves_deeper_properties_to_the_create(api):
    middle = template({"leaf": {"type": "leaf.yaml", "properties": {"extra": 1}}})
    files = {"middle.yaml": json.dumps(middle), "leaf.yaml": json.dumps(template({}))}
    request = {"template": template({"middle": {"type": "middle.yaml"}}), "files": files}

    registry = api.request_json("POST", "/validate", request)["Environment"]["resource_registry"]

    assert registry == {"middle.yaml": "middle.yaml", "resources": {}}
    assert_error(api.post("/stacks", json=request | {"stack_name": "s"}), 400, "Unknown Property extra")
