import pytest

from tests.resources.bench import Stack
from tests.support.local_types import end_local_programs


@pytest.fixture
def stack(tmp_path, monkeypatch):
    state = tmp_path / "state"
    monkeypatch.setenv("STOKER_LOCAL_DIR", str(state))
    yield Stack()
    end_local_programs(state)
