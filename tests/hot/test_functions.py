"""Tests of the intrinsic functions, in each template version and in CloudFormation syntax."""

import json

import pytest

from stoker_hot.expressions.versions import VERSIONS
from stoker_hot.values import UNKNOWN, same
from tests.hot.helpers import (
    FakeResolver,
    errors,
    evaluate,
    evaluate_output,
    hot_template,
    only_error,
    root_scope,
    value_resource,
    warnings,
)

PARAMETERS = {"p": {"type": "json", "default": {"ports": [80, 443]}}}


def yaql(expression, data=None):
    return {"yaql": {"expression": expression, "data": data}}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ({"get_param": ["p", "ports", "1"]}, 443),
        ({"get_param": ["p", "ports", 7]}, ""),
        ({"get_param": "OS::stack_name"}, "shop"),
        ({"list_join": [",", ["a", None], None, [{"b": 1, "a": 2}]]}, 'a,,{"a": 2, "b": 1}'),
        ({"str_replace": {"template": "ab a b", "params": {"a": "b", "ab": "a", "b": True}}}, "a b True"),
        ({"str_replace": {"template": "x y", "params": {"x": None, "y": [1]}}}, " [1]"),
        ({"str_split": [",", "a, b"]}, ["a", " b"]),
        ({"str_split": [",", "a,b", "-1"]}, "b"),
        ({"str_split": [",", None]}, None),
        ({"digest": ["MD5", "abc"]}, "900150983cd24fb0d6963f7d28e17f72"),
        ({"map_merge": [{"a": 1, "b": 1}, None, {"b": 2}]}, {"a": 1, "b": 2}),
        ({"map_replace": [{"a": "x", "b": []}, {"keys": {"a": "c"}, "values": {"x": 0}}]}, {"c": 0, "b": []}),
        ({"filter": [[None, [1]], [0, None, [1], "a"]]}, [0, "a"]),
        ({"contains": ["a", ["b", "a"]]}, True),
        ({"list_concat": [[1], None, [1, 2]]}, [1, 1, 2]),
        ({"list_concat_unique": [[{"a": 1}, 2], [{"a": 1}]]}, [{"a": 1}, 2]),
        (
            {"repeat": {"for_each": {"X": ["a", "b"], "Y": {"k": 1}}, "template": {"X": "Y"}}},
            [{"a": "k"}, {"b": "k"}],
        ),
        (
            {"repeat": {"for_each": {"X": ["a", "b"], "Y": [1, 2]}, "template": "XY", "permutations": False}},
            ["a1", "b2"],
        ),
        (
            {
                "make_url": {
                    "scheme": "http",
                    "username": "a b",
                    "host": "::1",
                    "port": 80,
                    "path": "x y",
                    "query": {"q": "a/b c"},
                }
            },
            "http://a%20b@[::1]:80/x%20y?q=a/b+c",
        ),
        ({"if": [{"not": {"equals": [1, "1"]}}, "yes", "no"]}, "yes"),
        ({"a": {"if": [False, 1]}, "b": [{"if": [False, 1]}, 2]}, {"b": [2]}),
        ({"if": [False, 1]}, None),
        (yaql("$.data.where($ > 1).sum()", [1, 2, 3]), 5),
        (yaql("[regex('a+').replace('baab', 'x'), 'ab' =~ 'b', ['a', 'b'].join('-')]"), ["bxb", True, "a-b"]),
        (yaql("$.data.toSet()", ["b", "c", "a"]), ["a", "b", "c"]),
        ({"get_param": "p", "other": 1}, {"get_param": "p", "other": 1}),
    ],
)
def test_a_function_returns_the_right_value_and_type(expression, expected):
    assert same(evaluate(expression, parameters=PARAMETERS), expected)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ({"list_join": [",", [1]]}, "an item must be a string, not 1"),
        ({"list_join": "a"}, "takes a list of at least 2 items"),
        ({"str_replace": {"template": "a"}}, 'needs the key "params"'),
        ({"str_replace_strict": {"template": "a", "params": {"b": 1}}}, 'does not contain "b"'),
        ({"str_replace_vstrict": {"template": "a", "params": {"a": ""}}}, 'the value of "a" is empty'),
        ({"str_split": [",", "a", 1]}, "numbered 0 to 0"),
        ({"digest": ["sha265", "a"]}, 'Did you mean "sha256"?'),
        ({"map_replace": [{"a": 1, "b": 2}, {"keys": {"a": "b"}}]}, 'the new key "b" is already in the map'),
        (
            {"repeat": {"for_each": {"X": ["a"], "Y": []}, "template": "", "permutations": False}},
            "one length",
        ),
        ({"make_url": {"port": 0}}, "from 1 to 65535"),
        ({"make_url": {"hots": "a"}}, 'Did you mean "host"?'),
        ({"resource_facade": "metadata"}, "only a nested template"),
        ({"get_file": "absent.sh"}, '"absent.sh" was not found'),
        (yaql("1 +"), "the expression is not valid"),
        (yaql("1 / 0"), "ZeroDivisionError"),
    ],
)
def test_a_failing_output_is_null_and_has_an_error(expression, cause):
    result = evaluate_output(expression)
    assert result["value"] is None
    assert cause in result["error"]


def test_a_removed_function_is_an_error_and_a_newer_function_is_plain_data():
    call = {"Fn::Select": [0, ["a"]]}
    assert evaluate(call, "2015-04-30") == "a"
    assert (
        "the last that has it is 2015-04-30"
        in only_error(hot_template("2015-10-15", resources={"a": value_resource(call)})).message
    )
    assert evaluate({"map_merge": []}, "2015-10-15") == {"map_merge": []}
    (warning,) = warnings(hot_template("2015-10-15", resources={"a": value_resource({"map_merge": []})}))
    assert "2016-04-08 or later" in warning.suggestion


def test_functions_keep_the_rules_of_their_version():
    assert "error" in evaluate_output({"list_join": [",", [[1]]]}, "2015-04-30")
    assert "error" in evaluate_output({"if": [False, 1]}, "rocky")
    assert "error" in evaluate_output(
        {"repeat": {"for_each": {"X": {"a": 1}}, "template": "X"}}, "2016-04-08"
    )
    assert "error" in evaluate_output({"get_attr": ["a"]}, "2015-04-30", resources={"a": value_resource()})
    assert evaluate(
        {"get_attr": ["a"]}, "2015-10-15", FakeResolver(a={"value": 1}), resources={"a": value_resource()}
    ) == {"value": 1}


@pytest.mark.parametrize(
    "version", [version for version in VERSIONS if version.alias], ids=lambda version: version.alias
)
def test_an_alias_is_its_version(version):
    assert root_scope(hot_template(version.alias)).template.version is version


def test_an_unknown_value_propagates_and_known_parts_are_kept():
    unknown, resolver = {"get_attr": ["a", "value"]}, FakeResolver(a={"value": UNKNOWN})
    calls = [
        {"list_join": [",", [unknown]]},
        yaql("$.data", unknown),
        {"map_merge": [{"a": unknown}, {"b": 1}]},
    ]
    assert evaluate(calls, resolver=resolver, resources={"a": value_resource()}) == [
        UNKNOWN,
        UNKNOWN,
        {"a": UNKNOWN, "b": 1},
    ]


def test_a_resolver_error_is_reported_at_the_get_attr_call():
    class FailingResolver(FakeResolver):
        def attribute(self, name, attribute, path):
            raise ValueError("there is no member 7")

    result = evaluate_output(
        {"get_attr": ["a", "value"]}, resolver=FailingResolver(), resources={"a": value_resource()}
    )
    assert result["error"].endswith('output "it": get_attr: there is no member 7')


def test_cloudformation_syntax_reads_into_the_same_model():
    template = {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Parameters": {
            "Size": {"Type": "String", "Default": "big", "AllowedValues": ["big"], "NoEcho": "true"}
        },
        "Mappings": {"Sizes": {"big": {"Disks": "a,b"}}},
        "Conditions": {"Small": {"Fn::Not": [{"Fn::Equals": [{"Ref": "Size"}, "big"]}]}},
        "Resources": {
            "Off": {"Type": "OS::Heat::None", "Condition": "Small"},
            "First": {"Type": "OS::Heat::None", "DependsOn": "Off"},
            "Second": {"Type": "OS::Heat::Value", "Properties": {"value": {"Ref": "First"}}},
        },
        "Outputs": {
            "All": {
                "Value": [
                    {"Fn::Split": [",", {"Fn::FindInMap": ["Sizes", {"Ref": "Size"}, "Disks"]}]},
                    {"Fn::If": ["Small", {"Ref": "Off"}, {"Fn::GetAtt": ["Second", "value"]}]},
                    {"Fn::Join": ["", [{"Ref": "First"}, {"Fn::Base64": "!"}]]},
                    {"Fn::Select": ["k", '{"k": 1}']},
                    {"Fn::Replace": [{"$a": 1}, "$a"]},
                    {"Fn::MemberListToMap": ["K", "V", [".member.0.K=a", ".member.0.V=b=c"]]},
                    {"Ref": "AWS::StackId"},
                ]
            }
        },
    }
    assert errors(json.dumps(template)) == []
    scope = root_scope(template)
    assert {name: definition.requires for name, definition in scope.resources.items()} == {
        "First": (),
        "Second": ("First",),
    }
    arn = "arn:openstack:heat::acme:stacks/shop/the-id"
    expected = [["a", "b"], 2, "id-of-First!", 1, "1", {"a": "b=c"}, arn]
    assert scope.outputs(FakeResolver(Second={"value": 2}))["All"]["value"] == expected
    assert scope.masked_parameters()["Size"] == "******"
