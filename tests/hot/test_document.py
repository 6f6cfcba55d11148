"""Tests of parsing JSON and YAML: the values, the syntax errors, and the warnings about ambiguous text."""

import json

import pytest

from stoker_hot.diagnostics.limits import DEFAULT_LIMITS
from stoker_hot.syntax.document import Document
from stoker_hot.values import same
from tests.hot.helpers import hot_template, only_error, root_scope, warnings

VERSION_LINE = "heat_template_version: 2021-04-16\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[yes, Off, y, n, ~, 0644, 1:30, 1e3, 1.10, 0x1F]",
            [True, False, "y", "n", None, 420, 90, "1e3", 1.1, 31],
        ),
        ("[2031-02-03, 2030-05-06T07:08:09Z, =, <<]", ["2031-02-03", "2030-05-06T07:08:09Z", "=", "<<"]),
        ("{1: a, true: b, ~: c, 2020-01-31: d}", {"1": "a", "true": "b", "null": "c", "2020-01-31": "d"}),
        ("[!!str 1, !!int '2', '3']", ["1", 2, "3"]),
        (
            "[&a {x: 1, y: 1}, &b {x: 2}, {y: 3, <<: [*b, *a]}]",
            [{"x": 1, "y": 1}, {"x": 2}, {"x": 2, "y": 3}],
        ),
        ('["\\ud83d\\ude00"]', ["😀"]),
        ("\ufeff---\r\n# a comment\r\na: |\r\n  b\r\n...\r\n", {"a": "b\n"}),
        ('\ufeff{\n\t"a":\t1\n}', {"a": 1}),
        ("a: 1\n---\n", {"a": 1}),
        ('// why\n{\n  // "b": 2,\n  "a": "//"\n}', {"a": "//"}),
    ],
)
def test_a_text_is_read_as_heat_reads_it(text, expected):
    assert same(Document(text, DEFAULT_LIMITS).value, expected)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (VERSION_LINE + "resources:\n\ta: 1", 3, "never tabs"),
        (VERSION_LINE + "description:\u00a0a\nresources: {}", 3, "Line 2 has U+00A0 at column 13"),
        (VERSION_LINE + "description: {{ name }}", 2, "put it in quotes"),
        (VERSION_LINE + "description: !Ref name", 2, 'the YAML tag "!Ref"'),
        (VERSION_LINE + "description: !!python/object/apply:os.getcwd []", 2, "is not supported"),
        (VERSION_LINE + "description: &a [*a]", 2, "no complete anchor"),
        (VERSION_LINE + "description: .inf", 2, "not a number that JSON can hold"),
        (VERSION_LINE + "description: a\x00", 2, "U+0000"),
        (VERSION_LINE + "description: \ud800", 2, "U+D800"),
        (VERSION_LINE + "---\na: 1", 4, "more than one YAML document"),
        ('{"heat_template_version": "rocky",\n "resources": {"a" {}}}', 2, "not valid JSON"),
        ("heat_template_version: 2021-04-61", 1, 'Did you mean "2021-04-16"?'),
        ('{"description": NaN}', None, "not a number that JSON can hold"),
        (VERSION_LINE + "outputs:\n  a:\xa0b", 3, "no-break space"),
        ("resources: {}", None, "has no version"),
        ("- a", None, "not a map"),
        ("# nothing", None, "is empty"),
    ],
)
def test_an_unreadable_template_is_refused_with_its_line(text, line, cause):
    error = only_error(text)
    assert error.line == line
    assert cause in str(error).encode().decode()


def test_empty_sections_are_treated_as_absent():
    text = (
        VERSION_LINE
        + "description:\nparameters:\nconditions:\noutputs:\n"
        + "resources:\n  a:\n    type: OS::Heat::None\n    properties:\n"
    )
    assert warnings(text, environment="parameters:\nresource_registry:\n") == []
    assert root_scope(text).description == "No description"


@pytest.mark.parametrize(
    "text_with_type",
    [
        VERSION_LINE + "resources:\n  a: {type: OS::Heat::None}\n  a: {type: %s}",
        '{"heat_template_version": "rocky",\n"resources": {\n'
        '"a": {"type": "OS::Heat::None"},\n"a": {"type": "%s"}}}',
    ],
)
def test_a_resource_defined_twice_is_refused_only_if_the_two_differ(text_with_type):
    error = only_error(text_with_type % "OS::Heat::RandomString")
    assert (error.line, error.message) == (4, 'resource "a": it is defined twice, differently')
    assert [warning.line for warning in warnings(text_with_type % "OS::Heat::None")] == [4]


def test_any_other_duplicate_key_warns_and_the_last_value_wins():
    text = VERSION_LINE + "description: first\ndescription: second"
    assert "given twice" in warnings(text)[0].message
    assert root_scope(text).description == "second"


@pytest.mark.parametrize(("typed", "read"), [("no", "False"), ("0644", "420"), ("1.10", "1.1")])
def test_an_unquoted_scalar_in_a_string_parameter_warns_and_keeps_heats_value(typed, read):
    text = (
        VERSION_LINE
        + f"parameters:\n  p: {{type: string, default: {typed}}}\n  q: {{type: json, default: [{typed}]}}"
    )
    (warning,) = warnings(text)
    assert warning.message == f'parameter "p": the unquoted {typed} is read as "{read}"'
    assert root_scope(text).parameters["p"] == read
    plain = hot_template(parameters={"p": {"type": "string"}})
    (warning,) = warnings(plain, files={"e": f"parameters:\n  p: {typed}"}, environment_files=["e"])
    assert (warning.file, warning.line) == ("e", 2)


def test_an_unquoted_scalar_warns_in_a_property_and_in_a_childs_parameter():
    text = (
        VERSION_LINE
        + "resources:\n  a: {type: Test::Disk, properties: {size: 010, label: no}}\n"
        + "  b: {type: b.yaml, properties: {p: 0644}}"
    )
    found = warnings(text, files={"b.yaml": hot_template(parameters={"p": {"type": "string"}})})
    assert [warning.path for warning in found] == ["resources.a.properties.label", "resources.b.properties.p"]


def test_a_text_is_compiled_once_for_all_revisions():
    text = json.dumps(hot_template(description="shared"))
    assert root_scope(text).template is root_scope("".join(text)).template
