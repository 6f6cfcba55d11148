"""Tests of the limits. Without its limit, each of these templates would take hours or exhaust memory."""

import json

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.diagnostics.limits import WORK_PER_DECISION, Limits
from stoker_hot.template.template import compile_template
from tests.hot.helpers import (
    FakeResolver,
    diagnostics,
    group_resource,
    hot_template,
    only_error,
    root_scope,
    value_resource,
)

VERSION_LINE = "heat_template_version: rocky\n"
# A pattern that backtracks exponentially on this text.
SLOW_MATCH = {"pattern": "(a|aa)+$", "text": "a" * 80 + "b"}
SMALL_LIMITS = Limits(max_pattern_seconds=0.03, max_yaql_steps=500)


def template_with_value(expression):
    return hot_template(resources={"a": value_resource(expression)})


def template_with_yaql(expression):
    return template_with_value({"yaql": {"expression": expression, "data": SLOW_MATCH}})


def template_with_pattern(pattern, text, count=1):
    parameter = {"type": "string", "default": text, "constraints": [{"allowed_pattern": pattern}]}
    return hot_template(parameters={f"p{number}": parameter for number in range(count)})


# Each case is a template, and text that its error message must contain.
HOSTILE_TEMPLATES = {
    "aliases": (
        VERSION_LINE + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
        "max_value_bytes",
    ),
    "deep aliases": (
        VERSION_LINE + "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
        "max_nesting",
    ),
    "deep json": ("[" * 10**6, "max_nesting"),
    "deep yaml": ("- " * 10**6, "max_nesting"),
    "repeat": (
        template_with_value(
            {"repeat": {"for_each": {f"%{n}": list("abcdefghij") for n in range(12)}, "template": ""}}
        ),
        "max_value_bytes",
    ),
    "str_replace": (
        template_with_value({"str_replace": {"template": "a" * 10**6, "params": {"a": "b" * 10**6}}}),
        "max_value_bytes",
    ),
    "list_join": (template_with_value({"list_join": ["a" * 10**6, [""] * 10**5]}), "max_value_bytes"),
    "group": (hot_template(resources={"a": group_resource(value_resource(), 10**9)}), "max_resources"),
    "groups": (
        hot_template(
            resources={
                "a": group_resource(group_resource(group_resource(value_resource(), 1000), 1000), 1000)
            }
        ),
        "max_resources",
    ),
    "large members": (
        hot_template(resources={"a": group_resource(value_resource("x" * 10**6), 1000)}),
        "max_tree_bytes",
    ),
    "groups of large members": (
        hot_template(resources={"a": group_resource(group_resource(value_resource("x" * 10**5), 100), 100)}),
        "max_tree_bytes",
    ),
    "conditions": (
        hot_template(conditions={f"c{n}": {"not": f"c{n + 1}"} for n in range(5000)}),
        "max_nesting",
    ),
    "slow pattern": (template_with_pattern(SLOW_MATCH["pattern"], SLOW_MATCH["text"]), "max_pattern_seconds"),
    "vast pattern": (template_with_pattern("((a{999}){999}){999}", "a"), "too large"),
    "hidden vast pattern": (template_with_pattern("(?x)((a{999})#)\n{999}){999}", "a"), "too large"),
    "yaql loops": (
        template_with_yaql("range(999).select(range(999).select(range(999).sum()).sum()).sum()"),
        "max_yaql_steps",
    ),
    "yaql constant lambda": (
        template_with_yaql("range(9999).join(range(9999), false, 1).len()"),
        "max_value_bytes",
    ),
    "yaql power": (template_with_yaql("pow(9, 999999999)"), "too large"),
    "yaql shift": (template_with_yaql("shiftBitsLeft(1, 99999999999)"), "too large"),
    "yaql round": (template_with_yaql("round(1, -999999999)"), "too large"),
    "yaql pattern": (template_with_yaql("$.data.text.matches($.data.pattern)"), "max_pattern_seconds"),
    "yaql regex": (
        template_with_yaql("regex($.data.pattern).replace($.data.text, '')"),
        "max_pattern_seconds",
    ),
    "yaql doubling": (template_with_yaql("range(60).aggregate([$1, $1], 1)"), "max_yaql_bytes"),
    "yaql replace": (template_with_yaql("('a' * 500000).replace('a', 'b' * 500000)"), "max_yaql_bytes"),
    "yaql copies": (template_with_yaql("[1] * 20000000"), "max_yaql_bytes"),
    "yaql arguments": (
        template_with_yaql(f"let('a' * 900000) -> concat({', '.join('$' * 99)})"),
        "max_yaql_bytes",
    ),
    "yaql trim": (template_with_yaql("('a' * 500000).trim('b' * 500000 + 'a')"), "max_value_bytes"),
    "yaql endless": (template_with_yaql("sequence().len()"), "max_yaql_"),
    "yaql recursion": (template_with_yaql("def(f, f()) -> f()"), "the limit is"),
}


@pytest.mark.parametrize("name", HOSTILE_TEMPLATES)
def test_a_hostile_template_is_refused_by_a_named_limit(name):
    template, cause = HOSTILE_TEMPLATES[name]
    assert cause in diagnostics(template, limits=SMALL_LIMITS)[0].message


def test_a_template_that_includes_itself_is_refused():
    template = hot_template(resources={"a": {"type": "a.yaml"}})
    assert "a.yaml includes itself" in only_error(template, files={"a.yaml": template}).message


def test_recursion_that_a_condition_ends_is_allowed_up_to_the_depth_limit():
    rest = {"str_split": ["+", {"get_param": "p"}, 0]}
    inner = {
        "type": "a.yaml",
        "properties": {"p": rest},
        "condition": {"not": {"equals": [{"get_param": "p"}, "a"]}},
    }
    template = hot_template(parameters={"p": {"type": "string", "default": "a+b"}}, resources={"a": inner})
    assert diagnostics(template, files={"a.yaml": template}) == []
    assert "max_depth" in only_error(template, files={"a.yaml": template}, limits=Limits(max_depth=0)).message


def test_a_tree_that_fans_out_is_counted_before_it_is_evaluated():
    def level(depth):
        kind = f"{depth + 1}.yaml" if depth < 10 else "OS::Heat::None"
        properties = lambda n: {"p": {"list_join": ["", [{"get_param": "p"}, str(n)]]}}  # noqa: E731
        resources = {f"r{n}": {"type": kind, "properties": properties(n)} for n in range(10)}
        return hot_template(parameters={"p": {"type": "string", "default": ""}}, resources=resources)

    files = {f"{depth}.yaml": level(depth) for depth in range(11)}
    assert "max_resources" in only_error(level(0), files=files, limits=Limits(max_resources=10**8)).message


def test_each_use_of_one_nested_template_counts_its_values():
    files, limits = {"a.yaml": template_with_value("x" * 10**5)}, Limits(max_tree_bytes=10**6)

    def uses(count):
        return hot_template(resources={f"r{n}": {"type": "a.yaml"} for n in range(count)})

    assert diagnostics(uses(4), files=files, limits=limits) == []
    assert "max_tree_bytes" in only_error(uses(6), files=files, limits=limits).message


def test_a_value_that_grows_from_stack_to_stack_is_refused():
    inner = {"type": "a.yaml", "properties": {"p": [{"get_param": "p"}] * 100}}
    template = hot_template(
        parameters={"p": {"type": "json", "default": ["x" * 1000]}}, resources={"a": inner}
    )
    assert "max_value_bytes" in only_error(template, files={"a.yaml": template}).message


def test_a_value_that_grows_only_at_run_time_fails_its_resource():
    scope = root_scope(
        hot_template(
            resources={"a": value_resource(), "b": value_resource([{"get_attr": ["a", "value"]}] * 100)}
        )
    )
    with pytest.raises(TemplateError, match=r'resource "b".*max_value_bytes'):
        scope.resolve(scope.resources["b"], FakeResolver(a={"value": "x" * 10**6}))


def test_a_template_set_counts_evaluation_work_for_the_planner():
    scope = root_scope(template_with_yaql("range(100).select($ + 1).sum()"))
    scope.resolve(scope.resources["a"], FakeResolver())
    assert scope.template_set.work > 100 * WORK_PER_DECISION


def costly_conditions(count):
    costly = {"yaql": {"expression": "range(200).select($ + 1).sum() > 0", "data": {}}}
    return hot_template(
        resources={f"r{number}": value_resource() | {"condition": costly} for number in range(count)}
    )


def test_two_callers_advance_one_costly_dependency_analysis_in_slices():
    scope = root_scope(costly_conditions(6))
    first, second = scope.analyze_in_slices(), scope.analyze_in_slices()

    assert next(first) > 0
    work_after_one_slice = scope.template_set.work
    assert next(second) > 0 and scope.template_set.work < 3 * work_after_one_slice
    first.close()

    assert len(scope.resources) == 6 and scope.template_set.work > 5 * work_after_one_slice
    assert list(second) == []


def test_an_ordinary_template_is_analyzed_without_a_pause():
    assert (
        list(
            root_scope(
                hot_template(resources={f"r{number}": value_resource() for number in range(500)})
            ).analyze_in_slices()
        )
        == []
    )


@pytest.mark.parametrize(
    "text",
    [
        VERSION_LINE
        + "resources:  # all\n\n"
        + "".join(f"  r{n}:\n    type: [\n" for n in range(4))
        + "outputs:\n  o: 1\n",
        json.dumps({"resources": dict.fromkeys("abcd")}),
        {"Resources": dict.fromkeys("abcd")},
    ],
)
def test_too_many_resources_are_refused_before_the_template_is_read(text):
    assert "has 4 resources" in compile_template(text, Limits(max_resources=3)).errors[0].message


def test_the_quick_resource_count_ignores_comments_and_other_sections():
    resources = "".join(f"  r{n}:\n    type: T\n  # old: 1\n" for n in range(3))
    text = VERSION_LINE + f"resources:\n{resources}outputs:\n  o: {{value: 1}}\n"
    assert not compile_template(text, Limits(max_resources=3)).errors
