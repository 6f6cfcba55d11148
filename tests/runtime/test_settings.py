"""Tests how settings are loaded from flags and variables, and their errors."""

import argparse
import re

import pytest

from scripts import settings_page
from stoker_runtime.options import add_flags
from stoker_runtime.settings import Settings, SettingsError


def load(*flags, **variables):
    parser = argparse.ArgumentParser()
    add_flags(Settings, parser)
    return Settings.load(
        parser.parse_args(flags), {f"STOKER_{name}": text for name, text in variables.items()}
    )


def test_a_flag_overrides_a_variable_which_overrides_the_default():
    settings = load("--port", "1", PORT="2", POOLS="a, b", PARTITIONS="")

    assert (settings.port, settings.pools, settings.partitions) == (1, ("a", "b"), Settings().partitions)


def test_another_process_loads_the_same_settings():
    settings = Settings(pools=("a", "b"), type_limits=(), lease_seconds=1.5, signing_keys=("k" * 32,))

    assert Settings.load(environ=settings.to_environ()) == settings


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("PORT", "http", "must be a whole number, not 'http'"),
        ("PORT", "70000", "must be at most 65535"),
        ("LEASE_SECONDS", "0", "must be at least"),
        ("LEASE_SECONDS", "nan", "must be a finite number"),
        ("LOG_LEVEL", "loud", "must be one of debug, info"),
        ("KAFKA", "broker", "must be HOST:PORT"),
        ("KAFKA", "broker:99999", "must be HOST:PORT"),
        ("POOLS", "", "takes letters"),
        ("TOPIC_PREFIX", "a/b", "takes letters"),
        ("PUBLIC_URL", "stoker.example.org", "must be an http"),
    ],
)
def test_an_invalid_value_is_reported_with_its_variable_and_the_cause(name, text, problem):
    with pytest.raises(SettingsError, match=rf"STOKER_{name} \(--[a-z-]+\) {re.escape(problem)}"):
        load(**{name: text})


@pytest.mark.parametrize("name", ["DATABASE_URL", "ENCRYPTION_KEYS", "SIGNING_KEYS"])
def test_an_error_never_shows_a_secret(name):
    with pytest.raises(SettingsError, match=name) as raised:
        load(**{name: "hunter2"})

    assert "hunter2" not in str(raised.value)
    assert "hunter2" not in repr(load(**{name: "postgresql://user:hunter2@database/stoker"}))


def test_a_secret_can_come_from_a_file(tmp_path):
    (tmp_path / "password").write_text("hunter2\n")

    assert load(KAFKA_PASSWORD_FILE=str(tmp_path / "password")).kafka_password == "hunter2"
    with pytest.raises(SettingsError, match="STOKER_KAFKA_PASSWORD_FILE: cannot read"):
        load(KAFKA_PASSWORD_FILE=str(tmp_path / "missing"))


def test_all_missing_settings_are_named_at_once():
    with pytest.raises(SettingsError, match=r"(?s)STOKER_KAFKA_USERNAME.*STOKER_KAFKA_PASSWORD"):
        load(KAFKA_PROTOCOL="SASL_SSL")


def test_the_manual_lists_every_setting():
    assert settings_page.PAGE.read_text() == settings_page.page(), "Run `uv run poe docs`"
