"""Whole networks through the engine: a changed subnet under a floating IP, and a VPC."""

from functools import partial

import pytest

from tests.cloud.project import TIMEOUT_SECONDS
from tests.support.client import template


@pytest.fixture
def api(stack, make_stoker):
    """A client of a Stoker in this process, which has the project's credentials."""
    client = make_stoker().api
    client.wait = partial(client.wait, timeout=TIMEOUT_SECONDS / 4)
    return client


def ref(name):
    return {"get_resource": name}


def typed(family, **resources):
    return {
        name: {"type": f"{family}::{kind}", "properties": values}
        for name, (kind, values) in resources.items()
    }


def published_port(cidr, **more):
    resources = typed(
        "OS::Neutron",
        net=("Net", {}),
        subnet=("Subnet", {"network": ref("net"), "cidr": cidr}),
        router=("Router", {"external_gateway_info": {"network": "public"}}),
        interface=("RouterInterface", {"router": ref("router"), "subnet": ref("subnet")}),
        port=("Port", {"network": ref("net"), "fixed_ips": [{"subnet": ref("subnet")}]}),
        address=("FloatingIP", {"floating_network": "public", "port_id": ref("port")}),
    )
    return template(resources | more)


def test_a_floating_ip_follows_its_port_to_a_new_subnet_and_back(api, project):
    def target():
        (address,) = project.network.ips(project_id=project.id)
        return address.id, address.port_id, address.fixed_ip_address.rpartition(".")[0]

    api.wait(stack := api.create(published_port("10.20.0.0/24")), "CREATE_COMPLETE")
    address, port, _ = target()
    fixed_ips = project.network.get_port(port).fixed_ips

    failing = {"type": "OS::Heat::TestResource", "properties": {"fail": True}, "depends_on": ["address"]}
    api.update(stack, published_port("10.21.0.0/24", last=failing), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert "last" in {
        each["resource_name"] for each in api.events(stack) if "FAILED" in each["resource_status"]
    }
    assert target() == (address, port, "10.20.0")
    assert project.network.get_port(port).fixed_ips == fixed_ips

    api.update(stack, published_port("10.21.0.0/24"))
    api.wait(stack, "UPDATE_COMPLETE")
    assert target() == (address, port, "10.21.0")
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
    assert project.objects() == {}


def test_a_vpc_leads_an_elastic_ip_to_its_instance(api, project):
    resources = typed(
        "AWS::EC2",
        vpc=("VPC", {"CidrBlock": "10.0.0.0/16"}),
        gateway=("InternetGateway", {}),
        attachment=("VPCGatewayAttachment", {"VpcId": ref("vpc"), "InternetGatewayId": ref("gateway")}),
        subnet=("Subnet", {"VpcId": ref("vpc"), "CidrBlock": "10.0.0.0/24"}),
        table=("RouteTable", {"VpcId": ref("vpc")}),
        route=("SubnetRouteTableAssociation", {"RouteTableId": ref("table"), "SubnetId": ref("subnet")}),
        server=("Instance", {"ImageId": "cirros", "InstanceType": "m1.tiny", "SubnetId": ref("subnet")}),
        address=("EIP", {"InstanceId": ref("server")}),
        disk=("Volume", {"AvailabilityZone": "nova", "Size": 1}),
    )
    resources["address"]["depends_on"] = ["attachment", "route"]
    outputs = {
        "public": {"value": ref("address")},
        "private": {"value": {"get_attr": ["server", "PrivateIp"]}},
    }
    api.wait(stack := api.create(template(resources, outputs=outputs)), "CREATE_COMPLETE")

    (address,) = project.network.ips(project_id=project.id)
    assert api.outputs(stack) == {"public": address.floating_ip_address, "private": address.fixed_ip_address}
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_COMPLETE")
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
    assert project.objects() == {}


def test_a_port_forwarding_follows_its_ports_address_and_back(api, project):
    def forwarded(address, fail=False):
        target = {"internal_port": ref("port"), "internal_ip_address": address, "internal_port_number": 22}
        resources = typed(
            "OS::Neutron",
            net=("Net", {}),
            subnet=("Subnet", {"network": ref("net"), "cidr": "10.0.0.0/24"}),
            router=("Router", {"external_gateway_info": {"network": "public"}}),
            link=("RouterInterface", {"router": ref("router"), "subnet": ref("subnet")}),
            port=("Port", {"network": ref("net"), "fixed_ips": [{"ip_address": address}]}),
            ip=("FloatingIP", {"floating_network": "public"}),
            ssh=(
                "FloatingIPPortForward",
                {"floating_ip": ref("ip"), "protocol": "tcp", "external_port": 22, **target},
            ),
        )
        last = {"type": "OS::Heat::TestResource", "properties": {"fail": fail}, "depends_on": "ssh"}
        return template(resources | {"last": last})

    api.wait(stack := api.create(forwarded("10.0.0.10")))
    api.update(stack, forwarded("10.0.0.11", fail=True), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")

    (address,) = project.network.ips(project_id=project.id)
    assert [each.internal_ip_address for each in project.network.port_forwardings(address)] == ["10.0.0.10"]
    assert api.event_statuses(stack, "ssh").count("UPDATE_COMPLETE") == 2
