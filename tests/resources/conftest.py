"""Fixtures for the tests of the built-in types."""

import pytest

from tests.resources.driver import StackDriver
from tests.support.local_types import end_local_programs


@pytest.fixture
def stack(tmp_path, monkeypatch):
    """A stack whose local types use a temporary folder. Its programs are stopped after the test."""
    state = tmp_path / "state"
    monkeypatch.setenv("STOKER_LOCAL_DIR", str(state))
    yield StackDriver()
    end_local_programs(state)
