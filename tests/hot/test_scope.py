"""Tests of a stack's scope: dependencies, resolved properties, nested stacks, groups and outputs."""

import json
from dataclasses import replace

import pytest

from stoker_hot.diagnostics.errors import NotKnownYet, TemplateError
from stoker_hot.diagnostics.limits import Limits
from stoker_hot.schema import Property, Ref
from stoker_hot.stack.scope import Scope
from stoker_hot.values import UNKNOWN, same
from tests.hot.helpers import (
    CATALOG,
    DISK,
    IDENTITY,
    FakeResolver,
    disk_resource,
    group_resource,
    hot_template,
    nested_scope,
    resolve_resource,
    root_scope,
    template_set,
    value_resource,
)


def test_only_enabled_resources_and_taken_branches_make_dependencies():
    either = {"if": ["on", {"get_resource": "a"}, {"get_attr": ["off", "value"]}]}
    named = {"get_attr": [{"get_param": "which"}, "value"]}
    resources = {
        "a": value_resource(),
        "b": value_resource(),
        "off": value_resource(condition={"not": "on"}),
        "c": value_resource([either, named], depends_on=["off"]),
    }
    scope = root_scope(
        hot_template(
            parameters={"which": {"type": "string", "default": "b"}},
            conditions={"on": True},
            resources=resources,
        )
    )
    assert {name: definition.requires for name, definition in scope.resources.items()} == {
        "a": (),
        "b": (),
        "c": ("a", "b"),
    }


def test_a_types_after_hook_adds_implicit_dependencies():
    def after(own, neighbours):
        return [
            other.name
            for other in neighbours("OS::Heat::Value")
            if other.properties["value"] == own.properties["label"] == Ref("net")
        ]

    resources = {
        "net": value_resource(),
        "subnet": value_resource({"get_resource": "net"}),
        "port": disk_resource(name={"get_resource": "net"}),
    }
    scope = root_scope(
        hot_template(resources=resources), catalog=CATALOG | {DISK.name: replace(DISK, after=after)}
    )
    assert scope.resources["port"].requires == ("net", "subnet")


def test_properties_are_renamed_coerced_and_given_defaults_at_every_depth():
    given = disk_resource(size="3", name=7, key=None, parts=[{"path": "/"}, {"path": "/var", "share": "0.5"}])
    expected = {
        "size": 3,
        "label": "7",
        "shared": False,
        "parts": [{"path": "/", "share": 1}, {"path": "/var", "share": 0.5}],
    }
    assert same(resolve_resource(given).properties, expected)


@pytest.mark.parametrize(
    ("resource", "cause"),
    [
        (disk_resource(size="big"), 'property "size": "big" is not an integer'),
        (disk_resource(size=0), "must be at least 1"),
        (disk_resource(shared="yes"), "is not a boolean"),
        (disk_resource(shared="TRUE"), "a shared disk needs a label"),
        (disk_resource(label=1.1), "Put it in quotes."),
        (disk_resource(label="a", name="b"), "both are given"),
        (disk_resource(key="s3cret"), 'property "key": it is not a valid integer'),
        (disk_resource(parts=[{}]), 'the property "parts.0.path" is required'),
        (disk_resource(lable="a"), 'Did you mean "label"?'),
        (value_resource(update_policy={"cleanup": "eagre"}), 'Did you mean "eager"?'),
        (value_resource(deletion_policy="Keep"), "not a deletion policy"),
        (value_resource(metadata=[1]), "metadata must be a map"),
    ],
)
def test_a_resource_that_does_not_fit_its_schema_is_refused(resource, cause):
    with pytest.raises(TemplateError) as caught:
        resolve_resource(resource)
    assert cause in str(caught.value)


def test_the_other_keys_of_a_resource_are_resolved():
    resolved = resolve_resource(
        value_resource(
            None,
            metadata={"a": {"get_param": "OS::stack_name"}},
            deletion_policy="retain",
            update_policy={"cleanup": "eager"},
        )
    )
    assert (resolved.properties, resolved.metadata) == ({"value": None}, {"a": "shop"})
    assert (resolved.update_policy, resolved.deletion_policy) == ({"cleanup": "eager"}, "Retain")


def test_an_external_resource_needs_no_properties_and_is_retained():
    resolved = resolve_resource({"type": DISK.name, "external_id": "d-1"})
    assert (resolved.external_id, resolved.deletion_policy) == ("d-1", "Retain")


def test_values_reach_a_child_with_their_types_and_null_is_empty():
    kinds = {"list": "comma_delimited_list", "tags": "comma_delimited_list", "tree": "json", "none": "string"}
    inner = hot_template(parameters={name: {"type": kind, "default": "1"} for name, kind in kinds.items()})
    given = {"list": ["a,b", 1], "tags": [{"Key": "k"}], "tree": {"a": False}, "none": None}
    scope = nested_scope(
        root_scope(
            hot_template(resources={"a": {"type": "a.yaml", "properties": given}}), files={"a.yaml": inner}
        ),
        "a",
    )
    assert same(
        [scope.parameters[name] for name in kinds], [["a,b", "1"], [".member.0.Key=k"], {"a": False}, ""]
    )


def test_a_child_inherits_defaults_but_not_parameters_and_is_restored_without_its_parent():
    declared = {name: {"type": "string", "default": "own"} for name in "pq"}
    reads = [{"get_param": "p"}, {"get_param": "q"}, {"resource_facade": "metadata"}, {"get_file": "f"}]
    template = hot_template(parameters=declared, resources={"a": {"type": "a.yaml", "metadata": {"m": 1}}})
    request = {
        "files": {"a.yaml": hot_template(parameters=declared, outputs={"o": {"value": reads}}), "f": "text"},
        "environment": {"parameters": {"p": "root"}, "parameter_defaults": {"q": "shared"}},
    }
    binding = json.loads(json.dumps(nested_scope(root_scope(template, **request), "a").to_binding()))
    scope = Scope.from_binding(template_set(template, **request), binding, IDENTITY)
    assert scope.outputs(FakeResolver())["o"]["value"] == ["own", "shared", {"m": 1}, "text"]


def test_a_child_holds_only_the_secrets_that_reach_it():
    declared = {name: {"type": "string", "hidden": True, "default": f"secret-{name}"} for name in "pq"}
    template = hot_template(
        parameters=declared, resources={"a": {"type": "a.yaml", "properties": {"x": {"get_param": "p"}}}}
    )
    outer = root_scope(template, files={"a.yaml": hot_template(parameters={"x": {"type": "string"}})})
    assert (outer.secrets, nested_scope(outer, "a").secrets) == (("secret-p", "secret-q"), ("secret-p",))


def test_a_stack_resource_runs_the_template_in_its_property():
    text = json.dumps(
        hot_template(parameters={"p": {"type": "number"}}, outputs={"o": {"value": {"get_param": "p"}}})
    )
    outer = root_scope(
        hot_template(
            resources={
                "a": {"type": "OS::Heat::Stack", "properties": {"template": text, "parameters": {"p": "2"}}}
            }
        )
    )
    scope = Scope.from_binding(outer.template_set, nested_scope(outer, "a").to_binding(), IDENTITY)
    assert scope.outputs(FakeResolver())["o"]["value"] == 2


def test_a_condition_on_an_unknown_value_makes_a_childs_resources_unknown():
    inner = hot_template(
        parameters={"on": {"type": "boolean"}}, resources={"x": value_resource(condition={"get_param": "on"})}
    )
    resources = {
        "a": value_resource(),
        "b": {"type": "b.yaml", "properties": {"on": {"get_attr": ["a", "value"]}}},
    }
    scope = nested_scope(
        root_scope(hot_template(resources=resources), files={"b.yaml": inner}),
        "b",
        FakeResolver(a={"value": UNKNOWN}),
    )
    with pytest.raises(NotKnownYet):
        _ = scope.resources


def test_a_members_definition_is_data_and_its_errors_name_the_member():
    outer = root_scope(hot_template(resources={"g": group_resource(value_resource())}))
    scope = Scope.from_binding(
        outer.template_set, outer.group_scope(outer.resources["g"], IDENTITY).to_binding(), IDENTITY
    )
    assert scope.resources == {}
    assert scope.resolve(
        scope.define_member("0", value_resource({"get_param": "x"})), FakeResolver()
    ).properties == {"value": {"get_param": "x"}}
    with pytest.raises(TemplateError, match='resource "g", member "7": property "size"'):
        scope.resolve(scope.define_member("7", disk_resource(size=0)), FakeResolver())


def test_an_output_whose_condition_is_false_is_null_and_not_evaluated():
    outputs = {"o": {"condition": False, "value": {"get_resource": "absent"}, "description": "d"}}
    assert root_scope(hot_template(outputs=outputs)).outputs(FakeResolver()) == {
        "o": {"value": None, "description": "d"}
    }


def test_a_resources_description_is_the_default_of_that_property():
    schema = replace(DISK, properties={"description": Property("string", on_change="in_place")}, check=None)
    resolved = resolve_resource(
        {"type": DISK.name, "description": "Holds the logs"}, catalog={DISK.name: schema}
    )
    assert resolved.properties == {"description": "Holds the logs"}


def test_each_resource_has_its_own_work_limit_during_dependency_analysis():
    catalog = {DISK.name: replace(DISK, after=lambda own, neighbours: ())}
    resources = {
        f"d{n}": disk_resource(size={"yaql": {"expression": "range(1, 9).select($ + 1).sum()"}})
        for n in range(20)
    }
    assert (
        len(
            root_scope(
                hot_template(resources=resources), catalog=catalog, limits=Limits(max_yaql_steps=100)
            ).resources
        )
        == 20
    )
