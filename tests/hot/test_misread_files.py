"""Tests of the warnings and errors for files that parse, or fail to, in ways their authors did not mean."""

import base64
import json

import pytest

from stoker_converge.container_types.group_spec import sample_members
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation.validate import validate
from tests.hot.helpers import CATALOG, IDENTITY, hot_template, only_error, value_resource, warnings

VERSION = "heat_template_version: 2021-04-16\n"
TWO_BLOCKS = VERSION + "resources:\n  a: {type: OS::Heat::None}\nresources:\n  b: {type: OS::Heat::None}\n"
PARAMETERS = hot_template(
    parameters={
        "size": {"type": "number", "default": 1},
        "names": {"type": "comma_delimited_list", "default": ""},
        "key": {"type": "string", "default": "", "hidden": True},
    }
)


def with_environments(*texts):
    """Return the fields of a request with the environments `1.env`, `2.env` and so on."""
    files = {f"{number}.env": text for number, text in enumerate(texts, 1)}
    return {"files": files, "environment_files": list(files)}


def with_value(text):
    """Return a template in which the YAML `text` is a resource's value, on line 7."""
    resource = "resources:\n  a:\n    type: OS::Heat::Value\n    properties:\n"
    return f"{VERSION}parameters: {{x: {{type: string, default: y}}}}\n{resource}      value: {text}\n"


def test_a_second_section_that_loses_entries_is_refused_with_both_lines():
    error = only_error(TWO_BLOCKS)
    assert 'loses "a"' in error.message and "line 2 and line 4" in error.suggestion
    nested = only_error(hot_template(resources={"n": {"type": "n.yaml"}}), files={"n.yaml": TWO_BLOCKS})
    assert nested.file == "n.yaml"


@pytest.mark.parametrize("section", ["parameters", "parameter_defaults"])
@pytest.mark.parametrize("second", ["{names: a}", "{size: 3}", ""])
def test_a_second_section_of_an_environment_that_loses_entries_is_refused(section, second):
    error = only_error(PARAMETERS, **with_environments(f"{section}: {{size: 2}}\n{section}: {second}\n"))
    assert error.file == "1.env" and "line 1 and line 2" in error.suggestion


def test_a_second_section_that_loses_nothing_only_warns():
    assert len(warnings(VERSION + "resources:\nresources:\n  b: {type: OS::Heat::None}\n")) == 1


def test_a_stored_template_with_a_second_section_still_runs_and_can_be_patched():
    stored = Bundle.from_json(bundle_from_request({"template": TWO_BLOCKS}).to_json())
    assert list(Scope.for_root(TemplateSet(stored, CATALOG), IDENTITY).resources) == ["b"]
    patched = TemplateSet(bundle_from_request({}, previous=stored), CATALOG)
    assert [found.severity for found in validate(patched, IDENTITY, sample_members)] == ["warning"]


@pytest.mark.parametrize("text", ["{get_param:x}", "get_param:x", "[{get_resource:a}]", "{a: 1, port:80}"])
def test_a_colon_without_a_space_warns(text):
    (warning,) = warnings(with_value(text))
    assert warning.line == 7 and "no space after" in warning.message


@pytest.mark.parametrize("text", ["'get_param:x'", "{'a:b': 1}", "{OS::Some::Type: }", "[a:b, http://c]"])
def test_a_colon_that_belongs_to_a_text_does_not_warn(text):
    assert warnings(with_value(text)) == []


@pytest.mark.parametrize("typed", ["no", "1.10", "007"])
def test_an_unquoted_scalar_that_becomes_another_text_warns(typed):
    nested = VERSION + f"resources: {{n: {{type: n.yaml, properties: {{names: [a, {typed}]}}}}}}"
    found = [
        warnings(VERSION + f"parameters: {{p: {{type: comma_delimited_list, default: [a, {typed}]}}}}"),
        warnings(PARAMETERS, **with_environments(f"parameters: {{names: [a, {typed}]}}")),
        warnings(nested, files={"n.yaml": PARAMETERS}),
        warnings(with_value(f"{{str_replace: {{template: V, params: {{V: {typed}}}}}}}")),
        warnings(with_value(f"{{repeat: {{template: V, for_each: {{V: [{typed}]}}}}}}")),
    ]
    assert [[f"the unquoted {typed} is" in warning.message for warning in some] for some in found] == [
        [True]
    ] * 5


@pytest.mark.parametrize("name", ["c.YAML", "c.Template", "c.yml"])
def test_a_template_name_with_the_wrong_ending_is_explained(name):
    error = only_error(hot_template(resources={"c": {"type": name}}))
    assert "must end in .yaml or .template, in lower case" in error.suggestion


@pytest.mark.parametrize("text", [f"```yaml\n{VERSION}```\n", f"{VERSION}```\n"])
def test_a_code_fence_is_named(text):
    assert "code fence" in only_error(text).suggestion


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (base64.b64encode("\ufeff#!/bin/sh".encode("utf-16-le")).decode(), "is UTF-16"),
        (base64.b64encode("\ufeff#!/bin/sh".encode("utf-16-be")).decode(), "is UTF-16"),
        ("#!/bin/sh".encode("utf-16-le").decode(), "looks like UTF-16"),
        ("\ufeff#!/bin/sh", "byte-order mark"),
    ],
)
def test_a_get_file_of_an_unsuitable_encoding_warns(content, cause):
    (warning,) = warnings(with_value("{get_file: boot.sh}"), files={"boot.sh": content})
    assert warning.line == 7 and cause in warning.message


@pytest.mark.parametrize("section", ["parameters", "parameter_defaults"])
def test_a_bad_value_is_shown_in_the_environment_that_gave_it(section):
    request = with_environments(f"{section}: {{size: 2}}", f"#\n{section}: {{size: big, key: hunter22}}")
    error = only_error(PARAMETERS, **request)
    assert (error.file, error.line) == ("2.env", 2)
    assert "big" in error.excerpt and "hunter22" not in str(error)


def test_a_bad_value_that_overrides_an_environment_is_not_blamed_on_the_environment():
    request = with_environments("parameters: {size: 2}") | {"parameters": {"size": "big"}}
    assert only_error(PARAMETERS, **request, parameters_last=True).file == "template"


def test_an_error_in_a_file_that_a_client_sent_as_one_line_of_json_shows_a_path():
    nested = json.dumps(hot_template(resources={"v": value_resource({"get_param": "nope"})}))
    error = only_error(hot_template(resources={"n": {"type": "n.yaml"}}), files={"n.yaml": nested})
    assert str(error).startswith("n.yaml: resources.v.properties.value.get_param: ")


HIDDEN = VERSION + "parameters: {p: {type: string, hidden: true}}"


@pytest.mark.parametrize(
    "typed", ["0712345", "0xDEADBEEF", "12_34_56", "12:34:56", "31415.9260", "007", "off"]
)
def test_an_unquoted_hidden_value_warns_without_the_value(typed):
    def with_default(kind, default):
        return VERSION + f"parameters: {{p: {{type: {kind}, hidden: true, default: {default}}}}}"

    nested = VERSION + "resources: {n: {type: n.yaml}}"
    found = [
        warnings(with_default("string", typed)),
        warnings(with_default("comma_delimited_list", f"[a, {typed}]")),
        warnings(HIDDEN, **with_environments(f"parameters: {{p: {typed}}}")),
        warnings(nested, files={"n.yaml": with_default("string", typed)}),
        warnings(nested.replace("}}", f", properties: {{p: {typed}}}}}}}"), files={"n.yaml": HIDDEN}),
        warnings(
            nested + "\nparameters: {p: {type: string}}",
            files={"n.yaml": HIDDEN, "e": f"parameter_defaults: {{p: {typed}}}"},
            environment_files=["e"],
        ),
    ]
    for (warning,) in found:
        assert warning.message.endswith("is read as a number or a boolean, which changes its text")
        assert warning.line and typed not in str(warning.to_json())


def test_another_diagnostic_on_the_line_does_not_show_an_unquoted_hidden_value():
    error = only_error(
        VERSION
        + "parameters:\n  p: {type: string, hidden: true, default: 0712345, constraints: [length: {max: 2}]}"
    )
    assert "default: *******," in error.excerpt
