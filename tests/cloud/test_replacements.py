"""What a server and its port hand over when the engine replaces them, and what its guest is told."""

import re
from base64 import b64decode

import httpx
import yaml

from tests.cloud.project import PATIENCE_SECONDS
from tests.cloud.rig import seed
from tests.cloud.test_stacks import SHOP, lone_server
from tests.support.client import template
from tests.support.waiting import eventually


def database(port=None, server=None, **more):
    definition = yaml.safe_load(SHOP.read_text())
    resources = definition["resources"]
    del resources["web"], resources["spare_port"], definition["outputs"]["web"]
    resources["port"]["properties"] |= {"fixed_ips": [{"ip_address": "10.0.0.9"}], **(port or {})}
    resources["database"]["properties"] |= server or {}
    resources |= more
    return definition


def wiring(project):
    """The one server, and the port, address and volume that lead to it."""
    (server,) = project.compute.servers()
    (address,) = project.network.ips(project_id=project.id)
    port = project.network.get_port(address.port_id)
    assert (port.device_id, address.fixed_ip_address, len(server.attached_volumes)) == (
        server.id,
        "10.0.0.9",
        1,
    )
    return server.id, port.id


def test_a_port_and_a_server_are_replaced_and_rolled_back_with_their_address_and_volume(api, project):
    api.wait(stack := api.create(database()))
    server, port = wiring(project)

    failing = {
        "type": "OS::Heat::TestResource",
        "properties": {"fail": True},
        "depends_on": ["attachment", "address"],
    }
    other_mac, other_data = {"mac_address": "fa:16:3e:00:00:09"}, {"user_data": "#!/bin/sh"}
    api.update(stack, database(other_mac, other_data, last=failing), disable_rollback=False)
    ends = ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
    eventually(lambda: api.show(stack)["stack_status"] in ends, timeout=PATIENCE_SECONDS)
    api.wait(stack, "ROLLBACK_COMPLETE")
    failures = {one["resource_name"]: one for one in api.events(stack) if "FAILED" in one["resource_status"]}
    assert "last" in failures, [one["resource_status_reason"] for one in failures.values()]
    assert wiring(project) == (server, port)

    api.update(stack, database(other_mac), disable_rollback=True)
    api.wait(stack)
    same_server, new_port = wiring(project)
    assert (same_server, new_port == port) == (server, False)


def test_a_guest_finds_its_deployments_at_the_url_in_its_user_data(api, project):
    ends = {"config": {"get_resource": "config"}, "server": {"get_resource": "db"}}
    resources = {
        "db": lone_server(name="db", user_data_format="SOFTWARE_CONFIG"),
        "config": {"type": "OS::Heat::SoftwareConfig", "properties": {"config": "echo hello"}},
        "deployment": {"type": "OS::Heat::SoftwareDeployment", "properties": ends},
    }
    stack = api.create(template(resources))
    api.wait_resource(stack, "deployment", "CREATE_IN_PROGRESS", PATIENCE_SECONDS)
    told = b64decode(seed.connect().compute.get_server(project.servers()["db"]).user_data).decode()
    url = re.search(r'"metadata_url": "([^"]+)"', told)[1]

    (work,) = eventually(lambda: httpx.get(url, trust_env=False).json()["deployments"])
    assert work["config"] == "echo hello"
    inputs = {one["name"]: one["value"] for one in work["inputs"]}
    httpx.post(inputs["deploy_signal_id"], json={"deploy_status_code": 0}, trust_env=False).raise_for_status()
    api.wait(stack)
