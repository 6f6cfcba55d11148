"""Tests the search for known secrets in text that has no marks."""

import pytest

from stoker_hot.masking import WITHHELD, Masker


@pytest.mark.parametrize(
    ("secrets", "text", "expected"),
    [
        (["s3cret", "s3cret-too"], "a s3cret-too, \u00e9 s3cret", "a ******, \u00e9 ******"),
        (["two\nlines"], r"got 'two\nlines'", "got '******'"),
        (["1"], "1", "******"),
        (["1"], "port 1", "port 1"),
        (["half\ud800"], "a half\ud800 pair", "a ****** pair"),
    ],
)
def test_a_text_has_its_whole_secrets_masked(secrets, text, expected):
    assert Masker(secrets).text(text) == expected


@pytest.mark.parametrize(
    ("secret", "message", "expected"),
    [
        ("Zq7Xk2Vw9Jm4", "bad key Zq7Xk2Vw...", "bad key ******..."),
        ("Zq7Xk2Vw9Jm4", "...VW9JM4: not found", "...******: not found"),
        ("BEGIN\nZq7Xk2Vw9Jm4\nEND", "line 2: Zq7Xk2Vw9Jm4", "line 2: ******"),
        ("ab,cd", 'the item "cd" is unknown', 'the item "******" is unknown'),
        ("7", "7 is not 17", "****** is not 17"),
        ("x" * 300_000, "any message", WITHHELD),
    ],
    ids=range(6),
)
def test_a_message_has_pieces_of_secrets_masked_too(secret, message, expected):
    assert Masker([secret]).message(message) == expected
