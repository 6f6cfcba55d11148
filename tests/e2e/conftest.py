"""Fixtures for the end-to-end tests, in which each service is a process on real Kafka and PostgreSQL."""

import pytest

from tests.support.local_types import end_local_programs
from tests.support.provider import PLUGIN_PATH, Provider


@pytest.fixture(scope="session")
def _shared_cluster(make_session_cluster, tmp_path_factory):
    local = tmp_path_factory.mktemp("local")
    env = {"PYTHONPATH": PLUGIN_PATH, "STOKER_LOCAL_DIR": str(local)}
    yield make_session_cluster(env=env, pools=("default", "local"))
    end_local_programs(local)


@pytest.fixture
def e2e_cluster(_shared_cluster):
    """A cluster with default settings and the local types. A test may kill any of its processes."""
    _shared_cluster.start()
    return _shared_cluster


@pytest.fixture
def api(e2e_cluster):
    return e2e_cluster.api


@pytest.fixture
def provider():
    """A new ledger provider. Any ordering violation that it records fails the test."""
    with Provider() as running:
        yield running
        print("The provider saw:", running.changes())
        assert running.violations == []
