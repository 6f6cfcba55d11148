"""Tests of parameters: conversion, constraints, defaults, hidden values and immutability."""

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.validation.validate import check_immutable
from stoker_hot.values import same
from tests.hot.helpers import (
    diagnostics,
    errors,
    hot_template,
    only_error,
    root_scope,
    template_set,
    value_resource,
    warnings,
)


def template_with_parameter(kind, *constraints, **keys):
    """Return a template that declares one parameter, `p`, with this type, constraints and other keys."""
    return hot_template(parameters={"p": {"type": kind, "constraints": list(constraints), **keys}})


@pytest.mark.parametrize(
    ("kind", "given", "expected", "shown"),
    [
        ("string", 5, "5", "5"),
        ("string", False, "False", "False"),
        ("number", "2", 2, "2"),
        ("number", "2.0", 2.0, "2.0"),
        ("boolean", "Y", True, "True"),
        ("boolean", 0, False, "False"),
        ("comma_delimited_list", "a, b", ["a", " b"], "a, b"),
        ("comma_delimited_list", "", [], ""),
        ("comma_delimited_list", [1, "a,b"], ["1", "a,b"], "1,a,b"),
        ("json", '{"a": null}', {"a": None}, '{"a": null}'),
        ("json", "", "", '""'),
    ],
)
def test_a_given_value_takes_its_parameters_type(kind, given, expected, shown):
    scope = root_scope(template_with_parameter(kind), parameters={"p": given})
    assert same(scope.parameters["p"], expected)
    assert scope.masked_parameters() == {
        "p": shown,
        "OS::stack_id": "the-id",
        "OS::stack_name": "shop",
        "OS::project_id": "acme",
    }


@pytest.mark.parametrize(
    ("kind", "given"),
    [
        ("number", "x"),
        ("number", "nan"),
        ("boolean", "2"),
        ("json", "{"),
        ("json", "[1e999]"),
        ("comma_delimited_list", 1),
        ("string", None),
    ],
)
def test_a_wrong_or_missing_value_is_refused_by_name(kind, given):
    assert only_error(template_with_parameter(kind), parameters={"p": given}).message.startswith(
        'parameter "p": '
    )


@pytest.mark.parametrize(
    ("kind", "constraint", "good", "bad"),
    [
        ("number", {"range": {"min": 1, "max": "3"}}, 3, 3.5),
        ("number", {"modulo": {"step": 2, "offset": 1}}, 7, 8),
        ("number", {"allowed_values": ["1", 2]}, 1, 3),
        ("string", {"allowed_values": [1, "a"]}, "1", "A"),
        ("string", {"length": {"max": 2}}, "ab", "abc"),
        ("json", {"length": {"min": 1}}, {"a": 1}, {}),
        ("comma_delimited_list", {"allowed_values": ["a", "b"]}, "b,a", "a,c"),
        ("string", {"allowed_pattern": "[a-z]+"}, "abc", "abc1"),
        ("string", {"allowed_pattern": "(?=.*[0-9])([a-z0-9]{2})+"}, "abc1", "abcd"),
        *(
            ("string", {"custom_constraint": name}, good, bad)
            for name, good, bad in [
                ("ip_addr", "fe80::1", "10.0.0.256"),
                ("net_cidr", "10.0.0.0/24", "10.0.0.0"),
                ("ip_or_cidr", "10.0.0.1", "10.0.0.0/33"),
                ("mac_addr", "fa:16:3e:00:00:01", "fa:16:3e:00:00"),
                ("iso_8601", "2030-01-31T12:00:00Z", "tomorrow"),
                ("cron_expression", "*/5 * * * *", "61 * * * *"),
                ("timezone", "Europe/Dublin", "../passwd"),
                ("dns_name", "a.example.", "-a.example"),
                ("rel_dns_name", "a.example", "a.example."),
                ("dns_domain", "example.", "example"),
                ("json_string", "false", "{"),
            ]
        ),
    ],
)
def test_a_constraint_accepts_a_good_value_and_refuses_a_bad_one(kind, constraint, good, bad):
    assert warnings(template_with_parameter(kind, constraint), parameters={"p": good}) == []
    assert (
        "is not allowed"
        in only_error(template_with_parameter(kind, constraint), parameters={"p": bad}).message
    )


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (template_with_parameter("strng"), 'Did you mean "string"?'),
        (template_with_parameter("string", {"range": {"min": 1}}), "does not apply"),
        (template_with_parameter("string", {"allowed_pattern": "("}), "not a regular expression"),
        (template_with_parameter("number", {"modulo": {"step": 0, "offset": 0}}), "nearer to 0"),
        (template_with_parameter("string", defualt=1), 'Did you mean "default"?'),
        (template_with_parameter("string", tags=["a"]) | hot_template("pike"), '"tags" is not a key'),
        (
            template_with_parameter("string", {"custom_constraint": "ip_adr"}, default="a"),
            'Did you mean "ip_addr"?',
        ),
        (
            template_with_parameter("string") | {"parameter_groups": [{"parameters": ["p", "p"]}]},
            "grouped twice",
        ),
        (
            template_with_parameter("string") | {"parameter_groups": [{"parameters": ["q"]}]},
            "not a parameter",
        ),
        (
            template_with_parameter("string") | {"resources": {"p": value_resource()}},
            "a parameter has the same name",
        ),
    ],
)
def test_a_wrong_declaration_is_refused(template, cause):
    assert cause in str(only_error(template, partial=True))


def test_a_constraints_description_is_the_message():
    template = template_with_parameter(
        "string", {"length": {"min": 3}, "description": "Use three letters."}, default="a"
    )
    assert only_error(template).message.endswith("Use three letters.")


def test_a_cloud_constraint_is_checked_if_installed_and_otherwise_skipped():
    template = template_with_parameter("string", {"custom_constraint": "cloud.flavor"}, default="tiny")
    assert "is skipped" in warnings(template)[0].message
    assert only_error(
        template, constraints={"cloud.flavor": lambda name: f"no {name} here"}
    ).message.endswith("no tiny here")


def test_parameters_override_parameter_defaults_which_override_the_default():
    template, defaults = (
        template_with_parameter("string", default="own"),
        {"parameter_defaults": {"p": "shared"}},
    )
    assert root_scope(template, parameters={"p": None}).parameters["p"] == "own"
    assert root_scope(template, environment=defaults).parameters["p"] == "shared"
    assert root_scope(template, environment=defaults, parameters={"p": "given"}).parameters["p"] == "given"


def test_an_undeclared_parameter_is_refused_with_a_suggestion():
    error = only_error(
        hot_template(parameters={"size": {"type": "number", "default": 1}}), parameters={"sise": 2}
    )
    assert (error.kind, error.suggestion) == ("UnknownUserParameter", 'Did you mean "size"?')


def test_no_diagnostic_shows_a_hidden_value():
    text = """heat_template_version: rocky
parameters:
  p: {type: string, hidden: true, default: 'hun"ter2'}
  q: {type: number, hidden: true, default: swordfish}
resources:
  a: {type: Test::Disk, properties: {size: {get_param: p}}}
  b: {type: b.yaml, properties: {plain: {get_param: p}}}
"""
    inner = hot_template(
        parameters={"plain": {"type": "string"}},
        resources={"c": {"type": "Test::Disk", "properties": {"size": {"get_param": "plain"}}}},
    )
    found = diagnostics(text, files={"b.yaml": inner})
    assert len(found) == 3
    assert "ter2" not in repr(found) and "swordfish" not in repr(found)


def test_an_immutable_parameter_may_be_restated_but_not_changed():
    template = template_with_parameter("number", immutable=True, default=1)
    check_immutable(template_set(template), template_set(template, parameters={"p": "1"}))
    with pytest.raises(TemplateError, match='"p": it is immutable'):
        check_immutable(template_set(template), template_set(template, parameters={"p": 2}))


def test_a_partial_validation_needs_no_values():
    template = template_with_parameter("number") | {"resources": {"a": value_resource({"get_param": "p"})}}
    assert errors(template, partial=True) == []
    assert only_error(template).kind == "UserParameterMissing"
