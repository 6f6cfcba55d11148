import pytest

from tests.hot.kit import DISK, diagnostics, disk, errors, group, hot, the_error, value, warnings

SHOP = """heat_template_version: 2021-04-16
resources:
  database:
    type: db.yaml
"""
DB = """heat_template_version: 2021-04-16
resources:
  disk: {type: OS::Heat::None}
  mount:
    type: OS::Heat::None
    properties:
      volume_id: { get_resource: dsik }
"""


def reading(attribute, resource, *path):
    return hot(resources={"a": resource, "b": value({"get_attr": ["a", attribute, *path]})})


def test_an_error_gives_the_place_the_cause_and_the_next_step():
    assert str(the_error(SHOP, template_name="shop.yaml", files={"db.yaml": DB})).splitlines() == [
        'db.yaml:7:34: resource "mount": get_resource: this template has no resource "dsik"',
        "    7 |       volume_id: { get_resource: dsik }",
        "      |                                  ^^^^",
        '  Did you mean "disk" (line 3)?',
        '  Included from shop.yaml:3, resource "database".',
    ]


def test_a_template_that_came_as_an_object_gives_the_path():
    error = the_error(hot(resources={"a": {"type": "OS::Heat::Valeu"}}))
    assert str(error).splitlines() == [
        'template: resources.a.type: resource "a": the type "OS::Heat::Valeu" is unknown',
        '  Did you mean "OS::Heat::Value"?',
    ]


def test_all_errors_come_at_once_and_each_only_once():
    resources = {
        "a": disk(size="x", label={"get_param": "nope"}),
        "b": {"type": "Nope", "depends_on": "gone"},
        "c": {"type": "db.yaml"},
        "d": {"type": "db.yaml"},
    }
    assert {it.path for it in errors(hot(resources=resources, output={}), files={"db.yaml": DB})} == {
        "output",
        "resources.a.properties.size",
        "resources.a.properties.label.get_param",
        "resources.b.type",
        "resources.b.depends_on",
        "resources.mount.properties.volume_id.get_resource",
    }
    assert len(errors(hot(resources={name: resources[name] for name in "cd"}), files={"db.yaml": DB})) == 1


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (hot(resources={"a": value(depends_on="b"), "b": value({"get_resource": "a"})}), '"a" -> "b" -> "a"'),
        (hot(resources={"a": value({"get_resource": "a"})}), '"a" -> "a"'),
        (
            hot(resources={"a": value(condition=False), "b": value({"get_resource": "a"})}),
            "left out by its condition",
        ),
        (
            hot(resources={"a": value(), "b": value({"get_resource": {"get_resource": "a"}})}),
            "cannot come from another",
        ),
        (
            hot(resources={"a": value(), "b": value(external_id="x", depends_on="a")}),
            "cannot depend on another",
        ),
        (hot(resources={"a": group(value()) | {"external_id": "x"}}), "cannot have an external_id"),
        (hot(resources={"a/b": value()}), 'no "/"'),
        (hot(resources={"..": value()}), "clients drop from a URL"),
        (hot(resources={"a": {"type": "a.yml"}}), "must end in .yaml"),
        (hot(resources={"a": {"type": "a.yaml"}}), '"a.yaml" was not found'),
        (hot(resources={"a": value(condition="prod")}, conditions={"prd": True}), 'Did you mean "prd"?'),
        (hot(conditions={"a": {"not": "a"}}), "depends on itself"),
        (hot(conditions={"a": {"get_resource": "a"}}), "cannot be used in a condition"),
        (hot("2016-04-08", conditions={}), "2016-10-14 or later"),
        (hot(outputs={"a": {"description": "b"}}), 'with the key "value"'),
        (hot(outputs={"a": {"value": {"get_resource": "b"}}}), 'no resource "b"'),
        (reading("devise", disk()), 'Did you mean "device"?'),
        (reading("devise", group(disk())), 'a member of "a" has no attribute "devise"'),
        (reading("resource.0.devise", group(disk())), 'no attribute "devise"'),
        (reading("attributes", group(disk()), "devise"), 'no attribute "devise"'),
        (hot(resources={"a": group(disk(size="x"))}), 'member "0": property "size"'),
    ],
)
def test_a_wrong_template_is_refused_with_the_cause(template, cause):
    assert cause in str(the_error(template))


@pytest.mark.parametrize(
    "template",
    [
        reading("show", disk()),
        reading("anything", {"type": "OS::Heat::None"}),
        reading("device", group(disk())),
        reading("resource.1.device", group(disk())),
        hot(resources={"a": group(disk(size="x"), count=0)}),
        hot(resources={"a": disk(size="x") | {"condition": False}}),
        hot(resources={"a": value({"if": [True, 1, {"get_attr": "malformed"}]})}),
        hot(resources={"a": value(), "b": disk(size={"get_attr": ["a", "value"]})}),
        hot(
            resources={
                f"r{n}": value({"get_attr": [f"r{n + 1}", "value"]} if n < 5000 else 1) for n in range(5001)
            }
        ),
    ],
)
def test_what_heat_accepts_is_accepted(template):
    assert diagnostics(template) == []


def test_the_attributes_of_a_nested_template_are_checked():
    files = {"a.yaml": hot(resources={"d": disk()}, outputs={"out": {"value": 1}})}
    nested = {"type": "a.yaml"}
    for attribute in ("out", "show", "resource.d", "resource.d.device"):
        assert diagnostics(reading(attribute, nested), files=files) == []
    for attribute in ("ouy", "resource.e", "resource.d.devise"):
        assert the_error(reading(attribute, nested), files=files).kind == "InvalidTemplateAttribute"
    template = hot(resources={"a": nested}, outputs={"o": {"value": {"get_attr": ["a", "ouy"]}}})
    assert warnings(template, files=files)[0].suggestion == 'Did you mean "out"?'


def test_an_unknown_parameter_in_an_output_is_refused_in_a_child_and_warned_of_in_the_root():
    template = hot(outputs={"o": {"value": {"get_param": "nope"}}})
    assert len(warnings(template)) == 1
    assert the_error(hot(resources={"a": {"type": "a.yaml"}}), files={"a.yaml": template}).file == "a.yaml"


def test_a_childs_parameters_are_checked_where_they_are_given():
    files = {"a.yaml": hot(parameters={"size": {"type": "number"}, "name": {"type": "string"}})}
    template = hot(resources={"a": {"type": "a.yaml", "properties": {"size": "big", "nmae": "x"}}})
    assert {(it.file, it.message) for it in errors(template, files=files)} == {
        ("template", 'resource "a": there is no parameter "nmae" in a.yaml'),
        ("template", 'resource "a": the parameter "size" of a.yaml: "big" is not a number'),
        (
            "template",
            'resource "a": the parameter "name" of a.yaml: no value is given, and it has no default',
        ),
    }


def test_where_a_condition_is_undecided_only_certain_faults_count():
    def template(resource):
        return hot(
            parameters={"on": {"type": "boolean"}},
            resources={"a": resource | {"condition": {"get_param": "on"}}},
        )

    assert errors(template(disk(size=0)), partial=True) == []
    assert 'no property "sise"' in the_error(template(disk(sise=1)), partial=True).message


def test_a_mapped_template_must_fit_the_type_that_it_stands_for():
    def faults(parameters, outputs):
        files = {"a.yaml": hot(parameters=parameters, outputs=outputs)}
        request = {"files": files, "environment": {"resource_registry": {DISK.name: "a.yaml"}}}
        found = errors(hot(resources={"a": disk()}), **request)
        return [it.message.partition(", but ")[2] for it in found if it.path.endswith(".type")]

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
def test_a_near_miss_of_a_function_warns(typed, meant):
    (warning,) = warnings(hot(resources={"a": value([{typed: "x"}, {"filters": 1}])}))
    assert warning.suggestion == f'Did you mean "{meant}"?'


def test_a_suggestion_is_found_among_thousands_of_names():
    resources = {f"node-{n}": value() for n in range(2000)} | {"database": value(depends_on="databsae")}
    assert the_error(hot(resources=resources)).suggestion == 'Did you mean "database"?'


def test_control_characters_never_reach_a_message():
    text = str(the_error(hot(resources={"a\x1b[2J\ud800": {"type": "\x9b"}})))
    assert text.isprintable()


def test_a_name_that_only_looks_the_same_is_spelled_out():
    template = hot(resources={"caf\u00e9": value(), "b": value({"get_resource": "cafe\u0301"})})
    assert "'caf\\xe9'? It looks the same as 'cafe\\u0301'" in the_error(template).suggestion
