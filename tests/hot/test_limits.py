"""Each of these would take hours, or all the memory, if its limit failed."""

import json

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.diagnostics.limits import WORK_PER_DECISION, Limits
from stoker_hot.template.template import compiled_template
from tests.hot.kit import Facts, diagnostics, group, hot, root, the_error, value

HEAD = "heat_template_version: rocky\n"
SLOW = {"pattern": "(a|aa)+$", "text": "a" * 80 + "b"}
SMALL = Limits(max_pattern_seconds=0.03, max_yaql_steps=500)


def computing(expression):
    return hot(resources={"a": value(expression)})


def yaql(expression):
    return computing({"yaql": {"expression": expression, "data": SLOW}})


def matching(pattern, text, count=1):
    parameter = {"type": "string", "default": text, "constraints": [{"allowed_pattern": pattern}]}
    return hot(parameters={f"p{number}": parameter for number in range(count)})


HOSTILE = {
    "aliases": (
        HEAD + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
        "max_value_bytes",
    ),
    "deep aliases": (
        HEAD + "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)),
        "max_nesting",
    ),
    "deep json": ("[" * 10**6, "max_nesting"),
    "deep yaml": ("- " * 10**6, "max_nesting"),
    "repeat": (
        computing({"repeat": {"for_each": {f"%{n}": list("abcdefghij") for n in range(12)}, "template": ""}}),
        "max_value_bytes",
    ),
    "str_replace": (
        computing({"str_replace": {"template": "a" * 10**6, "params": {"a": "b" * 10**6}}}),
        "max_value_bytes",
    ),
    "list_join": (computing({"list_join": ["a" * 10**6, [""] * 10**5]}), "max_value_bytes"),
    "group": (hot(resources={"a": group(value(), 10**9)}), "max_resources"),
    "groups": (hot(resources={"a": group(group(group(value(), 1000), 1000), 1000)}), "max_resources"),
    "conditions": (hot(conditions={f"c{n}": {"not": f"c{n + 1}"} for n in range(5000)}), "max_nesting"),
    "slow pattern": (matching(SLOW["pattern"], SLOW["text"]), "max_pattern_seconds"),
    "vast pattern": (matching("((a{999}){999}){999}", "a"), "too large"),
    "hidden vast pattern": (matching("(?x)((a{999})#)\n{999}){999}", "a"), "too large"),
    "yaql loops": (
        yaql("range(999).select(range(999).select(range(999).sum()).sum()).sum()"),
        "max_yaql_steps",
    ),
    "yaql power": (yaql("pow(9, 999999999)"), "too large"),
    "yaql shift": (yaql("shiftBitsLeft(1, 99999999999)"), "too large"),
    "yaql round": (yaql("round(1, -999999999)"), "too large"),
    "yaql pattern": (yaql("$.data.text.matches($.data.pattern)"), "max_pattern_seconds"),
    "yaql regex": (yaql("regex($.data.pattern).replace($.data.text, '')"), "max_pattern_seconds"),
    "yaql doubling": (yaql("range(60).aggregate([$1, $1], 1)"), "max_yaql_bytes"),
    "yaql replace": (yaql("('a' * 500000).replace('a', 'b' * 500000)"), "max_yaql_bytes"),
    "yaql copies": (yaql("[1] * 20000000"), "max_yaql_bytes"),
    "yaql arguments": (yaql(f"let('a' * 900000) -> concat({', '.join('$' * 99)})"), "max_yaql_bytes"),
    "yaql trim": (yaql("('a' * 500000).trim('b' * 500000 + 'a')"), "max_value_bytes"),
    "yaql endless": (yaql("sequence().len()"), "max_yaql_"),
    "yaql recursion": (yaql("def(f, f()) -> f()"), "the limit is"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_template_is_refused_by_a_named_limit(name):
    template, cause = HOSTILE[name]
    assert cause in diagnostics(template, limits=SMALL)[0].message


def test_a_template_that_includes_itself_is_refused():
    template = hot(resources={"a": {"type": "a.yaml"}})
    assert "a.yaml includes itself" in the_error(template, files={"a.yaml": template}).message


def test_recursion_that_a_condition_ends_is_allowed_up_to_the_depth_limit():
    rest = {"str_split": ["+", {"get_param": "p"}, 0]}
    inner = {
        "type": "a.yaml",
        "properties": {"p": rest},
        "condition": {"not": {"equals": [{"get_param": "p"}, "a"]}},
    }
    template = hot(parameters={"p": {"type": "string", "default": "a+b"}}, resources={"a": inner})
    assert diagnostics(template, files={"a.yaml": template}) == []
    assert "max_depth" in the_error(template, files={"a.yaml": template}, limits=Limits(max_depth=0)).message


def test_a_tree_that_fans_out_is_counted_before_it_is_evaluated():
    def level(depth):
        kind = f"{depth + 1}.yaml" if depth < 10 else "OS::Heat::None"
        passed = lambda n: {"p": {"list_join": ["", [{"get_param": "p"}, str(n)]]}}  # noqa: E731
        resources = {f"r{n}": {"type": kind, "properties": passed(n)} for n in range(10)}
        return hot(parameters={"p": {"type": "string", "default": ""}}, resources=resources)

    files = {f"{depth}.yaml": level(depth) for depth in range(11)}
    assert "max_resources" in the_error(level(0), files=files, limits=Limits(max_resources=10**8)).message


def test_a_value_that_grows_from_stack_to_stack_is_refused():
    inner = {"type": "a.yaml", "properties": {"p": [{"get_param": "p"}] * 100}}
    template = hot(parameters={"p": {"type": "json", "default": ["x" * 1000]}}, resources={"a": inner})
    assert "max_value_bytes" in the_error(template, files={"a.yaml": template}).message


def test_a_value_that_grows_only_at_run_time_fails_its_resource():
    scope = root(hot(resources={"a": value(), "b": value([{"get_attr": ["a", "value"]}] * 100)}))
    with pytest.raises(TemplateError, match=r'resource "b".*max_value_bytes'):
        scope.resolve(scope.resources["b"], Facts(a={"value": "x" * 10**6}))


def test_a_library_counts_the_work_that_a_planner_must_share_out():
    scope = root(yaql("range(100).select($ + 1).sum()"))
    scope.resolve(scope.resources["a"], Facts())
    assert scope.library.work > 100 * WORK_PER_DECISION


def costly_conditions(count):
    costly = {"yaql": {"expression": "range(200).select($ + 1).sum() > 0", "data": {}}}
    return hot(resources={f"r{number}": value() | {"condition": costly} for number in range(count)})


def test_costly_dependencies_are_found_in_stretches_that_callers_can_share():
    scope = root(costly_conditions(6))
    first, second = scope.analyze_in_slices(), scope.analyze_in_slices()

    assert next(first) > 0
    one = scope.library.work
    assert next(second) > 0 and scope.library.work < 3 * one
    first.close()

    assert len(scope.resources) == 6 and scope.library.work > 5 * one
    assert list(second) == []


def test_an_ordinary_template_is_surveyed_without_a_pause():
    assert (
        list(root(hot(resources={f"r{number}": value() for number in range(500)})).analyze_in_slices()) == []
    )


@pytest.mark.parametrize(
    "text",
    [
        HEAD
        + "resources:  # all\n\n"
        + "".join(f"  r{n}:\n    type: [\n" for n in range(4))
        + "outputs:\n  o: 1\n",
        json.dumps({"resources": dict.fromkeys("abcd")}),
        {"Resources": dict.fromkeys("abcd")},
    ],
)
def test_too_many_resources_are_refused_before_the_template_is_read(text):
    assert "has 4 resources" in compiled_template(text, Limits(max_resources=3)).errors[0].message


def test_a_glance_counts_only_the_names_of_resources():
    resources = "".join(f"  r{n}:\n    type: T\n  # old: 1\n" for n in range(3))
    text = HEAD + f"resources:\n{resources}outputs:\n  o: {{value: 1}}\n"
    assert not compiled_template(text, Limits(max_resources=3)).errors
