"""The network types on real Neutron."""

import pytest

from stoker_resources.contract import ActionFailed, Gone
from tests.cloud.rig import seed

SSH = {"protocol": "tcp", "port_range_min": 22, "port_range_max": 22, "remote_ip_prefix": "0.0.0.0/0"}
PEERS = {"remote_mode": "remote_group_id", "protocol": "1"}


async def drift(resource):
    """Read the resource, and return the observed properties that differ from the desired ones."""
    observed = (await resource.run("read")).observed or {}
    return {key: real for key, real in observed.items() if real != resource.call.properties[key]}


async def converge(resource):
    """Undo drift, by updating the resource from its observed properties to the desired ones."""
    wanted = resource.call.properties
    resource.call.properties = wanted | await drift(resource)
    await resource.run("update")


async def test_a_network_is_created_updated_and_deleted(stack, project):
    net = await stack.add("OS::Neutron::Net", tags=["a"], value_specs={"mtu": 1400, "description": "mine"})
    assert net.attributes["mtu"] == 1400
    assert net.attributes["name"].startswith("shop-it-")
    assert await net.find() == [net.id]

    await net.run("update", name="new", tags=["b"], value_specs={"mtu": 1300})
    real = project.network.get_network(net.id)
    assert (real.name, real.tags, real.mtu) == ("new", ["b"], 1300)

    await net.run("delete")
    await net.run("delete")
    assert project.objects() == {}
    with pytest.raises(Gone):
        await net.run("read")


async def test_a_subnets_drift_is_seen_and_undone(stack, project, lan):
    subnet = await stack.add(
        "OS::Neutron::Subnet",
        network_id=lan[0].id,
        cidr="10.1.0.0/24",
        gateway_ip="",
        dns_nameservers=["10.1.0.2"],
    )
    assert subnet.attributes["gateway_ip"] is None
    assert await drift(subnet) == {}

    project.network.update_subnet(subnet.id, dns_nameservers=[], is_dhcp_enabled=False)
    assert await drift(subnet) == {"dns_nameservers": [], "enable_dhcp": False}
    await converge(subnet)
    assert await drift(subnet) == {}


async def test_a_missing_or_ambiguous_name_is_reported(stack, lan):
    with pytest.raises(ActionFailed, match='No network has the name or id "wan"'):
        await stack.add("OS::Neutron::Port", network="wan")
    await stack.add("OS::Neutron::Net", name="lan")
    with pytest.raises(ActionFailed, match='More than one network is named "lan"'):
        await stack.add("OS::Neutron::Port", network="lan")


async def test_a_quota_error_is_not_retried(stack, project):
    seed.connect().network.update_quota(project.id, networks=0)
    with pytest.raises(ActionFailed, match="Quota exceeded") as failure:
        await stack.define("OS::Neutron::Net").start("create")
    assert not failure.value.retry


async def test_a_port_hands_its_address_to_its_replacement_and_takes_it_back(stack, project, lan):
    asked = {"network": "lan", "fixed_ips": [{"subnet_id": "lan-v4", "ip_address": "10.0.0.9"}]}
    old = await stack.add("OS::Neutron::Port", **asked)
    assert old.attributes["subnets"][0]["cidr"] == "10.0.0.0/24"
    assert await drift(old) == {}

    await old.run("prepare_replace")
    new = await stack.add("OS::Neutron::Port", mac_address="fa:16:3e:00:00:09", **asked)
    await old.run("undo_prepare")

    assert project.network.get_port(old.id).fixed_ips[0]["ip_address"] == "10.0.0.9"
    assert project.network.get_port(new.id).fixed_ips == []


async def test_a_port_without_security_groups_gets_the_default_again(stack, project, lan):
    group = await stack.add("OS::Neutron::SecurityGroup", name="web")
    port = await stack.add("OS::Neutron::Port", network="lan", security_groups=["web"])
    assert port.attributes["security_groups"] == [group.id]
    await port.run("update", security_groups=None)
    assert port.attributes["security_groups"] == [project.network.find_security_group("default").id]


async def test_a_groups_rules_follow_the_template_and_spare_other_resources(stack, project):
    def rules():
        return sorted(
            (each.direction, each.protocol or "") for each in project.network.security_group_rules(**own)
        )

    group = await stack.add("OS::Neutron::SecurityGroup", description="x" * 255, rules=[SSH, PEERS, SSH])
    own = {"security_group_id": group.id}
    rule = await stack.add("OS::Neutron::SecurityGroupRule", security_group=group.id, protocol="udp")
    assert (await group.find(), await rule.find()) == ([group.id], [rule.id])
    assert await drift(group) == {}

    await group.run("update", rules=[SSH, {"direction": "egress", "protocol": "tcp"}])
    assert rules() == [("egress", "tcp"), ("ingress", "tcp"), ("ingress", "udp")]

    project.network.create_security_group_rule(direction="ingress", protocol="gre", **own)
    assert list(await drift(group)) == ["rules"]
    await converge(group)
    assert rules() == [("egress", "tcp"), ("ingress", "tcp"), ("ingress", "udp")]


async def test_an_interface_that_exists_already_is_not_claimed(stack, router):
    with pytest.raises(ActionFailed, match="exists already") as failure:
        await stack.add("OS::Neutron::RouterInterface", router_id=router.id, subnet_id="lan-v4")
    assert failure.value.physical_id is None


async def test_deleting_a_lost_interface_spares_its_replacement(stack, project, lan):
    router = await stack.add("OS::Neutron::Router")
    old = await stack.add("OS::Neutron::RouterInterface", router=router.id, subnet=lan[1].id)
    assert old.id == f"{router.id}:subnet_id={lan[1].id}"
    project.network.remove_interface_from_router(router.id, lan[1].id)
    new = await stack.add("OS::Neutron::RouterInterface", router=router.id, subnet=lan[1].id)

    await old.run("delete")
    assert project.counts()["ports"] == 1
    await new.run("delete")
    assert "ports" not in project.counts()


async def test_a_cancelled_interface_is_removed_though_the_response_was_lost(stack, project, lan):
    router = await stack.add("OS::Neutron::Router")
    interface = stack.define("OS::Neutron::RouterInterface", router=router.id, subnet=lan[1].id)
    stored = await interface.start("create")
    await interface.poll()
    interface.step, interface.call.physical_id = stored, None

    await interface.cancel()
    assert "ports" not in project.counts()


async def test_a_gateway_is_set_and_cleared(stack, project):
    router = await stack.add("OS::Neutron::Router")
    gateway = await stack.add("OS::Neutron::RouterGateway", router_id=router.id, network="public")
    assert project.network.get_router(router.id).external_gateway_info
    await gateway.run("delete")
    assert project.network.get_router(router.id).external_gateway_info is None


async def test_a_floating_ip_moves_between_ports(stack, project, router):
    first, second = [await stack.add("OS::Neutron::Port", network="lan") for _ in range(2)]
    address = await stack.add("OS::Neutron::FloatingIP", floating_network="public", port_id=first.id)
    assert address.attributes["floating_ip_address"].startswith("203.0.113.")
    assert await drift(router) == {}

    await address.run("update", port_id=None)
    assert address.attributes["port_id"] is None
    link = await stack.add("OS::Neutron::FloatingIPAssociation", floatingip_id=address.id, port_id=first.id)
    await link.run("update", port_id=second.id)
    assert project.network.get_ip(address.id).port_id == second.id

    project.network.update_ip(address.id, port_id=None)
    await converge(link)
    assert project.network.get_ip(address.id).port_id == second.id
    await link.run("delete")
    assert project.network.get_ip(address.id).port_id is None


async def test_a_refused_change_of_addresses_keeps_the_floating_ip_and_its_rollback_sends_nothing(
    stack, project, router
):
    port = await stack.add("OS::Neutron::Port", network="lan", fixed_ips=[{"subnet": "lan-v4"}])
    address = await stack.add("OS::Neutron::FloatingIP", floating_network="public", port_id=port.id)

    with pytest.raises(ActionFailed, match="not a valid IP"):
        await port.run("update", fixed_ips=[{"ip_address": "192.0.2.1"}])
    assert project.network.get_ip(address.id).port_id == port.id

    def revisions():
        return project.network.get_port(port.id).revision_number, project.network.get_ip(
            address.id
        ).revision_number

    before = revisions()
    await port.run("update", fixed_ips=[{"subnet": "lan-v4"}])
    assert (revisions(), stack.host.records) == (before, {})


async def test_a_route_of_another_resource_is_neither_taken_nor_removed(stack, project, router):
    mine, theirs = ({"destination": f"10.{number}.0.0/16", "nexthop": "10.0.0.9"} for number in (7, 8))
    await stack.add("OS::Neutron::ExtraRoute", router_id=router.id, **theirs)
    with pytest.raises(ActionFailed, match=r"10\.8\.0\.0/16 10\.0\.0\.9 is among the routes already"):
        await stack.add("OS::Neutron::ExtraRouteSet", router=router.id, routes=[theirs])

    routes = await stack.add("OS::Neutron::ExtraRouteSet", router=router.id, routes=[mine])
    with pytest.raises(ActionFailed, match="among the routes already"):
        await routes.run("update", routes=[mine, theirs])
    await routes.run("update", routes=[])
    await routes.run("delete")
    assert project.network.get_router(router.id).routes == [theirs]


async def test_deleting_replaced_routes_spares_those_of_the_replacement(stack, project, router):
    properties = {"router": router.id, "routes": [{"destination": "10.7.0.0/16", "nexthop": "10.0.0.9"}]}
    old = await stack.add("OS::Neutron::ExtraRouteSet", **properties)
    await old.run("prepare_replace")
    await stack.add("OS::Neutron::ExtraRouteSet", **properties)

    await old.run("delete")
    assert project.network.get_router(router.id).routes == properties["routes"]


@pytest.mark.parametrize("role", ["admin"])
@pytest.mark.parametrize(("name", "kind", "path"), [("Net", "dhcp", "networks"), ("Router", "l3", "routers")])
async def test_an_object_is_hosted_by_the_agents_that_it_names(stack, project, name, kind, path):
    first, second = (each.id for each in project.network.agents(binary=f"neutron-{kind}-agent"))
    key = f"{kind}_agent_ids"
    hosted = await stack.add(f"OS::Neutron::{name}", **{key: [first]})

    def hosts():
        return [
            each["id"] for each in project.network.get(f"/{path}/{hosted.id}/{kind}-agents").json()["agents"]
        ]

    assert hosts() == [first]
    await hosted.run("update", **{key: [second]})
    assert hosts() == [second]
    project.network.delete(f"/agents/{second}/{kind}-{path}/{hosted.id}")
    assert await drift(hosted) == {key: []}
    await converge(hosted)
    assert hosts() == [second]
    await hosted.run("delete")
