"""Properties that hold for any input."""

import json
import random
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker_hot.diagnostics.limits import DEFAULT_LIMITS
from stoker_hot.syntax.document import Document
from stoker_hot.values import same
from tests.fuzz.inputs import check
from tests.hot.kit import evaluated

quick = settings(max_examples=50, deadline=None, derandomize=True, database=None)
words = st.text("abc", max_size=4)
keys = st.text("abc", min_size=1, max_size=3)
texts = st.text(st.characters(codec="utf-8"), max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
lists = st.lists(
    st.recursive(words | st.integers(0, 2), lambda it: st.lists(it, max_size=2), max_leaves=3), max_size=6
)


@quick
@given(values)
def test_a_value_reads_the_same_from_json_and_from_yaml(value):
    for text in (json.dumps([value]), json.dumps([value], indent="\t"), yaml.safe_dump([value])):
        assert same(Document(text, DEFAULT_LIMITS).value, [value])


@quick
@given(st.lists(words, min_size=1))
def test_splitting_undoes_joining(items):
    assert evaluated({"str_split": [",", {"list_join": [",", items]}]}) == items


@quick
@given(st.text("abc ", max_size=20), st.dictionaries(keys, words, max_size=4))
def test_str_replace_takes_longer_keys_first_and_never_searches_a_value(text, params):
    wanted, order = text, sorted(params, key=lambda key: (-len(key), key))
    for number, key in enumerate(order):
        wanted = wanted.replace(key, str(number))
    wanted = wanted.translate({ord(str(number)): params[key] for number, key in enumerate(order)})
    assert evaluated({"str_replace": {"template": text, "params": params}}) == wanted


@quick
@given(lists, lists)
def test_list_functions_agree_with_their_plain_definitions(first, second):
    both = first + second
    assert evaluated({"list_concat": [first, second]}) == both
    assert evaluated({"list_concat_unique": [first, second]}) == [
        it for n, it in enumerate(both) if it not in both[:n]
    ]
    assert evaluated({"filter": [first, second]}) == [it for it in second if it not in first]
    assert evaluated([{"contains": [it, second]} for it in first]) == [it in second for it in first]


@quick
@given(*[st.dictionaries(keys, values, max_size=3)] * 3)
def test_map_merge_is_associative_and_the_last_wins(first, second, third):
    merged = evaluated({"map_merge": [{"map_merge": [first, second]}, third]})
    assert same(merged, evaluated({"map_merge": [first, {"map_merge": [second, third]}]}))
    assert same(merged, first | second | third)


@quick
@given(st.lists(words, max_size=4), st.lists(words, max_size=4))
def test_repeat_gives_each_combination_in_order(xs, ys):
    call = {"repeat": {"for_each": {"X": xs, "Y": ys}, "template": ["X", "Y"]}}
    assert evaluated(call) == [[x, y] for x in xs for y in ys]


@quick
@given(texts, texts, texts)
def test_the_parts_of_a_url_can_be_read_back(password, path, query):
    parts = {"scheme": "https", "host": "h", "username": "u", "password": password, "query": {"q": query}}
    url = urlsplit(evaluated({"make_url": parts | {"path": f"/{path}"}}))
    assert (url.hostname, unquote(url.password or ""), unquote(url.path)) == ("h", password, f"/{path}")
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", query)]


@quick
@given(st.booleans(), st.booleans())
def test_conditions_follow_de_morgan(first, second):
    conditions = {
        "a": first,
        "both": {"and": ["a", second]},
        "neither": {"or": [{"not": "a"}, {"not": second}]},
    }
    assert evaluated(
        [{"if": [name, True, False]} for name in ("both", "neither")], conditions=conditions
    ) == [
        first and second,
        not (first and second),
    ]


def test_the_fuzzers_requests_give_only_template_errors():
    verdicts = set()
    for seed in range(400):
        dice = random.Random(seed)
        verdicts.add(check(b"\x80" + bytes(dice.randrange(256) * dice.randrange(2) for _ in range(300))))
    assert verdicts == {True, False}
