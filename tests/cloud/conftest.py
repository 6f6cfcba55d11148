"""Fixtures for the tests on real OpenStack services. They use a running test cloud, or start one."""

from functools import partial

import pytest
import yaml

from stoker_openstack.connection import shared_connection
from tests.cloud.project import TIMEOUT_SECONDS, Project
from tests.cloud.proxy import CloudProxy
from tests.cloud.rig import cloud, config, seed
from tests.resources.driver import StackDriver
from tests.support.client import Client
from tests.support.servers import unique_name

CLUSTER_SETTINGS = {"lease_seconds": 4.0, "sweep_seconds": 5.0, "retry_seconds": 0.2}
CLUSTER_SETTINGS |= {"retention_seconds": 2.0, "keep_credentials_seconds": 5.0}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(cloud.HERE.parent):
            item.add_marker(pytest.mark.timeout(2400))
            item.add_marker(pytest.mark.filterwarnings("ignore::Warning:openstack"))


@pytest.fixture(scope="session", autouse=True)
def _cloud(pytestconfig):
    if cloud.is_up():
        cloud.add(*config.PORTS)
        yield
        return
    try:
        with pytestconfig.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
            cloud.up()
        yield
    finally:
        cloud.down()


@pytest.fixture
def role():
    """The Keystone role of the test's user. Parametrize `role` to choose another."""
    return "member"


@pytest.fixture
def project(tmp_path, role):
    return Project(tmp_path, role)


@pytest.fixture
def stack(project, monkeypatch):
    """A stack that runs the types directly, with the project's credentials and no engine."""
    for name, value in project.environ.items():
        monkeypatch.setenv(name, value)
    shared_connection.cache_clear()
    return StackDriver()


@pytest.fixture
async def lan(stack):
    """A network named `lan` and its subnet, `lan-v4`."""
    net = await stack.add("OS::Neutron::Net", name="lan")
    subnet = await stack.add("OS::Neutron::Subnet", network="lan", name="lan-v4", cidr="10.0.0.0/24")
    return net, subnet


@pytest.fixture
async def router(stack, lan):
    """A router between `lan` and the external network."""
    router = await stack.add("OS::Neutron::Router", external_gateway_info={"network": "public"})
    await stack.add("OS::Neutron::RouterInterface", router=router.id, subnet="lan-v4")
    return router


@pytest.fixture(scope="session")
def proxy():
    with CloudProxy() as running:
        yield running
        running.shutdown()


@pytest.fixture(scope="session")
def keystone_cluster(make_session_cluster, tmp_path_factory, proxy):
    """A Stoker cluster in Keystone's catalog as `orchestration`. It reaches the cloud through the proxy."""
    user = unique_name()
    seed.add_project(user, "service")
    clouds = tmp_path_factory.mktemp("stoker") / "clouds.yaml"
    clouds.write_text(yaml.safe_dump({"clouds": {"stoker": seed.login(user, user) | proxy.overrides()}}))
    env = {"OS_CLIENT_CONFIG_FILE": str(clouds), "STOKER_KEYSTONE_CLOUD": "stoker"}
    env["STOKER_REMOTE_CLOUDS"] = config.AUTH_URL
    cluster = make_session_cluster(env=env, **CLUSTER_SETTINGS)
    seed.register("orchestration", f"{cluster.root_url}/v1/%(project_id)s")
    return cluster


@pytest.fixture
def api(keystone_cluster, project):
    """A client of that cluster, with the project's Keystone token."""
    with Client(f"{keystone_cluster.root_url}/v1/{project.id}", project.sdk.auth_token) as client:
        client.wait = partial(client.wait, timeout=TIMEOUT_SECONDS)
        yield client
