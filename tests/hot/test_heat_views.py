"""Tests of the API's views of templates, resource types and template versions."""

import pytest

from scripts import reference_pages
from stoker_converge.container_types.group_spec import sample_members
from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation import catalog_views
from stoker_hot.validation.heat_views import validation_response
from tests.hot.helpers import CATALOG, DISK, errors, group_resource, hot_template, template_set

# The local command type is invalid with only its defaults, so its generated template needs this value.
REQUIRED_DEFAULTS = {"parameter_defaults": {"create": ["true"]}}


def test_validate_describes_the_parameters_as_heat_does():
    rules = [{"range": {"min": 1}, "description": "One or more."}, {"allowed_values": [1, 2]}]
    parameters = {
        "size": {"type": "number", "default": 1, "constraints": rules, "tags": ["t"], "label": "Size"},
        "key": {"type": "string", "hidden": True, "description": "d"},
        "open": {"type": "json"},
    }
    groups = [{"label": "g", "parameters": ["size"]}]
    response = validation_response(
        template_set(hot_template(parameters=parameters, parameter_groups=groups), parameters={"key": "k"}),
        sample_members,
    )
    size = {
        "Type": "Number",
        "Description": "",
        "NoEcho": "false",
        "Label": "Size",
        "Default": 1,
        "Tags": ["t"],
    }
    assert response == {
        "Description": "No description",
        "Parameters": {
            "size": size | {"MinValue": 1, "AllowedValues": [1, 2], "ConstraintDescription": "One or more."},
            "key": {
                "Type": "String",
                "Description": "d",
                "NoEcho": "true",
                "Label": "key",
                "Value": "k",
            },
            "open": {"Type": "Json", "Description": "", "NoEcho": "false", "Label": "open"},
        },
        "ParameterGroups": groups,
        "Environment": {
            "parameters": {"key": "******"},
            "parameter_defaults": {},
            "resource_registry": {"resources": {}},
            "event_sinks": [],
        },
    }


def test_show_nested_includes_the_templates_inside_groups():
    template = hot_template(
        resources={"g": group_resource({"type": "a.yaml", "properties": {"p": "%index%"}})}
    )
    stack = template_set(
        template, files={"a.yaml": hot_template(description="inner", parameters={"p": {"type": "string"}})}
    )
    response = validation_response(stack, sample_members, show_nested=True)
    member = response["NestedParameters"]["g"]["NestedParameters"]["0"]
    assert (member["Type"], member["Description"], member["Parameters"]["p"]["Value"]) == (
        "a.yaml",
        "inner",
        "0",
    )
    assert "NestedParameters" not in validation_response(stack, sample_members)


def test_ignore_errors_allows_only_a_missing_cloud_type():
    absent, misspelt = (
        template_set(hot_template(resources={"a": {"type": kind}}))
        for kind in ("OS::Acme::Instance", "OS::Heat::Nope")
    )
    assert validation_response(absent, sample_members, ignore_errors=["99001"])["Parameters"] == {}
    for stack, codes in ((absent, []), (misspelt, ["99001"]), (absent, ["1"])):
        with pytest.raises(TemplateError):
            validation_response(stack, sample_members, ignore_errors=codes)


def test_a_type_schema_includes_nested_properties():
    schema = catalog_views.type_schema(DISK)
    assert schema["properties"]["parts"]["schema"]["*"]["schema"]["share"]["default"] == 1
    assert schema["properties"]["size"] == {
        "type": "integer",
        "required": True,
        "update_allowed": False,
        "immutable": False,
        "constraints": [{"range": {"min": 1}}],
    }
    assert list(schema["attributes"]) == ["device", "show"]


@pytest.mark.parametrize("syntax", ["hot", "cfn"])
def test_the_generated_template_of_every_type_is_valid(syntax):
    found = {
        name: errors(
            catalog_views.generated_template(schema, syntax), partial=True, environment=REQUIRED_DEFAULTS
        )
        for name, schema in CATALOG.items()
    }
    assert {name: [fault.message for fault in faults] for name, faults in found.items() if faults} == {}


def test_a_version_lists_exactly_its_functions():
    def names(version, **options):
        return {
            function["functions"]
            for function in catalog_views.template_functions(f"heat_template_version.{version}", **options)
        }

    assert names("2014-10-16") == {
        "get_attr",
        "get_file",
        "get_param",
        "get_resource",
        "list_join",
        "resource_facade",
        "str_replace",
        "Fn::Select",
    }
    assert names("ocata") - names("newton") == {"filter", "str_replace_strict"}
    assert names("newton", with_conditions=True) - names("newton") == {"equals", "not", "and", "or"}
    assert catalog_views.template_functions("nope") is None
    assert catalog_views.template_versions()[-1]["aliases"] == ["heat_template_version.wallaby"]


@pytest.mark.parametrize("path", reference_pages.PAGES, ids=lambda path: path.name)
def test_the_generated_pages_are_current(path):
    is_current = path.read_text() == reference_pages.PAGES[path]()
    assert is_current, "Run `uv run poe docs`"


def test_validate_never_shows_a_default_from_the_global_environment():
    parameters = {"p": {"type": "string", "default": "own"}, "n": {"type": "number"}}
    nested = {"type": "n.yaml", "properties": {"q": {"get_param": "p"}}}
    body = {
        "template": hot_template(parameters=parameters, resources={"child": nested}),
        "files": {"n.yaml": hot_template(parameters={"q": {"type": "string"}})},
    }
    defaults = {"p": "from-operator", "n": "from-operator"}
    operator = Bundle({}, environment={"parameter_defaults": defaults, "resource_registry": {}})
    bundle = bundle_from_request(body, global_environment=operator)

    view = validation_response(TemplateSet(bundle, CATALOG), sample_members, show_nested=True)

    assert view["Parameters"]["p"]["Default"] == "own"
    assert "from-operator" not in str(view)
