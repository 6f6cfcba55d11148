"""A value of an unexpected type is refused or converted before it is stored.

Stored rows are typed, so a planner could not load a row that had such a value, and would quarantine its tree.
"""

import json

import pytest

from tests.api.helpers import assert_error, fake_resource
from tests.support.client import template
from tests.support.servers import sql

FAKE = {"type": "OS::Heat::TestResource"}
SCALING_GROUP = {
    "type": "OS::Heat::AutoScalingGroup",
    "properties": {"min_size": 1, "max_size": 2, "resource": FAKE},
}
RESOURCE_GROUP = {"type": "OS::Heat::ResourceGroup", "properties": {"count": 1, "resource_def": FAKE}}
ODD_TEXT = "nul \0, half \ud800"
"""PostgreSQL's text cannot contain a NUL, and UTF-8 cannot encode a lone surrogate."""

ODD_YAML = """
heat_template_version: 2021-04-16
description: 5
parameters:
  7: {type: string, default: 8, description: [a list]}
resources:
  1: {type: OS::Heat::TestResource, description: 2, metadata: {3: 4}}
  1.5: {type: OS::Heat::TestResource, description: {a: map}, depends_on: "1"}
  true: {type: OS::Heat::TestResource, external_id: 2020-01-01}
  null: {type: child.yaml}
outputs:
  9: {value: {get_resource: "null"}, description: 10}
  false: {value: 1, description: {a: map}}
"""
ODD_CHILD_YAML = """
heat_template_version: 2021-04-16
description: [a list]
outputs:
  OS::stack_id: {value: 11}
"""


def post_stack(api, name, **fields):
    """Send a create. The standard library's encoder is used, because it can escape a lone surrogate."""
    return api.post("/stacks", content=json.dumps({"stack_name": name, **fields}))


def adopt_request(definitions, resources):
    return {"adopt_stack_data": {"template": template(definitions), "resources": resources}}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"resource_id": 5}, ["resource_id", "`int`"]),
        ({"resource_id": "id", "resource_data": [1]}, ["resource_data", "`array`"]),
        ({"resource_id": "id", "resource_data": "null"}, ["resource_data", "`str`"]),
        ({"resources": ["a"]}, ["$.resources", "`array`"]),
        ({"resources": "null"}, ["$.resources", "`str`"]),
        ({"type": 5}, ["$.type", "`int`"]),
        ("id", ["`object`", "`str`"]),
    ],
    ids=json.dumps,
)
@pytest.mark.parametrize("path", ["web", "web.nodes.0"])
def test_adopt_data_of_the_wrong_type_gets_a_400_that_names_the_place(api, path, entry, words):
    resources = entry
    for name in reversed(path.split(".")):
        resources = {"resources": {name: resources}}
    export = {"template": template({"web": FAKE}), **resources}

    for data in (export, json.dumps(export)):
        response = post_stack(api, "adopted", adopt_stack_data=data)
        assert_error(response, 400, "adopt_stack_data", f'"{path}"', *words)

    assert api.request_json("GET", "/stacks") == {"stacks": []}


@pytest.mark.parametrize("name", ["a/b", "", ".."])
def test_adopt_data_with_an_invalid_member_name_gets_a_400(api, name):
    request = adopt_request({"group": SCALING_GROUP}, {"group": {"resources": {name: {"resource_id": "id"}}}})

    assert_error(post_stack(api, "adopted", **request), 400, f'"group.{name}"', "a name")


@pytest.mark.parametrize("value", [5, 1.5, True, ["id"], {"id": 1}], ids=json.dumps)
def test_an_external_id_that_is_not_text_gets_a_400(api, value):
    parameters = {"ids": {"type": "json", "default": {"a": value}}}
    for external_id in (value, {"get_param": ["ids", "a"]}):
        definition = template({"a": FAKE | {"external_id": external_id}}, parameters=parameters)

        assert_error(post_stack(api, "external", template=definition), 400, '"a"', "external_id", "string")


def test_a_new_planner_can_load_stacks_with_odd_names_descriptions_and_ids(make_stoker):
    stoker = make_stoker(pools=("default",))
    api = stoker.api
    odd_text_template = template(
        {ODD_TEXT: fake_resource(), "external": FAKE | {"external_id": ODD_TEXT, "description": ODD_TEXT}},
        description=ODD_TEXT,
        outputs={ODD_TEXT: {"value": 1, "description": ODD_TEXT}},
    )
    odd_export = {
        "scaling": {"resources": {"5": {"resource_id": ODD_TEXT}}, "resource_data": {"names": 7}},
        "group": {"resources": {"0": {"resource_id": "id"}}, "resource_data": {"skip": [1, [2]]}},
        "plain": {"resource_id": None, "action": [1], "resource_data": {"value": [5], "names": 3}},
    }
    requests = {
        "yaml": {"template": ODD_YAML, "files": {"child.yaml": ODD_CHILD_YAML}},
        "text": {"template": odd_text_template},
        "adopted": adopt_request(
            {"scaling": SCALING_GROUP, "group": RESOURCE_GROUP, "plain": FAKE}, odd_export
        ),
    }
    for name, request in requests.items():
        response = post_stack(api, name, **request)
        assert response.status_code == 201, response.text
        api.wait(f"/stacks/{name}")

    stoker.stop()
    stoker.start()

    for name in requests:
        api.request_json("PATCH", api.show(f"/stacks/{name}")["links"][0]["href"], {})
        api.wait(f"/stacks/{name}", "UPDATE_COMPLETE")
    assert not sql(stoker.settings.database_url, "SELECT FROM roots WHERE quarantine_reason IS NOT NULL")
    resources = api.resources("/stacks/yaml")
    assert sorted(resources) == ["1", "1.5", "null", "true"]
    assert resources["true"]["physical_resource_id"] == "2020-01-01"
    assert api.show("/stacks/yaml")["description"] == "5"
    assert api.outputs("/stacks/yaml") == {"9": 11, "false": 1}
