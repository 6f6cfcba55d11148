import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stoker_converge.model.rows import Resource
from stoker_store.core.vault import Vault
from stoker_store.formats import versions
from stoker_store.formats.blob_columns import RECORD, RESOURCE, REVISION, SIGNAL, SNAPSHOT
from stoker_store.formats.errors import StorageError, UnsupportedBlob

KEY = ("project", "door", 1)
TEXT = st.text(st.characters() | st.sampled_from("\0\ud83d\ude00"))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)
each_format = pytest.mark.parametrize("format", range(1, versions.CURRENT_FORMAT + 1))


def vault_of(*letters, format=versions.CURRENT_FORMAT):
    vault = Vault([letter * 32 for letter in letters])
    vault.observe_format(format)
    return vault


@each_format
@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(value=VALUES)
def test_any_json_value_comes_back_exactly(format, value):
    vault = vault_of("a", format=format)
    assert repr(vault.decrypt(SIGNAL, KEY, vault.encrypt(SIGNAL, KEY, value))) == repr(value)


@each_format
@pytest.mark.parametrize("awkward", ["\ud83d\ude00", "\0", 10**40, math.nan, -0.0, "x" * 100_000], ids=type)
def test_a_row_keeps_awkward_values_and_the_order_of_keys(format, awkward):
    vault, texts = vault_of("a", format=format), ("stack_id", "name", "path", "type", "resolved_type")
    properties = {"z": awkward, "a": [1, 1.0, True], str(awkward): None}
    row = Resource(id=1, created_at=0.5, properties=properties, **dict.fromkeys(texts, str(awkward)))
    assert repr(vault.decrypt(RESOURCE, KEY, vault.encrypt(RESOURCE, KEY, row))) == repr(row)


@each_format
@pytest.mark.parametrize("value", ["plain", 10**40])
def test_a_value_that_a_worker_encoded_is_stored_in_the_write_format(format, value):
    vault = vault_of("a", format=format)
    blob = vault.encrypt_encoded(REVISION, KEY, versions.encode(REVISION, {"template": value}))
    assert blob[:6] == vault.encrypt(REVISION, KEY, {"template": value})[:6]
    assert vault.decrypt(REVISION, KEY, blob) == {"template": value}


def test_a_blob_shows_nothing_and_never_repeats():
    first, second = (vault_of("a").encrypt(SIGNAL, KEY, "hunter2") for _ in range(2))
    assert b"hunter2" not in first
    assert first != second


def test_the_first_key_encrypts_and_every_key_decrypts():
    rotated, new = vault_of("b", "a"), vault_of("b")
    old = vault_of("a").encrypt(SIGNAL, KEY, [1])

    assert rotated.decrypt(SIGNAL, KEY, old) == [1]
    assert new.decrypt(SIGNAL, KEY, rotated.encrypt(SIGNAL, KEY, [1])) == [1]
    assert new.decrypt(SIGNAL, KEY, rotated.reencrypt(SIGNAL, KEY, old)) == [1]
    with pytest.raises(UnsupportedBlob, match="needs the encryption key"):
        new.decrypt(SIGNAL, KEY, old)


@each_format
def test_a_change_to_any_byte_or_to_the_length_is_noticed(format):
    vault = vault_of("a", format=format)
    blob = vault.encrypt(SIGNAL, KEY, {"a": 1})
    for place in range(len(blob)):
        for changed in (blob[place] ^ 1, blob[place] ^ 3):
            with pytest.raises(StorageError):
                vault.decrypt(SIGNAL, KEY, blob[:place] + bytes([changed]) + blob[place + 1 :])
        with pytest.raises(StorageError):
            vault.decrypt(SIGNAL, KEY, blob[:place])


@pytest.mark.parametrize(
    ("column", "key"),
    [
        (RECORD, ("other", "config", "a")),
        (RECORD, ("project", "config", "b")),
        (RECORD, ("project", "confi", "ga")),
        (SNAPSHOT, ("project", "config", "a")),
    ],
)
def test_a_blob_that_is_moved_to_another_row_or_column_does_not_decrypt(column, key):
    vault = vault_of("a")
    blob = vault.encrypt(RECORD, ("project", "config", "a"), {})
    with pytest.raises(StorageError, match="belongs to another row"):
        vault.decrypt(column, key, blob)


def test_a_process_that_has_read_a_newer_format_no_longer_writes_the_older():
    behind = vault_of("a", format=1)
    behind.decrypt(SIGNAL, KEY, vault_of("a").encrypt(SIGNAL, KEY, None))
    assert behind.encrypt(SIGNAL, KEY, None)[0] == versions.CURRENT_FORMAT
