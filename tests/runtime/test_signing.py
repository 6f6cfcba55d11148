"""Tests signed URLs and the rotation of signing keys."""

from urllib.parse import parse_qs, urlsplit

import pytest

from stoker_runtime.settings import Settings
from stoker_runtime.signing import is_signed, signed_url

OLD, NEW = "o" * 32, "n" * 32
SETTINGS = Settings(signing_keys=(OLD,), public_url="https://stoker.example.org/")
URL = urlsplit(signed_url(SETTINGS, "signal", "root", 7, "a&b"))
SIGNATURE = URL.path.rpartition("/")[2]


def test_a_url_names_what_it_was_signed_for():
    assert URL.geturl().startswith("https://stoker.example.org/signed/signal/root/7/")
    assert parse_qs(URL.query) == {"subject": ["a&b"]}
    assert is_signed(SETTINGS, SIGNATURE, "signal", "root", 7, "a&b")


@pytest.mark.parametrize(
    "values",
    [
        ("metadata", "root", 7, "a&b"),
        ("signal", "other", 7, "a&b"),
        ("signal", "root", 8, "a&b"),
        ("signal", "root", 7),
    ],
)
def test_a_signature_is_not_valid_for_other_values(values):
    assert not is_signed(SETTINGS, SIGNATURE, *values)


def test_non_ascii_text_is_rejected_without_an_error():
    assert not is_signed(SETTINGS, "é", "signal", "root", 7)
    assert not is_signed(SETTINGS, SIGNATURE, "signal", "\ud800", 7)


def test_old_urls_work_until_their_key_is_removed():
    assert is_signed(Settings(signing_keys=(NEW, OLD)), SIGNATURE, "signal", "root", 7, "a&b")
    assert not is_signed(Settings(signing_keys=(NEW,)), SIGNATURE, "signal", "root", 7, "a&b")
