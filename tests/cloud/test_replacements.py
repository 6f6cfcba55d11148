"""Replacements and rollbacks of a server and its port, and a server's deployments, through the engine."""

import re
from base64 import b64decode

import httpx
import yaml

from tests.cloud.project import TIMEOUT_SECONDS
from tests.cloud.rig import seed
from tests.cloud.test_stacks import SHOP, server_without_network
from tests.support.client import template
from tests.support.waiting import eventually


def database(port=None, server=None, **more):
    """Return the shop's template without its web servers, with changes to the port and the server."""
    definition = yaml.safe_load(SHOP.read_text())
    resources = definition["resources"]
    del resources["web"], resources["spare_port"], definition["outputs"]["web"]
    resources["port"]["properties"] |= {"fixed_ips": [{"ip_address": "10.0.0.9"}], **(port or {})}
    resources["database"]["properties"] |= server or {}
    resources |= more
    return definition


def server_and_port_ids(project):
    """Assert that the floating IP, port and volume all lead to the one server, and return the two ids."""
    (server,) = project.live_servers()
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
    server, port = server_and_port_ids(project)

    failing = {
        "type": "OS::Heat::TestResource",
        "properties": {"fail": True},
        "depends_on": ["attachment", "address"],
    }
    other_mac, other_data = {"mac_address": "fa:16:3e:00:00:09"}, {"user_data": "#!/bin/sh"}
    api.update(stack, database(other_mac, other_data, last=failing), disable_rollback=False)
    final_statuses = ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
    eventually(lambda: api.show(stack)["stack_status"] in final_statuses, timeout=TIMEOUT_SECONDS)
    api.wait(stack, "ROLLBACK_COMPLETE")
    failures = {
        each["resource_name"]: each for each in api.events(stack) if "FAILED" in each["resource_status"]
    }
    assert "last" in failures, [each["resource_status_reason"] for each in failures.values()]
    assert server_and_port_ids(project) == (server, port)

    api.update(stack, database(other_mac), disable_rollback=True)
    api.wait(stack)
    same_server, new_port = server_and_port_ids(project)
    assert (same_server, new_port == port) == (server, False)


def test_a_guest_finds_its_deployments_at_the_url_in_its_user_data(api, project):
    deployment_properties = {"config": {"get_resource": "config"}, "server": {"get_resource": "db"}}
    resources = {
        "db": server_without_network(name="db", user_data_format="SOFTWARE_CONFIG"),
        "config": {"type": "OS::Heat::SoftwareConfig", "properties": {"config": "echo hello"}},
        "deployment": {"type": "OS::Heat::SoftwareDeployment", "properties": deployment_properties},
    }
    stack = api.create(template(resources))
    api.wait_resource(stack, "deployment", "CREATE_IN_PROGRESS", TIMEOUT_SECONDS)
    user_data = b64decode(seed.connect().compute.get_server(project.servers()["db"]).user_data).decode()
    url = re.search(r'"metadata_url": "([^"]+)"', user_data)[1]

    (work,) = eventually(lambda: httpx.get(url, trust_env=False).json()["deployments"])
    assert work["config"] == "echo hello"
    inputs = {each["name"]: each["value"] for each in work["inputs"]}
    httpx.post(inputs["deploy_signal_id"], json={"deploy_status_code": 0}, trust_env=False).raise_for_status()
    api.wait(stack)
