"""End-to-end tests: every service is a process of its own, over real Kafka and PostgreSQL."""

import pytest

from tests.support.local_types import end_local_programs
from tests.support.provider import PLUGIN_PATH, Provider


@pytest.fixture(scope="session")
def _site(make_session_cluster, tmp_path_factory):
    local = tmp_path_factory.mktemp("local")
    env = {"PYTHONPATH": PLUGIN_PATH, "STOKER_LOCAL_DIR": str(local)}
    yield make_session_cluster(env=env, pools=("default", "local"))
    end_local_programs(local)


@pytest.fixture
def site(_site):
    """A cluster with default settings and the local types enabled. Tests may kill any part of it."""
    _site.start()
    return _site


@pytest.fixture
def api(site):
    return site.api


@pytest.fixture
def provider():
    with Provider() as running:
        yield running
        print("The provider saw:", running.changes())
        assert running.violations == []
