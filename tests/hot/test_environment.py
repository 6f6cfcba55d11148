import json

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.stack.scope import Scope
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.file_collector import load_global_environment
from stoker_hot.template.request import bundle_from_request
from stoker_hot.validation.heat_views import masked_environment
from tests.hot.kit import CATALOG, IDENTITY, child, hot, library, root, the_error, warnings

KINDS = {"text": "string", "count": "number", "items": "comma_delimited_list", "tree": "json"}
TEMPLATE = hot(parameters={name: {"type": kind, "default": "1"} for name, kind in KINDS.items()})
NONE, RANDOM = "OS::Heat::None", "OS::Heat::RandomString"


def in_files(*environments):
    files = {f"e{number}": json.dumps(body) for number, body in enumerate(environments)}
    return {"files": files, "environment_files": list(files)}


def types(registry, **written):
    template = hot(resources={name: {"type": kind} for name, kind in written.items()})
    scope = root(template, environment={"resource_registry": registry})
    return {name: it.schema.name for name, it in scope.resources.items()}


def test_a_request_beats_an_inline_environment_but_loses_to_a_file_with_a_warning():
    given, other = {"text": "request"}, {"parameters": {"text": "environment"}}
    assert root(TEMPLATE, parameters=given, environment=other).parameters["text"] == "request"
    assert root(TEMPLATE, parameters=given, **in_files(other)).parameters["text"] == "environment"
    assert (
        "wins over the one in the request"
        in warnings(TEMPLATE, parameters=given, **in_files(other))[0].message
    )
    assert (
        root(TEMPLATE, parameters=given, parameters_last=True, **in_files(other)).parameters["text"]
        == "request"
    )


@pytest.mark.parametrize(
    ("strategy", "wanted"),
    [
        ("overwrite", ["b", 2, ["y"], {"k": {"l": [2]}}]),
        ("merge", ["ab", 3, ["x", "y"], {"k": {"l": [2]}, "old": 1}]),
        ("deep_merge", ["ab", 3, ["x", "y"], {"k": {"l": [1, 2]}, "old": 1}]),
    ],
)
def test_files_merge_by_their_strategy(strategy, wanted):
    first = dict(zip(KINDS, ["a", 1, "x", {"k": {"l": [1]}, "old": 1}], strict=True))
    second = dict(zip(KINDS, ["b", 2, ["y"], {"k": {"l": [2]}}], strict=True))
    request = in_files(
        {"parameters": first, "parameter_merge_strategies": {"default": strategy}}, {"parameters": second}
    )
    assert [root(TEMPLATE, **request).parameters[name] for name in KINDS] == wanted


def test_files_that_disagree_on_a_strategy_are_refused():
    bodies = [
        {"parameters": {"text": "a"}, "parameter_merge_strategies": {"text": it}}
        for it in ("merge", "overwrite")
    ]
    error = the_error(TEMPLATE, **in_files(*bodies))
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
    assert cause in str(the_error(TEMPLATE, environment=environment))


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
    assert types(registry, a="A", b="A") == {"a": NONE, "b": RANDOM}


def test_a_wildcard_beats_an_exact_name_with_a_warning():
    registry = {"My::*": NONE, "My::A": RANDOM}
    assert types(registry, a="My::A") == {"a": NONE}
    (warning,) = warnings(
        hot(resources={"a": {"type": "My::A"}}), environment={"resource_registry": registry}
    )
    assert 'the wildcard "My::*" wins' in warning.message


def test_mappings_that_go_round_are_refused():
    registry = {"A": "B", "B": "A", "C*": "CC*"}
    for kind in "AC":
        assert (
            "which is unknown"
            in the_error(
                hot(resources={"a": {"type": kind}}), environment={"resource_registry": registry}
            ).message
        )


def test_null_in_a_later_file_removes_a_mapping():
    request = in_files({"resource_registry": {RANDOM: NONE}}, {"resource_registry": {RANDOM: None}})
    assert root(hot(resources={"a": {"type": RANDOM}}), **request).resources["a"].schema.name == RANDOM


def test_a_template_does_not_inherit_the_mapping_that_chose_it():
    template = hot(resources={"a": {"type": RANDOM}})
    outer = root(
        template, files={"wrap.yaml": template}, environment={"resource_registry": {RANDOM: "wrap.yaml"}}
    )
    assert outer.resources["a"].template_file == "wrap.yaml"
    inner = child(outer, "a")
    for scope in (inner, Scope.from_binding(outer.library, inner.to_binding(), inner.identity)):
        assert scope.resources["a"].schema.name == RANDOM


def test_hooks_and_restrictions_match_by_glob_down_the_tree():
    gates = {
        "w*": {"hooks": "pre-create", "*": {"restricted_actions": ["replace"]}},
        "web": {"hooks": ["post-delete"]},
    }
    outer = root(
        hot(resources={"web": {"type": "in.yaml"}, "db": {"type": "in.yaml"}}),
        files={"in.yaml": hot(resources={"a": {"type": NONE}})},
        environment={"resource_registry": {"resources": gates}},
    )
    assert [it.hooks for it in outer.resources.values()] == [{"pre-create", "post-delete"}, set()]
    assert [child(outer, name).resources["a"].restricted_actions for name in ("web", "db")] == [
        {"replace"},
        set(),
    ]


def test_inline_hooks_survive_environment_files():
    inline = {"resource_registry": {NONE: RANDOM, "resources": {"a": {"hooks": "pre-create"}}}}
    definition = root(hot(resources={"a": {"type": NONE}}), environment=inline, **in_files({})).resources["a"]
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
    assert (second.template, second.files, stored) == (TEMPLATE, {"f": "1"}, first)
    assert second.environment["parameters"] == {"count": 2, "items": "a"}
    assert second.environment["resource_registry"] == {"B": NONE, "resources": {}}
    third = bundle_from_request({"template": hot(parameters={"count": {"type": "number"}})}, previous=second)
    assert (third.environment["parameters"], third.environment["parameter_defaults"]) == (
        {"count": 2},
        {"x": 1},
    )


def test_the_operators_environment_lies_under_the_users_and_is_not_shown():
    disk = {
        "file:///etc/site.yaml": b"resource_registry: {'My::*': OS::Heat::None, Web: lib/web.yaml}",
        "file:///etc/lib/web.yaml": json.dumps(hot()).encode(),
    }
    template = hot(resources={"a": {"type": "My::A"}, "b": {"type": "My::B"}, "c": {"type": "Web"}})
    request = {"template": template, "environment": {"resource_registry": {"My::A": RANDOM}}}
    stack = TemplateSet(
        bundle_from_request(
            request, global_environment=load_global_environment(["file:///etc/site.yaml"], disk.get)
        ),
        CATALOG,
    )
    found = [it.template_file or it.schema.name for it in Scope.for_root(stack, IDENTITY).resources.values()]
    assert found == [RANDOM, NONE, "file:///etc/lib/web.yaml"]
    assert "Web" not in json.dumps(masked_environment(stack))


def test_the_shown_environment_masks_hidden_values():
    template = hot(parameters={"p": {"type": "string", "hidden": True}})
    assert masked_environment(library(template, parameters={"p": "secret"}))["parameters"] == {"p": "******"}


def test_an_inline_value_that_environment_files_displace_gets_a_warning():
    inline = {"parameters": {"text": "a", "count": 2}}
    (warning,) = warnings(TEMPLATE, environment=inline, **in_files({"parameters": {"count": 2}}))
    assert (warning.file, warning.path) == ("environment", "parameters.text")
