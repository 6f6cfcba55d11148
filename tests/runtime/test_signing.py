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
    "claim",
    [
        ("metadata", "root", 7, "a&b"),
        ("signal", "other", 7, "a&b"),
        ("signal", "root", 8, "a&b"),
        ("signal", "root", 7),
    ],
)
def test_a_signature_is_good_for_nothing_else(claim):
    assert not is_signed(SETTINGS, SIGNATURE, *claim)


def test_odd_text_is_merely_unsigned():
    assert not is_signed(SETTINGS, "é", "signal", "root", 7)
    assert not is_signed(SETTINGS, SIGNATURE, "signal", "\ud800", 7)


def test_old_urls_work_until_their_key_is_removed():
    assert is_signed(Settings(signing_keys=(NEW, OLD)), SIGNATURE, "signal", "root", 7, "a&b")
    assert not is_signed(Settings(signing_keys=(NEW,)), SIGNATURE, "signal", "root", 7, "a&b")
