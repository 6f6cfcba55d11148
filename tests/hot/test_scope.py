import json
from dataclasses import replace

import pytest

from stoker_hot.diagnostics.errors import NotKnownYet, TemplateError
from stoker_hot.diagnostics.limits import Limits
from stoker_hot.schema import Property, Ref
from stoker_hot.stack.scope import Scope
from stoker_hot.values import UNKNOWN, same
from tests.hot.kit import (
    CATALOG,
    DISK,
    IDENTITY,
    Facts,
    child,
    disk,
    group,
    hot,
    library,
    resolved,
    root,
    value,
)


def test_only_enabled_resources_and_taken_branches_make_dependencies():
    either = {"if": ["on", {"get_resource": "a"}, {"get_attr": ["off", "value"]}]}
    named = {"get_attr": [{"get_param": "which"}, "value"]}
    resources = {
        "a": value(),
        "b": value(),
        "off": value(condition={"not": "on"}),
        "c": value([either, named], depends_on=["off"]),
    }
    scope = root(
        hot(
            parameters={"which": {"type": "string", "default": "b"}},
            conditions={"on": True},
            resources=resources,
        )
    )
    assert {name: it.requires for name, it in scope.resources.items()} == {"a": (), "b": (), "c": ("a", "b")}


def test_a_type_can_follow_its_neighbours_unasked():
    def after(me, neighbours):
        return [
            it.name
            for it in neighbours("OS::Heat::Value")
            if it.properties["value"] == me.properties["label"] == Ref("net")
        ]

    resources = {
        "net": value(),
        "subnet": value({"get_resource": "net"}),
        "port": disk(name={"get_resource": "net"}),
    }
    scope = root(hot(resources=resources), catalog=CATALOG | {DISK.name: replace(DISK, after=after)})
    assert scope.resources["port"].requires == ("net", "subnet")


def test_properties_are_renamed_coerced_and_given_defaults_at_every_depth():
    given = disk(size="3", name=7, key=None, parts=[{"path": "/"}, {"path": "/var", "share": "0.5"}])
    wanted = {
        "size": 3,
        "label": "7",
        "shared": False,
        "parts": [{"path": "/", "share": 1}, {"path": "/var", "share": 0.5}],
    }
    assert same(resolved(given).properties, wanted)


@pytest.mark.parametrize(
    ("resource", "cause"),
    [
        (disk(size="big"), 'property "size": "big" is not an integer'),
        (disk(size=0), "must be at least 1"),
        (disk(shared="yes"), "is not a boolean"),
        (disk(shared="TRUE"), "a shared disk needs a label"),
        (disk(label=1.1), "Put it in quotes."),
        (disk(label="a", name="b"), "both are given"),
        (disk(key="s3cret"), 'property "key": it is not a valid integer'),
        (disk(parts=[{}]), 'the property "parts.0.path" is required'),
        (disk(lable="a"), 'Did you mean "label"?'),
        (value(update_policy={"cleanup": "eagre"}), 'Did you mean "eager"?'),
        (value(deletion_policy="Keep"), "not a deletion policy"),
        (value(metadata=[1]), "metadata must be a map"),
    ],
)
def test_a_resource_that_does_not_fit_its_schema_is_refused(resource, cause):
    with pytest.raises(TemplateError) as caught:
        resolved(resource)
    assert cause in str(caught.value)


def test_the_other_keys_of_a_resource_are_resolved():
    got = resolved(
        value(
            None,
            metadata={"a": {"get_param": "OS::stack_name"}},
            deletion_policy="retain",
            update_policy={"cleanup": "eager"},
        )
    )
    assert got == ({"value": None}, {"a": "shop"}, {"cleanup": "eager"}, "Retain", None)


def test_an_external_resource_needs_no_properties_and_is_retained():
    got = resolved({"type": DISK.name, "external_id": "d-1"})
    assert (got.external_id, got.deletion_policy) == ("d-1", "Retain")


def test_values_reach_a_child_with_their_types_and_null_is_empty():
    kinds = {"list": "comma_delimited_list", "tags": "comma_delimited_list", "tree": "json", "none": "string"}
    inner = hot(parameters={name: {"type": kind, "default": "1"} for name, kind in kinds.items()})
    given = {"list": ["a,b", 1], "tags": [{"Key": "k"}], "tree": {"a": False}, "none": None}
    scope = child(
        root(hot(resources={"a": {"type": "a.yaml", "properties": given}}), files={"a.yaml": inner}), "a"
    )
    assert same(
        [scope.parameters[name] for name in kinds], [["a,b", "1"], [".member.0.Key=k"], {"a": False}, ""]
    )


def test_a_child_inherits_defaults_but_not_parameters_and_is_restored_without_its_parent():
    declared = {name: {"type": "string", "default": "own"} for name in "pq"}
    reads = [{"get_param": "p"}, {"get_param": "q"}, {"resource_facade": "metadata"}, {"get_file": "f"}]
    template = hot(parameters=declared, resources={"a": {"type": "a.yaml", "metadata": {"m": 1}}})
    request = {
        "files": {"a.yaml": hot(parameters=declared, outputs={"o": {"value": reads}}), "f": "text"},
        "environment": {"parameters": {"p": "root"}, "parameter_defaults": {"q": "shared"}},
    }
    binding = json.loads(json.dumps(child(root(template, **request), "a").to_binding()))
    scope = Scope.from_binding(library(template, **request), binding, IDENTITY)
    assert scope.outputs(Facts())["o"]["value"] == ["own", "shared", {"m": 1}, "text"]


def test_a_child_holds_only_the_secrets_that_reach_it():
    declared = {name: {"type": "string", "hidden": True, "default": f"secret-{name}"} for name in "pq"}
    template = hot(
        parameters=declared, resources={"a": {"type": "a.yaml", "properties": {"x": {"get_param": "p"}}}}
    )
    outer = root(template, files={"a.yaml": hot(parameters={"x": {"type": "string"}})})
    assert (outer.secrets, child(outer, "a").secrets) == (("secret-p", "secret-q"), ("secret-p",))


def test_a_stack_resource_runs_the_template_in_its_property():
    text = json.dumps(hot(parameters={"p": {"type": "number"}}, outputs={"o": {"value": {"get_param": "p"}}}))
    outer = root(
        hot(
            resources={
                "a": {"type": "OS::Heat::Stack", "properties": {"template": text, "parameters": {"p": "2"}}}
            }
        )
    )
    scope = Scope.from_binding(outer.library, child(outer, "a").to_binding(), IDENTITY)
    assert scope.outputs(Facts())["o"]["value"] == 2


def test_a_condition_on_an_unknown_value_leaves_a_child_undecided():
    inner = hot(parameters={"on": {"type": "boolean"}}, resources={"x": value(condition={"get_param": "on"})})
    resources = {"a": value(), "b": {"type": "b.yaml", "properties": {"on": {"get_attr": ["a", "value"]}}}}
    scope = child(root(hot(resources=resources), files={"b.yaml": inner}), "b", Facts(a={"value": UNKNOWN}))
    with pytest.raises(NotKnownYet):
        _ = scope.resources


def test_a_members_snippet_is_data_and_its_faults_name_the_member():
    outer = root(hot(resources={"g": group(value())}))
    scope = Scope.from_binding(
        outer.library, outer.group_scope(outer.resources["g"], IDENTITY).to_binding(), IDENTITY
    )
    assert scope.resources == {}
    assert scope.resolve(scope.define_member("0", value({"get_param": "x"})), Facts()).properties == {
        "value": {"get_param": "x"}
    }
    with pytest.raises(TemplateError, match='resource "g", member "7": property "size"'):
        scope.resolve(scope.define_member("7", disk(size=0)), Facts())


def test_an_output_whose_condition_is_false_is_null_and_not_evaluated():
    outputs = {"o": {"condition": False, "value": {"get_resource": "absent"}, "description": "d"}}
    assert root(hot(outputs=outputs)).outputs(Facts()) == {"o": {"value": None, "description": "d"}}


def test_a_resources_description_is_the_default_of_that_property():
    schema = replace(DISK, properties={"description": Property("string", on_change="in_place")}, check=None)
    got = resolved({"type": DISK.name, "description": "Holds the logs"}, catalog={DISK.name: schema})
    assert got.properties == {"description": "Holds the logs"}


def test_each_resource_has_its_own_allowance_while_dependencies_are_found():
    catalog = {DISK.name: replace(DISK, after=lambda me, neighbours: ())}
    resources = {
        f"d{n}": disk(size={"yaql": {"expression": "range(1, 9).select($ + 1).sum()"}}) for n in range(20)
    }
    assert (
        len(root(hot(resources=resources), catalog=catalog, limits=Limits(max_yaql_steps=100)).resources)
        == 20
    )
