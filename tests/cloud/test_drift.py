"""Changes made by hand on real services: a background read sees them, and an update repairs them."""

import asyncio

import pytest

from stoker_resources.caller import TOKEN
from stoker_resources.contract import Gone, Unhealthy
from stoker_resources.plan_checks import PlannedObject, load_plan_checks
from tests.cloud.rig import seed
from tests.cloud.test_neutron import PEERS, SSH
from tests.cloud.test_nova import SERVER, SMALL
from tests.resources.driver import StackDriver
from tests.support.waiting import eventually

GROUP, RULE = "OS::Neutron::SecurityGroup", "OS::Neutron::SecurityGroupRule"


def rules_of(project, group):
    return list(project.network.security_group_rules(security_group_id=group.id))


def summary(project, group):
    return sorted((each.direction, each.ether_type, each.protocol or "") for each in rules_of(project, group))


async def expect_repair(resource, *drifted):
    """Check that exactly these properties have drifted, and that none has after a repair."""
    assert sorted(await resource.drift()) == list(drifted)
    await resource.repair()
    assert await resource.drift() == {}


async def test_rules_added_by_hand_are_removed_and_those_of_other_resources_stay(stack, project):
    group = await stack.add(GROUP, rules=[SSH | {"description": "from stoker: ssh"}, PEERS])
    own, other_stack = {"security_group_id": group.id, "direction": "ingress"}, StackDriver(stack.host)
    await other_stack.add(RULE, security_group=group.id, protocol="udp")
    adopted = other_stack.define(RULE, security_group=group.id, protocol="sctp")
    adopted.call.physical_id = project.network.create_security_group_rule(protocol="sctp", **own).id
    await adopted.run("adopt")
    assert await group.drift() == {}
    before = {each.id for each in rules_of(project, group)}

    addresses = project.network.create_address_group(name="office", addresses=["10.9.0.0/24"])
    ssh = {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22}
    project.network.create_security_group_rule(remote_address_group_id=addresses.id, **ssh, **own)
    project.network.create_security_group_rule(protocol="gre", description="not stoker: mine", **own)

    await expect_repair(group, "rules")
    assert {each.id for each in rules_of(project, group)} == before


@pytest.mark.parametrize("rules", [[], [SSH]])
async def test_rules_removed_by_hand_return(stack, project, rules):
    group = await stack.add(GROUP, rules=rules)
    before = summary(project, group)
    for removed in ("egress", "IPv4"):
        for rule in rules_of(project, group):
            if removed in (rule.direction, rule.ether_type):
                project.network.delete_security_group_rule(rule)
        await expect_repair(group, "rules")
        assert summary(project, group) == before


async def test_an_inline_rule_that_another_resource_provides_is_not_drift(stack):
    group = await stack.add(GROUP)
    await stack.add(RULE, security_group=group.id, **SSH)
    await group.run("update", rules=[SSH])
    assert await group.drift() == {}


async def test_an_ec2_groups_rules_are_repaired(stack, project):
    ssh = {"IpProtocol": "tcp", "FromPort": "22", "ToPort": "22", "CidrIp": "0.0.0.0/0"}
    group = await stack.add("AWS::EC2::SecurityGroup", GroupDescription="x", SecurityGroupIngress=[ssh])
    before = summary(project, group)
    project.network.create_security_group_rule(security_group_id=group.id, direction="ingress")
    await expect_repair(group, "SecurityGroupIngress")
    assert summary(project, group) == before


async def test_a_lost_server_is_created_again_with_its_address(stack, project, lan):
    server = await stack.add(SERVER, **SMALL, networks=[{"subnet": "lan-v4", "fixed_ip": "10.0.0.30"}])
    server.move()
    assert (await server.drift(), await server.find()) == ({}, [server.id])

    project.compute.delete_server(server.id)
    eventually(lambda: not project.servers())
    with pytest.raises(Gone) as gone:
        await server.drift()
    assert gone.type is Gone
    server = await server.repair()

    assert seed.connect().compute.post(
        f"/servers/{server.id}/action", json={"os-resetState": {"state": "error"}}
    )
    with pytest.raises(Unhealthy):
        await server.drift()
    server = await server.repair()

    assert (await server.drift(), server.attributes["first_address"]) == ({}, "10.0.0.30")
    assert project.counts() == {"servers": 1, "networks": 1, "subnets": 1, "ports": 1}


async def test_a_servers_detached_interface_and_volume_are_attached_again(stack, project, lan):
    server = await stack.add(SERVER, **SMALL, networks=[{"network": "lan"}])
    volume = await stack.add("OS::Cinder::Volume", size=1, read_only=False)
    link = await stack.add("OS::Cinder::VolumeAttachment", instance_uuid=server.id, volume_id=volume.id)
    assert [await each.drift() for each in (server, volume, link)] == [{}, {}, {}]

    project.compute.delete_volume_attachment(server.id, volume.id)
    eventually(lambda: project.sdk.block_storage.get_volume(volume.id).status == "available")
    eventually(lambda: not list(project.compute.volume_attachments(server.id)))
    link = await link.repair()
    assert project.sdk.block_storage.get_volume(volume.id).status == "in-use"

    project.compute.delete_server_interface(server.attributes["addresses"]["lan"][0]["port"], server.id)
    eventually(lambda: "ports" not in project.objects())
    await expect_repair(server, "networks")


async def test_a_floating_ip_and_a_router_interface_are_connected_again(stack, project, lan):
    router = await stack.add("OS::Neutron::Router", external_gateway_info={"network": "public"})
    interface = await stack.add("OS::Neutron::RouterInterface", router=router.id, subnet="lan-v4")
    project.network.remove_interface_from_router(router.id, subnet=lan[1].id)
    replacement = await interface.repair()
    assert replacement is not interface and await replacement.drift() == {}

    port = await stack.add("OS::Neutron::Port", network="lan", security_groups=["default"])
    address = await stack.add("OS::Neutron::FloatingIP", floating_network="public")
    link = await stack.add("OS::Neutron::FloatingIPAssociation", floatingip_id=address.id, port_id=port.id)
    assert [await each.drift() for each in (router, port, address, link)] == [{}] * 4
    project.network.update_ip(address.id, port_id=None)
    project.network.update_port(port.id, security_groups=[])
    await expect_repair(link, "port_id")
    await expect_repair(port, "security_groups")


async def test_addresses_in_another_spelling_are_not_drift(stack, lan):
    subnet = await stack.add(
        "OS::Neutron::Subnet", network="lan", ip_version=6, cidr="2001:db8::/64", gateway_ip="2001:DB8::0001"
    )
    port = await stack.add(
        "OS::Neutron::Port",
        network="lan",
        fixed_ips=[{"ip_address": "2001:DB8::A"}],
        allowed_address_pairs=[{"ip_address": "10.0.0.9", "mac_address": "FA:16:3E:00:00:0A"}],
    )
    assert (await subnet.drift(), await port.drift()) == ({}, {})


@pytest.mark.parametrize("role", ["admin"])
async def test_a_network_that_a_policy_shares_has_no_drift(stack, project):
    net = await stack.add("OS::Neutron::Net")
    policy = await stack.add(
        "OS::Neutron::RBACPolicy", object_type="network", object_id=net.id, action="access_as_shared",
        target_tenant="*",
    )  # fmt: skip
    assert project.network.get_network(net.id).is_shared
    assert await net.drift() == {}

    await policy.run("delete")
    project.network.update_network(net.id, shared=True)
    await expect_repair(net, "shared")


async def test_a_rollback_that_undoes_a_move_takes_an_address_back_from_the_replacement(stack, project, lan):
    asked = {"network": "lan", "fixed_ips": [{"ip_address": "10.0.0.9"}]}
    old, new = await stack.add("OS::Neutron::Port", **asked), stack.define("OS::Neutron::Port", **asked)
    new.move()
    old.call.name, old.call.stack_id = new.call.name, new.call.stack_id
    assert await old.find() == [old.id]
    await old.run("prepare_replace")
    await new.run("create")

    old.call.name, old.call.stack_id = "it", stack.id
    await old.run("undo_prepare")

    assert project.network.get_port(old.id).fixed_ips[0]["ip_address"] == "10.0.0.9"


async def test_a_plan_is_checked_against_the_real_quotas(stack, project, lan, monkeypatch):
    admin = seed.connect()
    assert admin.compute.put(f"/os-quota-sets/{project.id}", json={"quota_set": {"cores": 1, "ram": 1}})
    assert admin.block_storage.put(f"/os-quota-sets/{project.id}", json={"quota_set": {"gigabytes": 2}})
    admin.network.update_quota(project.id, networks=1, subnets=2)
    plan = [(SERVER, SMALL), (SERVER, SMALL), ("OS::Cinder::Volume", {"size": 3})]
    plan += [("OS::Neutron::Net", {}), ("OS::Neutron::Subnet", {})]
    objects = [PlannedObject(type, "it", "create", None, values) for type, values in plan]
    monkeypatch.setenv("STOKER_KEYSTONE_CLOUD", "mine")

    TOKEN.set(project.sdk.auth_token)
    warnings = await asyncio.to_thread(load_plan_checks()["openstack-quotas"], objects)

    assert [each.partition(" would be exceeded")[0] for each in warnings] == [
        "The Nova quota of 1 cores",
        "The Nova quota of 1 MiB of RAM",
        "The Cinder quota of 2 GiB of volumes",
        "The Neutron quota of 1 networks",
    ]
