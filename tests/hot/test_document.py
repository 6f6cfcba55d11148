import json

import pytest

from stoker_hot.diagnostics.limits import DEFAULT_LIMITS
from stoker_hot.syntax.document import Document
from stoker_hot.values import same
from tests.hot.kit import hot, root, the_error, warnings

HEAD = "heat_template_version: 2021-04-16\n"


@pytest.mark.parametrize(
    ("text", "wanted"),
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
def test_a_text_is_read_as_heat_reads_it(text, wanted):
    assert same(Document(text, DEFAULT_LIMITS).value, wanted)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (HEAD + "resources:\n\ta: 1", 3, "never tabs"),
        (HEAD + "description:\u00a0a\nresources: {}", 3, "Line 2 has U+00A0 at column 13"),
        (HEAD + "description: {{ name }}", 2, "put it in quotes"),
        (HEAD + "description: !Ref name", 2, 'the YAML tag "!Ref"'),
        (HEAD + "description: !!python/object/apply:os.getcwd []", 2, "is not supported"),
        (HEAD + "description: &a [*a]", 2, "no complete anchor"),
        (HEAD + "description: .inf", 2, "not a number that JSON can hold"),
        (HEAD + "description: a\x00", 2, "U+0000"),
        (HEAD + "description: \ud800", 2, "U+D800"),
        (HEAD + "---\na: 1", 4, "more than one YAML document"),
        ('{"heat_template_version": "rocky",\n "resources": {"a" {}}}', 2, "not valid JSON"),
        ("heat_template_version: 2021-04-61", 1, 'Did you mean "2021-04-16"?'),
        ('{"description": NaN}', None, "not a number that JSON can hold"),
        (HEAD + "outputs:\n  a:\xa0b", 3, "no-break space"),
        ("resources: {}", None, "has no version"),
        ("- a", None, "not a map"),
        ("# nothing", None, "is empty"),
    ],
)
def test_an_unreadable_template_is_refused_with_its_line(text, line, cause):
    error = the_error(text)
    assert error.line == line
    assert cause in str(error).encode().decode()


def test_empty_sections_are_as_good_as_absent_ones():
    text = (
        HEAD
        + "description:\nparameters:\nconditions:\noutputs:\n"
        + "resources:\n  a:\n    type: OS::Heat::None\n    properties:\n"
    )
    assert warnings(text, environment="parameters:\nresource_registry:\n") == []
    assert root(text).description == "No description"


@pytest.mark.parametrize(
    "form",
    [
        HEAD + "resources:\n  a: {type: OS::Heat::None}\n  a: {type: %s}",
        '{"heat_template_version": "rocky",\n"resources": {\n'
        '"a": {"type": "OS::Heat::None"},\n"a": {"type": "%s"}}}',
    ],
)
def test_a_resource_defined_twice_is_refused_only_if_the_two_differ(form):
    error = the_error(form % "OS::Heat::RandomString")
    assert (error.line, error.message) == (4, 'resource "a": it is defined twice, differently')
    assert [it.line for it in warnings(form % "OS::Heat::None")] == [4]


def test_another_duplicate_key_warns_and_the_last_wins():
    text = HEAD + "description: first\ndescription: second"
    assert "given twice" in warnings(text)[0].message
    assert root(text).description == "second"


@pytest.mark.parametrize(("typed", "read"), [("no", "False"), ("0644", "420"), ("1.10", "1.1")])
def test_an_unquoted_scalar_that_lands_in_a_string_warns_and_keeps_heats_value(typed, read):
    text = (
        HEAD
        + f"parameters:\n  p: {{type: string, default: {typed}}}\n  q: {{type: json, default: [{typed}]}}"
    )
    (warning,) = warnings(text)
    assert warning.message == f'parameter "p": the unquoted {typed} is read as "{read}"'
    assert root(text).parameters["p"] == read
    plain = hot(parameters={"p": {"type": "string"}})
    (warning,) = warnings(plain, files={"e": f"parameters:\n  p: {typed}"}, environment_files=["e"])
    assert (warning.file, warning.line) == ("e", 2)


def test_an_unquoted_scalar_warns_in_a_property_and_in_a_childs_parameter():
    text = (
        HEAD
        + "resources:\n  a: {type: Test::Disk, properties: {size: 010, label: no}}\n"
        + "  b: {type: b.yaml, properties: {p: 0644}}"
    )
    found = warnings(text, files={"b.yaml": hot(parameters={"p": {"type": "string"}})})
    assert [it.path for it in found] == ["resources.a.properties.label", "resources.b.properties.p"]


def test_a_text_is_compiled_once_for_all_revisions():
    text = json.dumps(hot(description="shared"))
    assert root(text).template is root("".join(text)).template
