"""Tests that an error of the API begins with Heat's phrase, and goes on with Stoker's place and advice."""

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from tests.hot.helpers import disk_resource, errors, group_resource, hot_template, value_resource

NESTED = {"n": {"type": "n.yaml"}}


def api_message(template, **request):
    return TemplateError(errors(template, **request)).api_message


@pytest.mark.parametrize(
    ("sections", "phrase"),
    [
        ({"version": "soon"}, "The template version is invalid:"),
        ({"resorces": {}}, "The template section is invalid: resorces"),
        ({"parameters": {"p": {"type": "string"}}}, "The Parameter (p) was not provided."),
        ({"parameters": {"p": {"type": "number", "default": "x"}}}, "Parameter 'p' is invalid:"),
        (
            {"resources": {"a": value_resource({"get_param": "p"})}},
            "Property error: : resources.a.properties.value: : The Parameter (p) was not provided.",
        ),
        (
            {"resources": {"a": disk_resource(size="x")}},
            "Property error: : resources.a.properties.size: : Value 'x' is not an integer",
        ),
        ({"resources": {"a": {"type": "No::Such"}}}, "The Resource Type (No::Such) could not be found."),
        ({"resources": {"a": disk_resource(sise=1)}}, "Unknown Property sise"),
        ({"resources": {"a": {"type": "OS::Heat::Value"}}}, "Property value not assigned"),
        (
            {"resources": {"a": value_resource(depends_on="b")}},
            'The specified reference "b" (in a) is incorrect.',
        ),
        ({"resources": {"a": value_resource(depends_on="a")}}, "Circular Dependency Found:"),
        (
            {"resources": {"a": disk_resource(), "b": value_resource({"get_attr": ["a", "x"]})}},
            "The Referenced Attribute (a x) is incorrect.",
        ),
    ],
)
def test_the_phrase_comes_before_the_diagnostics(sections, phrase):
    (error,) = errors(hot_template(**sections))
    assert TemplateError([error]).api_message == f"{phrase}\n{error}"
    assert "phrase" not in error.to_json()


def test_the_place_in_a_phrase_leads_through_groups_and_nested_templates():
    files = {"n.yaml": hot_template(resources={"d": disk_resource(size="x")})}
    message = api_message(hot_template(resources={"g": group_resource(NESTED["n"])}), files=files)
    assert (
        "resources.g<nested_stack>.resources.0<n.yaml>.resources.d: : Value 'x' is not an integer\n"
        in message
    )


def test_a_phrase_that_clients_compare_whole_is_the_whole_message():
    request = {
        "files": {"n.yaml": hot_template(parameters={"size": {"type": "number"}})},
        "environment": {"resource_registry": {"Test::Disk": "n.yaml"}},
    }
    message = api_message(hot_template(resources={"d": disk_resource()}), **request)
    assert message == "Attribute device for facade Test::Disk missing in provider"


@pytest.mark.parametrize("size", [{"get_param": "key"}, {"str_split": ["-", {"get_param": "key"}, 1]}])
def test_a_phrase_never_quotes_a_sensitive_value(size):
    parameters = {"key": {"type": "string", "hidden": True}}
    template = hot_template(parameters=parameters, resources={"d": disk_resource(size=size)})
    message = api_message(template, parameters={"key": "open-sesame"})
    assert "is not an integer" in message and "sesame" not in message
