"""The conformance suite for Ironic's port, on a node that the test creates."""

import pytest

from stoker_openstack.conformance import Example, Suite
from tests.cloud.rig import cloud


@pytest.mark.parametrize("role", ["admin"])
@pytest.mark.usefixtures("stack")
def test_a_port_conforms(project):
    cloud.add("ironic")
    ironic = project.sdk.baremetal
    node = ironic.create_node(driver="fake-hardware", name=project.name)
    bond = ironic.create_port_group(node_id=node.id, name=project.name)
    address = "52:54:" + ":".join(project.id[index : index + 2] for index in (0, 2, 4))
    switch = {"switch_id": "0a:1b:2c:3d:4e:5f", "port_id": "eth0", "hostname": "rack"}

    with Suite() as suite:
        suite.check(
            Example(
                "OS::Ironic::Port",
                {"node": node.name, "address": f"{address}:0A"},
                updates={
                    "address": f"{address}:0B",
                    "local_link_connection": switch,
                    "is_smartnic": True,
                    "physical_network": "provider",
                    "pxe_enabled": False,
                    "extra": {"a": 1},
                    "portgroup": bond.name,
                },
                skipped={"node": "Ironic 39 answers 500 to any move of a port to another node."},
            )
        )
