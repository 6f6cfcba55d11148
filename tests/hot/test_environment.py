"""Tests of environments: merge order, merge strategies, the resource registry, hooks and PATCH requests."""

import json

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.file_collector import load_global_environment
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation.heat_views import masked_environment
from tests.hot.helpers import (
    CATALOG,
    IDENTITY,
    hot_template,
    nested_scope,
    only_error,
    root_scope,
    template_set,
    warnings,
)

PARAMETER_TYPES = {"text": "string", "count": "number", "items": "comma_delimited_list", "tree": "json"}
TEMPLATE = hot_template(
    parameters={name: {"type": kind, "default": "1"} for name, kind in PARAMETER_TYPES.items()}
)
NONE, RANDOM = "OS::Heat::None", "OS::Heat::RandomString"


def environment_files(*environments):
    """Return the fields of a request that sends each environment as a file, named e0, e1 and so on."""
    files = {f"e{number}": json.dumps(body) for number, body in enumerate(environments)}
    return {"files": files, "environment_files": list(files)}


def resolved_types(registry, **declared_types):
    """Return the type that the registry resolves each resource to, given `resource_name=declared_type`."""
    template = hot_template(resources={name: {"type": kind} for name, kind in declared_types.items()})
    scope = root_scope(template, environment={"resource_registry": registry})
    return {name: definition.schema.name for name, definition in scope.resources.items()}


def test_request_parameters_override_an_inline_environment_but_not_a_file():
    given, other = {"text": "request"}, {"parameters": {"text": "environment"}}
    assert root_scope(TEMPLATE, parameters=given, environment=other).parameters["text"] == "request"
    assert (
        root_scope(TEMPLATE, parameters=given, **environment_files(other)).parameters["text"] == "environment"
    )
    assert (
        "wins over the one in the request"
        in warnings(TEMPLATE, parameters=given, **environment_files(other))[0].message
    )
    assert (
        root_scope(TEMPLATE, parameters=given, parameters_last=True, **environment_files(other)).parameters[
            "text"
        ]
        == "request"
    )


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("overwrite", ["b", 2, ["y"], {"k": {"l": [2]}}]),
        ("merge", ["ab", 3, ["x", "y"], {"k": {"l": [2]}, "old": 1}]),
        ("deep_merge", ["ab", 3, ["x", "y"], {"k": {"l": [1, 2]}, "old": 1}]),
    ],
)
def test_files_merge_by_their_strategy(strategy, expected):
    first = dict(zip(PARAMETER_TYPES, ["a", 1, "x", {"k": {"l": [1]}, "old": 1}], strict=True))
    second = dict(zip(PARAMETER_TYPES, ["b", 2, ["y"], {"k": {"l": [2]}}], strict=True))
    request = environment_files(
        {"parameters": first, "parameter_merge_strategies": {"default": strategy}}, {"parameters": second}
    )
    assert [root_scope(TEMPLATE, **request).parameters[name] for name in PARAMETER_TYPES] == expected


def test_files_that_disagree_on_a_strategy_are_refused():
    bodies = [
        {"parameters": {"text": "a"}, "parameter_merge_strategies": {"text": strategy}}
        for strategy in ("merge", "overwrite")
    ]
    error = only_error(TEMPLATE, **environment_files(*bodies))
    assert error.file == "e1" and "merge in an earlier file" in error.message


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"parameter_default": {}}, 'Did you mean "parameter_defaults"?'),
        ({"parameters": [1]}, "must be a map"),
        ({"resource_registry": {"A": 1}}, "must map to a type or a template"),
        ({"resource_registry": {"resources": {"a": {"hooks": "pre-creat"}}}}, 'Did you mean "pre-create"?'),
        ("[1", "not valid YAML"),
    ],
)
def test_a_wrong_environment_is_refused(environment, cause):
    assert cause in str(only_error(TEMPLATE, environment=environment))


@pytest.mark.parametrize("field", ["files", "parameters", "environment_files", "template_name"])
def test_a_request_field_of_the_wrong_type_is_refused(field):
    with pytest.raises(TemplateError, match=f"the request's {field} must be"):
        bundle_from_request({"template": TEMPLATE, field: 7})


def test_event_sinks_are_accepted_with_a_warning():
    assert (
        "nothing is sent" in warnings(TEMPLATE, environment={"event_sinks": [{"type": "queue"}]})[0].message
    )


def test_mappings_chain_and_a_wildcard_swaps_a_prefix():
    registry = {"A": "B", "B": "My::None", "My::*": "OS::Heat::*", "resources": {"b": {"A": RANDOM}}}
    assert resolved_types(registry, a="A", b="A") == {"a": NONE, "b": RANDOM}


def test_a_wildcard_overrides_an_exact_name_with_a_warning():
    registry = {"My::*": NONE, "My::A": RANDOM}
    assert resolved_types(registry, a="My::A") == {"a": NONE}
    (warning,) = warnings(
        hot_template(resources={"a": {"type": "My::A"}}), environment={"resource_registry": registry}
    )
    assert 'the wildcard "My::*" wins' in warning.message


def test_circular_mappings_are_refused():
    registry = {"A": "B", "B": "A", "C*": "CC*"}
    for kind in "AC":
        assert (
            "which is unknown"
            in only_error(
                hot_template(resources={"a": {"type": kind}}), environment={"resource_registry": registry}
            ).message
        )


def test_null_in_a_later_file_removes_a_mapping():
    request = environment_files({"resource_registry": {RANDOM: NONE}}, {"resource_registry": {RANDOM: None}})
    assert (
        root_scope(hot_template(resources={"a": {"type": RANDOM}}), **request).resources["a"].schema.name
        == RANDOM
    )


def test_a_template_does_not_inherit_the_mapping_that_chose_it():
    template = hot_template(resources={"a": {"type": RANDOM}})
    outer = root_scope(
        template, files={"wrap.yaml": template}, environment={"resource_registry": {RANDOM: "wrap.yaml"}}
    )
    assert outer.resources["a"].template_file == "wrap.yaml"
    inner = nested_scope(outer, "a")
    for scope in (inner, Scope.from_binding(outer.template_set, inner.to_binding(), inner.identity)):
        assert scope.resources["a"].schema.name == RANDOM


def test_hooks_and_restrictions_match_by_glob_down_the_tree():
    options = {
        "w*": {"hooks": "pre-create", "*": {"restricted_actions": ["replace"]}},
        "web": {"hooks": ["post-delete"]},
    }
    outer = root_scope(
        hot_template(resources={"web": {"type": "in.yaml"}, "db": {"type": "in.yaml"}}),
        files={"in.yaml": hot_template(resources={"a": {"type": NONE}})},
        environment={"resource_registry": {"resources": options}},
    )
    assert [definition.hooks for definition in outer.resources.values()] == [
        {"pre-create", "post-delete"},
        set(),
    ]
    assert [nested_scope(outer, name).resources["a"].restricted_actions for name in ("web", "db")] == [
        {"replace"},
        set(),
    ]


def test_inline_hooks_survive_environment_files():
    inline = {"resource_registry": {NONE: RANDOM, "resources": {"a": {"hooks": "pre-create"}}}}
    definition = root_scope(
        hot_template(resources={"a": {"type": NONE}}), environment=inline, **environment_files({})
    ).resources["a"]
    assert (definition.hooks, definition.schema.name) == ({"pre-create"}, NONE)


def test_a_patch_overlays_clears_and_drops_what_is_no_longer_declared():
    environment = {"resource_registry": {"A": NONE, "B": NONE}, "parameter_defaults": {"x": 1}}
    first = bundle_from_request(
        {
            "template": TEMPLATE,
            "files": {"f": "1"},
            "environment": environment,
            "parameters": {"text": "a", "count": 1, "items": "a"},
        }
    )
    stored = Bundle.from_json(json.loads(json.dumps(first.to_json())))
    patch = {
        "clear_parameters": ["text"],
        "parameters": {"count": 2},
        "environment": {"resource_registry": {"A": None}},
    }
    second = bundle_from_request(patch, previous=stored)
    assert (second.template, second.files, stored.to_json()) == (TEMPLATE, {"f": "1"}, first.to_json())
    assert second.environment["parameters"] == {"count": 2, "items": "a"}
    assert second.environment["resource_registry"] == {"B": NONE, "resources": {}}
    third = bundle_from_request(
        {"template": hot_template(parameters={"count": {"type": "number"}})}, previous=second
    )
    assert (third.environment["parameters"], third.environment["parameter_defaults"]) == (
        {"count": 2},
        {"x": 1},
    )


def test_the_global_environment_has_lower_precedence_and_is_not_shown():
    files = {
        "file:///etc/site.yaml": b"resource_registry: {'My::*': OS::Heat::None, Web: lib/web.yaml}",
        "file:///etc/lib/web.yaml": json.dumps(hot_template()).encode(),
    }
    template = hot_template(resources={"a": {"type": "My::A"}, "b": {"type": "My::B"}, "c": {"type": "Web"}})
    request = {"template": template, "environment": {"resource_registry": {"My::A": RANDOM}}}
    stack = TemplateSet(
        bundle_from_request(
            request, global_environment=load_global_environment(["file:///etc/site.yaml"], files.get)
        ),
        CATALOG,
    )
    found = [
        definition.template_file or definition.schema.name
        for definition in Scope.for_root(stack, IDENTITY).resources.values()
    ]
    assert found == [RANDOM, NONE, "file:///etc/lib/web.yaml"]
    assert "Web" not in json.dumps(masked_environment(stack))


def test_the_shown_environment_masks_hidden_values():
    template = hot_template(parameters={"p": {"type": "string", "hidden": True}})
    assert masked_environment(template_set(template, parameters={"p": "secret"}))["parameters"] == {
        "p": "******"
    }


def test_an_inline_value_that_environment_files_displace_gets_a_warning():
    inline = {"parameters": {"text": "a", "count": 2}}
    (warning,) = warnings(TEMPLATE, environment=inline, **environment_files({"parameters": {"count": 2}}))
    assert (warning.file, warning.path) == ("environment", "parameters.text")
