"""Tests of finding the attributes that templates may read, which selects the `on_request` attributes."""

import json

import pytest

from tests.hot.helpers import hot_template, template_set


def template_reading(*arguments, **sections):
    return hot_template(outputs={"o": {"value": {"get_attr": ["server", *arguments]}}}, **sections)


READS_URLS = template_reading("console_urls")
READS_A_PARAMETER = template_reading({"get_param": "name"})
INLINE_STACK = {"type": "OS::Heat::Stack", "properties": {"template": json.dumps(READS_URLS)}}
CLOUDFORMATION = {
    "AWSTemplateFormatVersion": "2010-09-09",
    "Outputs": {"o": {"Value": {"Fn::GetAtt": ["server", "console_urls"]}}},
}


@pytest.mark.parametrize(
    "request_fields",
    [
        {"template": READS_URLS},
        {"template": CLOUDFORMATION},
        {"template": template_reading("resource.0.console_urls")},
        {"template": template_reading("attributes", "console_urls")},
        {"template": hot_template(), "files": {"nested.yaml": READS_URLS}},
        {"template": hot_template(resources={"stack": INLINE_STACK})},
        {"template": READS_A_PARAMETER, "parameters": {"name": "console_urls"}},
        {"template": READS_A_PARAMETER, "environment": {"parameter_defaults": {"all": "name,console_urls"}}},
    ],
)
def test_an_attribute_that_a_get_attr_can_name_is_found(request_fields):
    assert template_set(**request_fields).may_read_attribute("console_urls")


@pytest.mark.parametrize(
    "request_fields",
    [
        {"template": "heat_template_version: rocky  # console_urls"},
        {"template": template_reading("name", description="It does not read console_urls.")},
        {"template": hot_template(), "files": {"boot.sh": "echo console_urls"}},
        {"template": READS_A_PARAMETER, "parameters": {"name": "addresses"}},
    ],
)
def test_an_attribute_that_no_get_attr_can_name_is_not_found(request_fields):
    assert not template_set(**request_fields).may_read_attribute("console_urls")
