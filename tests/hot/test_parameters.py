import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.validation.validate import check_immutable
from stoker_hot.values import same
from tests.hot.kit import diagnostics, errors, hot, library, root, the_error, value, warnings


def declaring(kind, *constraints, **keys):
    return hot(parameters={"p": {"type": kind, "constraints": list(constraints), **keys}})


@pytest.mark.parametrize(
    ("kind", "given", "wanted", "shown"),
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
def test_a_given_value_takes_its_parameters_type(kind, given, wanted, shown):
    scope = root(declaring(kind), parameters={"p": given})
    assert same(scope.parameters["p"], wanted)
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
    assert the_error(declaring(kind), parameters={"p": given}).message.startswith('parameter "p": ')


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
def test_a_constraint_admits_only_what_it_should(kind, constraint, good, bad):
    assert warnings(declaring(kind, constraint), parameters={"p": good}) == []
    assert "is not allowed" in the_error(declaring(kind, constraint), parameters={"p": bad}).message


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (declaring("strng"), 'Did you mean "string"?'),
        (declaring("string", {"range": {"min": 1}}), "does not apply"),
        (declaring("string", {"allowed_pattern": "("}), "not a regular expression"),
        (declaring("number", {"modulo": {"step": 0, "offset": 0}}), "nearer to 0"),
        (declaring("string", defualt=1), 'Did you mean "default"?'),
        (declaring("string", tags=["a"]) | hot("pike"), '"tags" is not a key'),
        (declaring("string", {"custom_constraint": "ip_adr"}, default="a"), 'Did you mean "ip_addr"?'),
        (declaring("string") | {"parameter_groups": [{"parameters": ["p", "p"]}]}, "grouped twice"),
        (declaring("string") | {"parameter_groups": [{"parameters": ["q"]}]}, "not a parameter"),
        (declaring("string") | {"resources": {"p": value()}}, "a parameter has the same name"),
    ],
)
def test_a_wrong_declaration_is_refused(template, cause):
    assert cause in str(the_error(template, partial=True))


def test_a_constraints_description_is_the_message():
    template = declaring("string", {"length": {"min": 3}, "description": "Use three letters."}, default="a")
    assert the_error(template).message.endswith("Use three letters.")


def test_a_clouds_constraint_is_asked_if_it_is_plugged_in_and_else_skipped():
    template = declaring("string", {"custom_constraint": "cloud.flavor"}, default="tiny")
    assert "is skipped" in warnings(template)[0].message
    assert the_error(template, constraints={"cloud.flavor": lambda name: f"no {name} here"}).message.endswith(
        "no tiny here"
    )


def test_parameters_beat_parameter_defaults_which_beat_the_default():
    template, defaults = declaring("string", default="own"), {"parameter_defaults": {"p": "shared"}}
    assert root(template, parameters={"p": None}).parameters["p"] == "own"
    assert root(template, environment=defaults).parameters["p"] == "shared"
    assert root(template, environment=defaults, parameters={"p": "given"}).parameters["p"] == "given"


def test_an_undeclared_parameter_is_refused_with_a_suggestion():
    error = the_error(hot(parameters={"size": {"type": "number", "default": 1}}), parameters={"sise": 2})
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
    inner = hot(
        parameters={"plain": {"type": "string"}},
        resources={"c": {"type": "Test::Disk", "properties": {"size": {"get_param": "plain"}}}},
    )
    found = diagnostics(text, files={"b.yaml": inner})
    assert len(found) == 3
    assert "ter2" not in repr(found) and "swordfish" not in repr(found)


def test_an_immutable_parameter_may_be_restated_but_not_changed():
    template = declaring("number", immutable=True, default=1)
    check_immutable(library(template), library(template, parameters={"p": "1"}))
    with pytest.raises(TemplateError, match='"p": it is immutable'):
        check_immutable(library(template), library(template, parameters={"p": 2}))


def test_a_partial_validation_needs_no_values():
    template = declaring("number") | {"resources": {"a": value({"get_param": "p"})}}
    assert errors(template, partial=True) == []
    assert the_error(template).kind == "UserParameterMissing"
