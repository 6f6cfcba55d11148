"""Examples of the types of Neutron's core."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import (
    INTERFACE,
    NET,
    OTHER_NET,
    OTHER_SUBNET,
    QOS_POLICY,
    ROUTER,
    SUBNET,
    associated_addresses,
    new_floating_ip,
    new_port,
)

TESTED_ON = "Neutron, with stand-ins for its agents"

GROUP, OTHER_GROUP = Prerequisite("OS::Neutron::SecurityGroup"), Prerequisite("OS::Neutron::SecurityGroup")
BARE_ROUTER = Prerequisite("OS::Neutron::Router")
PORT = new_port()
TWO_ADDRESSES = new_port(fixed_ips=[{"ip_address": "10.0.0.201"}, {"ip_address": "10.0.0.202"}])
AGENT_IDS = "The ids of agents are not known beforehand; test_neutron.py has a test."

EXAMPLES = [
    Example(
        "OS::Neutron::Net",
        {"port_security_enabled": True, "value_specs": {"mtu": 1400, "description": "mine"}},
        updates={
            "name": "other",
            "admin_state_up": False,
            "shared": True,
            "port_security_enabled": False,
            "dns_domain": "shop.test.",
            "tags": ["a"],
            "value_specs": {"mtu": 1300, "description": "changed"},
            "qos_policy": QOS_POLICY,
        },
        skipped={"dhcp_agent_ids": AGENT_IDS},
        unobserved=["value_specs"],
        admin=True,
    ),
    Example(
        "OS::Neutron::Subnet",
        {
            "network": OTHER_NET,
            "cidr": "10.2.0.0/24",
            "gateway_ip": "10.2.0.1",
            "allocation_pools": [{"start": "10.2.0.10", "end": "10.2.0.20"}],
        },
        updates={
            "name": "other",
            "gateway_ip": "10.2.0.2",
            "enable_dhcp": False,
            "dns_nameservers": ["10.2.0.3"],
            "allocation_pools": [{"start": "10.2.0.10", "end": "10.2.0.30"}],
            "host_routes": [{"destination": "10.9.0.0/24", "nexthop": "10.2.0.4"}],
            "tags": ["a"],
            "value_specs": {"description": "mine"},
        },
        skipped={"segment": "Only an administrator sees segments."},
        unobserved=["value_specs"],
    ),
    Example(
        "OS::Neutron::Port",
        {
            "network": NET,
            "fixed_ips": [{"ip_address": "10.0.0.210"}],
            "port_security_enabled": True,
            "propagate_uplink_status": True,
            "allowed_address_pairs": [{"ip_address": "10.0.0.98"}],
        },
        after=[SUBNET],
        updates={
            "name": "other",
            "fixed_ips": [{"subnet": SUBNET, "ip_address": "10.0.0.211"}],
            "security_groups": [GROUP],
            "device_id": "a-device",
            "device_owner": "an-owner",
            "dns_name": "host",
            "replacement_policy": "REPLACE_ALWAYS",
            "tags": ["a"],
            "admin_state_up": False,
            "allowed_address_pairs": [{"ip_address": "10.0.0.99"}],
            "binding:vnic_type": "direct",
            "qos_policy": QOS_POLICY,
            "value_specs": {"description": "mine"},
        },
        joint_updates=[
            {"port_security_enabled": False, "security_groups": [], "allowed_address_pairs": []},
            {"no_fixed_ips": True, "fixed_ips": None},
        ],
        skipped={"propagate_uplink_status": "This Neutron sets it only in a create."},
        local=["replacement_policy"],
        unobserved=["value_specs", "no_fixed_ips"],
        admin=True,
    ),
    Example(
        "OS::Neutron::Router",
        updates={
            "name": "other",
            "admin_state_up": False,
            "external_gateway_info": {"network": "public"},
            "tags": ["a"],
            "value_specs": {"description": "mine"},
        },
        skipped={"availability_zone_hints": "Neutron sets it only in a create."}
        | dict.fromkeys(("l3_agent_id", "l3_agent_ids"), AGENT_IDS),
        unobserved=["value_specs"],
    ),
    Example(
        "OS::Neutron::RouterInterface",
        {"router": ROUTER, "subnet": OTHER_SUBNET},
        listed=lambda cloud, values: [each.id for each in cloud.network.ports(device_id=values["router"])],
    ),
    Example(
        "OS::Neutron::RouterGateway",
        {"router_id": BARE_ROUTER, "network": "public"},
        listed=lambda cloud, values: [cloud.network.get_router(values["router_id"]).external_gateway_info],
    ),
    Example(
        "OS::Neutron::SecurityGroup",
        {"stateful": True, "rules": [{"protocol": "icmp"}]},
        updates={
            "name": "other",
            "description": "mine",
            "stateful": False,
            "rules": [{"protocol": "tcp", "remote_mode": "remote_group_id"}, {"direction": "egress"}],
        },
    ),
    Example(
        "OS::Neutron::SecurityGroupRule",
        {"security_group": GROUP, "remote_group": OTHER_GROUP, "description": "mine"},
    ),
    Example(
        "OS::Neutron::FloatingIP",
        {"floating_network": "public", "port_id": PORT},
        after=[INTERFACE],
        joint_updates=[
            {"port_id": TWO_ADDRESSES, "fixed_ip_address": "10.0.0.201"},
            {"fixed_ip_address": "10.0.0.202"},
        ],
        skipped=dict.fromkeys(("dns_name", "dns_domain"), "This Neutron sets it only in a create."),
    ),
    Example(
        "OS::Neutron::FloatingIPAssociation",
        {"floatingip_id": new_floating_ip(), "port_id": PORT},
        updates={"floatingip_id": new_floating_ip()},
        joint_updates=[{"port_id": TWO_ADDRESSES, "fixed_ip_address": "10.0.0.202"}],
        unobserved=["floatingip_id", "fixed_ip_address"],
        listed=associated_addresses,
    ),
]
