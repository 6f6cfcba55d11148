from urllib.parse import parse_qs, urlsplit

import pytest

from stoker_runtime.settings import Settings
from stoker_runtime.signing import Grant, signed_url, verify_signature

OLD, NEW = "o" * 32, "n" * 32
SETTINGS = Settings(signing_keys=(OLD,), public_url="https://stoker.example.org/")
GRANT, TAG = Grant("signal", "root", 7, "a&b"), "0123456789ab"
URL = urlsplit(signed_url(SETTINGS, GRANT, TAG))
SIGNATURE = URL.path.rpartition("/")[2]


def test_a_url_names_what_it_was_signed_for():
    assert URL.geturl().startswith("https://stoker.example.org/signed/signal/root/7/")
    assert parse_qs(URL.query) == {"subject": ["a&b"]}
    assert verify_signature(SETTINGS, GRANT, SIGNATURE) == TAG


@pytest.mark.parametrize(
    "change", [{"purpose": "metadata"}, {"root_id": "other"}, {"resource_id": 8}, {"subject": ""}]
)
def test_a_signature_is_valid_for_no_other_grant(change):
    assert verify_signature(SETTINGS, GRANT._replace(**change), SIGNATURE) is None


@pytest.mark.parametrize("tag", ["", "ba9876543210"])
def test_the_generation_tag_cannot_be_changed_or_removed(tag):
    assert verify_signature(SETTINGS, GRANT, SIGNATURE.removesuffix(TAG) + tag) is None


def test_odd_text_is_merely_unsigned():
    assert verify_signature(SETTINGS, GRANT, "é") is None
    assert verify_signature(SETTINGS, GRANT._replace(root_id="\ud800"), SIGNATURE) is None


def test_old_urls_work_until_their_key_is_removed():
    assert verify_signature(Settings(signing_keys=(NEW, OLD)), GRANT, SIGNATURE) == TAG
    assert verify_signature(Settings(signing_keys=(NEW,)), GRANT, SIGNATURE) is None
