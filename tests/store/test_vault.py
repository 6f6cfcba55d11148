import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker_converge.rows import Resource
from stoker_store.codec import resource_from
from stoker_store.vault import UnknownKey, Vault, VaultError

VAULT = Vault(["a" * 32])
TEXT = st.text(st.characters() | st.sampled_from("\0\ud83d\ude00"))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(VALUES)
def test_any_json_value_comes_back_exactly(value):
    assert repr(VAULT.open(VAULT.seal(value))) == repr(value)


@pytest.mark.parametrize("awkward", ["\ud83d\ude00", "\0", 10**40, math.nan, -0.0, "x" * 100_000], ids=type)
def test_a_row_keeps_awkward_values_and_the_order_of_keys(awkward):
    row = Resource(1, "s", "n", "n", "T", "T", 0.5, properties={"z": awkward, "a": [1, 1.0, True]})
    assert repr(resource_from(VAULT, VAULT.seal(row))) == repr(row)


def test_a_blob_shows_nothing_and_never_repeats():
    first, second = VAULT.seal("hunter2"), VAULT.seal("hunter2")
    assert b"hunter2" not in first
    assert first != second


def test_the_first_key_seals_and_every_key_opens():
    rotated, new = Vault(["b" * 32, "a" * 32]), Vault(["b" * 32])
    old = VAULT.seal([1])
    assert rotated.open(old) == new.open(rotated.seal([1])) == new.open(rotated.reseal(old)) == [1]
    with pytest.raises(UnknownKey, match="needs the encryption key"):
        new.open(old)


def test_a_change_to_any_byte_is_noticed():
    blob = VAULT.seal({"a": 1})
    for place in range(len(blob)):
        with pytest.raises(VaultError):
            VAULT.open(blob[:place] + bytes([blob[place] ^ 1]) + blob[place + 1 :])
