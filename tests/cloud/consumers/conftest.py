"""Installs the programs that were written for Heat, in an environment of their own."""

import pytest

from tests.cloud.rig import cloud, seed


@pytest.fixture(scope="session")
def consumers():
    """The folder of the virtual environment."""
    env = cloud.HOME / "consumers-env"
    cloud.install(env, cloud.HERE.parent / "consumers/requirements.txt")
    return env


@pytest.fixture(autouse=True)
def _in_the_catalog(keystone_cluster):
    seed.register("orchestration", f"{keystone_cluster.root_url}/v1/%(project_id)s")
