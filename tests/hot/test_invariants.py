"""Property-based tests: rules that the parser and the functions must satisfy for any input."""

import json
import random
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker_hot.diagnostics.limits import DEFAULT_LIMITS
from stoker_hot.syntax.document import Document
from stoker_hot.values import same
from tests.fuzz.inputs import STRUCTURED_MARKER, check_request
from tests.hot.helpers import evaluate

few_examples = settings(max_examples=50, deadline=None, derandomize=True, database=None)
words = st.text("abc", max_size=4)
keys = st.text("abc", min_size=1, max_size=3)
texts = st.text(st.characters(codec="utf-8"), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
lists = st.lists(
    st.recursive(words | st.integers(0, 2), lambda inner: st.lists(inner, max_size=2), max_leaves=3),
    max_size=6,
)


@few_examples
@given(values)
def test_a_value_reads_the_same_from_json_and_from_yaml(value):
    for text in (json.dumps([value]), json.dumps([value], indent="\t"), yaml.safe_dump([value])):
        assert same(Document(text, DEFAULT_LIMITS).value, [value])


@few_examples
@given(st.lists(words, min_size=1))
def test_splitting_undoes_joining(items):
    assert evaluate({"str_split": [",", {"list_join": [",", items]}]}) == items


@few_examples
@given(st.text("abc ", max_size=20), st.dictionaries(keys, words, max_size=4))
def test_str_replace_takes_longer_keys_first_and_never_searches_a_value(text, params):
    expected, order = text, sorted(params, key=lambda key: (-len(key), key))
    for number, key in enumerate(order):
        expected = expected.replace(key, str(number))
    expected = expected.translate({ord(str(number)): params[key] for number, key in enumerate(order)})
    assert evaluate({"str_replace": {"template": text, "params": params}}) == expected


@few_examples
@given(lists, lists)
def test_list_functions_agree_with_their_plain_definitions(first, second):
    both = first + second
    assert evaluate({"list_concat": [first, second]}) == both
    assert evaluate({"list_concat_unique": [first, second]}) == [
        item for index, item in enumerate(both) if item not in both[:index]
    ]
    assert evaluate({"filter": [first, second]}) == [item for item in second if item not in first]
    assert evaluate([{"contains": [item, second]} for item in first]) == [item in second for item in first]


@few_examples
@given(*[st.dictionaries(keys, values, max_size=3)] * 3)
def test_map_merge_is_associative_and_the_last_wins(first, second, third):
    merged = evaluate({"map_merge": [{"map_merge": [first, second]}, third]})
    assert same(merged, evaluate({"map_merge": [first, {"map_merge": [second, third]}]}))
    assert same(merged, first | second | third)


@few_examples
@given(st.lists(words, max_size=4), st.lists(words, max_size=4))
def test_repeat_returns_each_combination_in_order(xs, ys):
    call = {"repeat": {"for_each": {"X": xs, "Y": ys}, "template": ["X", "Y"]}}
    assert evaluate(call) == [[x, y] for x in xs for y in ys]


@few_examples
@given(texts, texts, texts)
def test_the_parts_of_a_url_can_be_read_back(password, path, query):
    parts = {"scheme": "https", "host": "h", "username": "u", "password": password, "query": {"q": query}}
    url = urlsplit(evaluate({"make_url": parts | {"path": f"/{path}"}}))
    assert (url.hostname, unquote(url.password or ""), unquote(url.path)) == ("h", password, f"/{path}")
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", query)]


@few_examples
@given(st.booleans(), st.booleans())
def test_conditions_follow_de_morgan(first, second):
    conditions = {
        "a": first,
        "both": {"and": ["a", second]},
        "neither": {"or": [{"not": "a"}, {"not": second}]},
    }
    assert evaluate([{"if": [name, True, False]} for name in ("both", "neither")], conditions=conditions) == [
        first and second,
        not (first and second),
    ]


def test_the_fuzzers_requests_raise_only_template_errors():
    accepted = set()
    for seed in range(400):
        generator = random.Random(seed)
        accepted.add(
            check_request(
                STRUCTURED_MARKER
                + bytes(generator.randrange(256) * generator.randrange(2) for _ in range(300))
            )
        )
    assert accepted == {True, False}
