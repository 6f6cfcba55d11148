"""Tests of validating a tree of templates: what is refused, what is accepted, and what the errors say."""

import pytest

from tests.hot.helpers import (
    DISK,
    FakeResolver,
    diagnostics,
    disk_resource,
    errors,
    group_resource,
    hot_template,
    only_error,
    root_scope,
    value_resource,
    warnings,
)

SHOP_TEMPLATE = """heat_template_version: 2021-04-16
resources:
  database:
    type: db.yaml
"""
DB_TEMPLATE_WITH_TYPO = """heat_template_version: 2021-04-16
resources:
  disk: {type: OS::Heat::None}
  mount:
    type: OS::Heat::None
    properties:
      volume_id: { get_resource: dsik }
"""


def template_reading(attribute, resource, *path):
    """Return a template in which the resource `b` reads an attribute of `resource`, which is named `a`."""
    return hot_template(resources={"a": resource, "b": value_resource({"get_attr": ["a", attribute, *path]})})


def test_an_error_shows_the_location_the_cause_and_a_suggestion():
    assert str(
        only_error(SHOP_TEMPLATE, template_name="shop.yaml", files={"db.yaml": DB_TEMPLATE_WITH_TYPO})
    ).splitlines() == [
        'db.yaml:7:34: resource "mount": get_resource: this template has no resource "dsik"',
        "    7 |       volume_id: { get_resource: dsik }",
        "      |                                  ^^^^",
        '  Did you mean "disk" (line 3)?',
        '  Included from shop.yaml:3, resource "database".',
    ]


def test_an_error_in_a_template_sent_as_an_object_shows_the_path():
    error = only_error(hot_template(resources={"a": {"type": "OS::Heat::Valeu"}}))
    assert str(error).splitlines() == [
        'template: resources.a.type: resource "a": the type "OS::Heat::Valeu" is unknown',
        '  Did you mean "OS::Heat::Value"?',
    ]


def test_all_errors_come_at_once_and_each_only_once():
    resources = {
        "a": disk_resource(size="x", label={"get_param": "nope"}),
        "b": {"type": "Nope", "depends_on": "gone"},
        "c": {"type": "db.yaml"},
        "d": {"type": "db.yaml"},
    }
    assert {
        error.path
        for error in errors(
            hot_template(resources=resources, misspelt_section={}), files={"db.yaml": DB_TEMPLATE_WITH_TYPO}
        )
    } == {
        "misspelt_section",
        "resources.a.properties.size",
        "resources.a.properties.label.get_param",
        "resources.b.type",
        "resources.b.depends_on",
        "resources.mount.properties.volume_id.get_resource",
    }
    assert (
        len(
            errors(
                hot_template(resources={name: resources[name] for name in "cd"}),
                files={"db.yaml": DB_TEMPLATE_WITH_TYPO},
            )
        )
        == 1
    )


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (
            hot_template(
                resources={"a": value_resource(depends_on="b"), "b": value_resource({"get_resource": "a"})}
            ),
            '"a" -> "b" -> "a"',
        ),
        (hot_template(resources={"a": value_resource({"get_resource": "a"})}), '"a" -> "a"'),
        (
            hot_template(
                resources={"a": value_resource(condition=False), "b": value_resource({"get_resource": "a"})}
            ),
            "left out by its condition",
        ),
        (
            hot_template(
                resources={
                    "a": value_resource(),
                    "b": value_resource({"get_resource": {"get_resource": "a"}}),
                }
            ),
            "cannot come from another",
        ),
        (
            hot_template(
                resources={"a": value_resource(), "b": value_resource(external_id="x", depends_on="a")}
            ),
            "cannot depend on another",
        ),
        (
            hot_template(resources={"a": group_resource(value_resource()) | {"external_id": "x"}}),
            "cannot have an external_id",
        ),
        (hot_template(resources={"a/b": value_resource()}), 'no "/"'),
        (hot_template(resources={"..": value_resource()}), "clients drop from a URL"),
        (hot_template(resources={"a": {"type": "a.yml"}}), "must end in .yaml"),
        (hot_template(resources={"a": {"type": "a.yaml"}}), '"a.yaml" was not found'),
        (
            hot_template(resources={"a": value_resource(condition="prod")}, conditions={"prd": True}),
            'Did you mean "prd"?',
        ),
        (hot_template(conditions={"a": {"not": "a"}}), "depends on itself"),
        (hot_template(conditions={"a": {"get_resource": "a"}}), "cannot be used in a condition"),
        (hot_template("2016-04-08", conditions={}), "2016-10-14 or later"),
        (hot_template(outputs={"a": {"description": "b"}}), 'with the key "value"'),
        (hot_template(outputs={"a": {"value": {"get_attr": ["b", "x"]}}}), 'no resource "b"'),
        (template_reading("devise", disk_resource()), 'Did you mean "device"?'),
        (
            template_reading("devise", group_resource(disk_resource())),
            'a member of "a" has no attribute "devise"',
        ),
        (template_reading("resource.0.devise", group_resource(disk_resource())), 'no attribute "devise"'),
        (template_reading("attributes", group_resource(disk_resource()), "devise"), 'no attribute "devise"'),
        (
            hot_template(resources={"a": group_resource(disk_resource(size="x"))}),
            'member "0": property "size"',
        ),
    ],
)
def test_a_wrong_template_is_refused_with_the_cause(template, cause):
    assert cause in str(only_error(template))


@pytest.mark.parametrize(
    "template",
    [
        template_reading("show", disk_resource()),
        template_reading("anything", {"type": "OS::Heat::None"}),
        template_reading("device", group_resource(disk_resource())),
        template_reading("resource.1.device", group_resource(disk_resource())),
        hot_template(resources={"a": group_resource(disk_resource(size="x"), count=0)}),
        hot_template(resources={"a": disk_resource(size="x") | {"condition": False}}),
        hot_template(resources={"a": value_resource({"if": [True, 1, {"get_attr": "malformed"}]})}),
        hot_template(
            resources={"a": value_resource(), "b": disk_resource(size={"get_attr": ["a", "value"]})}
        ),
        hot_template(
            resources={
                f"r{n}": value_resource({"get_attr": [f"r{n + 1}", "value"]} if n < 5000 else 1)
                for n in range(5001)
            }
        ),
    ],
)
def test_what_heat_accepts_is_accepted(template):
    assert diagnostics(template) == []


def test_the_attributes_of_a_nested_template_are_checked():
    files = {"a.yaml": hot_template(resources={"d": disk_resource()}, outputs={"out": {"value": 1}})}
    nested = {"type": "a.yaml"}
    for attribute in ("out", "show", "resource.d", "resource.d.device"):
        assert diagnostics(template_reading(attribute, nested), files=files) == []
    for attribute in ("ouy", "resource.e", "resource.d.devise"):
        assert only_error(template_reading(attribute, nested), files=files).kind == "InvalidTemplateAttribute"
    template = hot_template(resources={"a": nested}, outputs={"o": {"value": {"get_attr": ["a", "ouy"]}}})
    assert warnings(template, files=files)[0].suggestion == 'Did you mean "out"?'


@pytest.mark.parametrize("function", ["get_param", "get_resource", "get_file"])
def test_an_output_that_names_something_missing_is_refused_only_if_a_resource_reads_it(function):
    child = hot_template(outputs={"o": {"value": {function: "nope"}}})
    nested, read, files = {"a": {"type": "a.yaml"}}, {"get_attr": ["a", "o"]}, {"a.yaml": child}

    assert len(warnings(child)) == 1
    assert [found.file for found in warnings(hot_template(resources=nested), files=files)] == ["a.yaml"]
    assert len(warnings(hot_template(resources=nested, outputs={"o": {"value": read}}), files=files)) == 2
    error = only_error(hot_template(resources=nested | {"b": value_resource(read)}), files=files)
    assert 'the output "o" of "a" cannot be evaluated' in error.message


def test_a_childs_parameters_are_checked_where_they_are_given():
    files = {"a.yaml": hot_template(parameters={"size": {"type": "number"}, "name": {"type": "string"}})}
    template = hot_template(resources={"a": {"type": "a.yaml", "properties": {"size": "big", "nmae": "x"}}})
    assert {(error.file, error.message) for error in errors(template, files=files)} == {
        ("template", 'resource "a": there is no parameter "nmae" in a.yaml'),
        ("template", 'resource "a": the parameter "size" of a.yaml: "big" is not a number'),
        (
            "template",
            'resource "a": the parameter "name" of a.yaml: no value is given, and it has no default',
        ),
    }


def test_only_unconditional_errors_count_under_an_unknown_condition():
    def template(resource):
        return hot_template(
            parameters={"on": {"type": "boolean"}},
            resources={"a": resource | {"condition": {"get_param": "on"}}},
        )

    assert errors(template(disk_resource(size=0)), partial=True) == []
    assert 'no property "sise"' in only_error(template(disk_resource(sise=1)), partial=True).message


def test_a_mapped_template_must_be_compatible_with_the_type_that_it_implements():
    def faults(parameters, outputs):
        files = {"a.yaml": hot_template(parameters=parameters, outputs=outputs)}
        request = {"files": files, "environment": {"resource_registry": {DISK.name: "a.yaml"}}}
        found = errors(hot_template(resources={"a": disk_resource()}), **request)
        return [error.message.partition(", but ")[2] for error in found if error.path.endswith(".type")]

    assert faults({"size": {"type": "number"}}, {"device": {"value": 1}}) == []
    assert faults({"label": {"type": "json", "default": {}}, "extra": {"type": "string"}}, {}) == [
        'has no parameter for the required property "size"',
        'its parameter "label" has the type json, not string',
        'requires the parameter "extra", which is not a property of that type',
        'has no output for the attribute "device"',
    ]


@pytest.mark.parametrize(
    ("typed", "meant"), [("get_atr", "get_attr"), ("get-param", "get_param"), ("str_repalce", "str_replace")]
)
def test_a_misspelt_function_name_warns(typed, meant):
    (warning,) = warnings(hot_template(resources={"a": value_resource([{typed: "x"}, {"filters": 1}])}))
    assert warning.suggestion == f'Did you mean "{meant}"?'


def test_a_suggestion_is_found_among_thousands_of_names():
    resources = {f"node-{n}": value_resource() for n in range(2000)} | {
        "database": value_resource(depends_on="databsae")
    }
    assert only_error(hot_template(resources=resources)).suggestion == 'Did you mean "database"?'


def test_control_characters_never_reach_a_message():
    text = str(only_error(hot_template(resources={"a\x1b[2J\ud800": {"type": "\x9b"}})))
    assert text.isprintable()


def test_a_lookalike_name_is_suggested_with_its_code_points():
    template = hot_template(
        resources={"caf\u00e9": value_resource(), "b": value_resource({"get_resource": "cafe\u0301"})}
    )
    assert "'caf\\xe9'? It looks the same as 'cafe\\u0301'" in only_error(template).suggestion


@pytest.mark.parametrize(
    "value",
    [{"get_param": "no"}, {"get_file": "no"}, {"get_attr": ["d", "no"]}, {"str_split": [",", "a", 5]}],
)
def test_a_fault_in_the_properties_of_a_none_resource_only_warns(value):
    template = hot_template(resources={"d": disk_resource(), "off": value_resource(value)})
    request = {"environment": {"resource_registry": {"OS::Heat::Value": "OS::Heat::None"}}}
    assert len(warnings(template, **request)) == 1
    scope = root_scope(template, **request)
    assert not any(scope.resolve(scope.resources["off"], FakeResolver()).properties.values())


def test_an_unknown_key_of_an_output_and_an_unknown_name_in_an_unused_condition_only_warn():
    template = hot_template(outputs={"o": {"value": 1, "label": "x"}}, conditions={"c": {"not": "gone"}})
    assert len(warnings(template)) == 2
