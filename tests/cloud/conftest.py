"""These tests need the real cloud of `rig`. They use one that is up, or start their own."""

import pytest

from stoker_openstack.client import shared_cloud
from tests.cloud.project import Project
from tests.cloud.rig import cloud
from tests.resources.bench import Stack


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(cloud.HERE.parent):
            item.add_marker(pytest.mark.timeout(1200))
            item.add_marker(pytest.mark.filterwarnings("ignore::Warning:openstack"))


@pytest.fixture(scope="session", autouse=True)
def _cloud():
    if cloud.is_up():
        yield
        return
    try:
        cloud.up()
        yield
    finally:
        cloud.down()


@pytest.fixture
def role():
    return "member"


@pytest.fixture
def project(tmp_path, role):
    return Project(tmp_path, role)


@pytest.fixture
def stack(project, monkeypatch):
    """Drives the types directly, with the project's `clouds.yaml`."""
    for name, value in project.environ.items():
        monkeypatch.setenv(name, value)
    shared_cloud.cache_clear()
    return Stack()


@pytest.fixture
async def lan(stack):
    net = await stack.add("OS::Neutron::Net", name="lan")
    subnet = await stack.add("OS::Neutron::Subnet", network="lan", name="lan-v4", cidr="10.0.0.0/24")
    return net, subnet


@pytest.fixture
async def router(stack, lan):
    router = await stack.add("OS::Neutron::Router", external_gateway_info={"network": "public"})
    await stack.add("OS::Neutron::RouterInterface", router=router.id, subnet="lan-v4")
    return router
