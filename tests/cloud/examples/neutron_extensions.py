"""Examples of the types of Neutron's extensions and service plug-ins."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples import neutron
from tests.cloud.examples.shared import (
    INTERFACE,
    NET,
    OTHER_NET,
    OTHER_PROJECT,
    PROJECT,
    QOS_POLICY,
    ROUTER,
    SUBNET,
    new_floating_ip,
    new_port,
    quota_example,
)

TESTED_ON = neutron.TESTED_ON
TESTED_OTHERWISE = dict.fromkeys(
    (f"OS::Neutron::{name}" for name in ("Firewall", "FirewallPolicy", "FirewallRule", "NetworkGateway")),
    "Today's Neutron lacks this API. The conformance suite runs on a stand-in "
    "that takes only the fields of the API's last definition.",
)

LABELS = {"name": "other", "description": "mine"}
SCOPE = Prerequisite("OS::Neutron::AddressScope")
METER = Prerequisite("OS::Neutron::MeteringLabel")
FORWARDED = new_port(fixed_ips=[{"ip_address": "10.0.0.230"}])
OTHER_FORWARDED = new_port(fixed_ips=[{"ip_address": "10.0.0.231"}])

# Neutron 29 has dropped sha1 from its database, but still has it as the default.
_HASH = {"auth_algorithm": "sha256"}
VPN = Prerequisite("OS::Neutron::VPNService", {"router": ROUTER, "subnet": SUBNET}, after=[INTERFACE])

PAIR_PORTS = [new_port(device_id=f"function-{number}") for number in range(5)]
PAIRS = [Prerequisite("OS::Neutron::PortPair", {"ingress": port, "egress": port}) for port in PAIR_PORTS[:4]]
PAIR_GROUPS = [Prerequisite("OS::Neutron::PortPairGroup", {"port_pairs": [pair]}) for pair in PAIRS[:2]]
TAP = Prerequisite("OS::Neutron::TaaS::TapService", {"port": new_port()})


def _switch(*interfaces):
    return [{"device_name": "switch", "interfaces": list(interfaces)}]


def _route(number):
    return {"destination": f"10.{number}.0.0/16", "nexthop": "10.0.0.9"}


def _routes(cloud, values):
    return cloud.network.get_router(values.get("router") or values["router_id"]).routes


def _sub_port(vlan):
    return {"port": new_port(), "segmentation_type": "vlan", "segmentation_id": vlan}


def _rule(name, properties, updates):
    return Example(f"OS::Neutron::{name}", {"policy": QOS_POLICY, **properties}, updates=updates, admin=True)


EXAMPLES = [
    Example("OS::Neutron::QoSPolicy", updates=LABELS | {"shared": True}, admin=True),
    _rule(
        "QoSBandwidthLimitRule",
        {"max_kbps": 10},
        {"max_kbps": 20, "max_burst_kbps": 5, "direction": "ingress"},
    ),
    _rule("QoSDscpMarkingRule", {"dscp_mark": 8}, {"dscp_mark": 56}),
    _rule("QoSMinimumBandwidthRule", {"min_kbps": 10}, {"min_kbps": 20, "direction": "ingress"}),
    _rule("QoSMinimumPacketRateRule", {"min_kpps": 10}, {"min_kpps": 20, "direction": "any"}),
    Example(
        "OS::Neutron::AddressScope",
        {"name": "scope", "tenant_id": PROJECT},
        updates={"name": "other", "shared": True},
        one_way=["shared"],
        admin=True,
    ),
    Example(
        "OS::Neutron::SubnetPool",
        {
            "prefixes": ["10.64.0.0/16"],
            "default_prefixlen": 24,
            "min_prefixlen": 20,
            "max_prefixlen": 28,
            "default_quota": 256,
        },
        updates={
            "name": "other",
            "prefixes": ["10.64.0.0/16", "10.65.0.0/16"],
            "address_scope": SCOPE,
            "default_prefixlen": 25,
            "min_prefixlen": 21,
            "max_prefixlen": 29,
            "default_quota": 512,
            "is_default": True,
            "tags": ["a"],
        },
        one_way=["prefixes"],
        admin=True,
    ),
    Example(
        "OS::Neutron::RBACPolicy",
        {
            "object_type": "network",
            "object_id": OTHER_NET,
            "action": "access_as_shared",
            "target_tenant": PROJECT,
        },
        updates={"target_tenant": OTHER_PROJECT},
        admin=True,
    ),
    Example(
        "OS::Neutron::ProviderNet",
        {
            "network_type": "vlan",
            "physical_network": "physnet1",
            "segmentation_id": 3001,
            "shared": False,
            "port_security_enabled": True,
        },
        updates={
            "name": "other",
            "segmentation_id": 3002,
            "shared": True,
            "admin_state_up": False,
            "port_security_enabled": False,
            "dns_domain": "shop.test.",
            "tags": ["a"],
        },
        skipped=dict.fromkeys(
            ("network_type", "physical_network", "availability_zone_hints"),
            "Neutron sets it only in a create.",
        )
        | {"router_external": "Other tests need the cloud to have one external network."},
        admin=True,
    ),
    Example(
        "OS::Neutron::Segment",
        {
            "network": OTHER_NET,
            "network_type": "vlan",
            "physical_network": "physnet2",
            "segmentation_id": 3003,
        },
        updates=LABELS,
        admin=True,
    ),
    Example(
        "OS::Neutron::Trunk",
        {"port": new_port(), "sub_ports": [_sub_port(10)]},
        updates=LABELS | {"sub_ports": [_sub_port(11)], "admin_state_up": False},
    ),
    Example(
        "OS::Neutron::ExtraRoute", {"router_id": ROUTER, **_route(70)}, after=[INTERFACE], listed=_routes
    ),
    Example(
        "OS::Neutron::ExtraRouteSet",
        {"router": ROUTER, "routes": [_route(71), _route(72)]},
        updates={"routes": [_route(72), _route(73)]},
        after=[INTERFACE],
        listed=_routes,
    ),
    Example(
        "OS::Neutron::FloatingIPPortForward",
        {
            "floating_ip": new_floating_ip().attribute("floating_ip_address"),
            "protocol": "tcp",
            "external_port": 2222,
            "internal_port": FORWARDED,
            "internal_ip_address": "10.0.0.230",
            "internal_port_number": 22,
        },
        updates={"protocol": "udp", "external_port": 5353, "internal_port_number": 53},
        joint_updates=[{"internal_port": OTHER_FORWARDED, "internal_ip_address": "10.0.0.231"}],
    ),
    quota_example(
        "OS::Neutron::Quota",
        "network:/quotas",
        "network",
        "subnet",
        "subnetpool",
        "port",
        "router",
        "floatingip",
        "security_group",
        "security_group_rule",
        "rbac_policy",
    ),
    Example("OS::Neutron::MeteringLabel", LABELS, admin=True),
    Example(
        "OS::Neutron::MeteringRule",
        {"metering_label_id": METER, "remote_ip_prefix": "10.0.0.0/24"},
        admin=True,
    ),
    Example(
        "OS::Neutron::IKEPolicy",
        _HASH,
        updates=LABELS
        | {
            "auth_algorithm": "sha512",
            "encryption_algorithm": "aes-256",
            "pfs": "group14",
            "lifetime": {"value": 600},
            "ike_version": "v2",
        },
    ),
    Example("OS::Neutron::IPsecPolicy", _HASH | {"lifetime": {"value": 600}}, updates=LABELS),
    Example(
        "OS::Neutron::VPNService",
        {"router": ROUTER, "subnet": SUBNET},
        after=[INTERFACE],
        updates=LABELS | {"admin_state_up": False},
    ),
    Example(
        "OS::Neutron::IPsecSiteConnection",
        {
            "vpnservice_id": VPN,
            "ikepolicy_id": Prerequisite("OS::Neutron::IKEPolicy", _HASH),
            "ipsecpolicy_id": Prerequisite("OS::Neutron::IPsecPolicy", _HASH),
            "peer_address": "192.0.2.1",
            "peer_id": "192.0.2.1",
            "peer_cidrs": ["10.80.0.0/24"],
            "psk": "a shared key",
            "dpd": {"actions": "restart"},
        },
        updates=LABELS | {"admin_state_up": False},
    ),
    Example("OS::Neutron::PortPair", {"ingress": PAIR_PORTS[4], "egress": PAIR_PORTS[4]}, updates=LABELS),
    Example(
        "OS::Neutron::PortPairGroup", {"port_pairs": PAIRS[2:3]}, updates=LABELS | {"port_pairs": PAIRS[2:]}
    ),
    Example(
        "OS::Neutron::FlowClassifier",
        {
            "protocol": "tcp",
            "logical_source_port": FORWARDED,
            "destination_port_range_min": 80,
            "destination_port_range_max": 80,
        },
        updates=LABELS,
    ),
    Example(
        "OS::Neutron::PortChain",
        {"port_pair_groups": PAIR_GROUPS[:1]},
        updates=LABELS
        | {
            "port_pair_groups": PAIR_GROUPS,
            "flow_classifiers": [Prerequisite("OS::Neutron::FlowClassifier", {"protocol": "udp"})],
        },
    ),
    Example("OS::Neutron::TaaS::TapService", {"port": FORWARDED}, updates=LABELS),
    Example(
        "OS::Neutron::TaaS::TapFlow",
        {"port": FORWARDED, "tap_service": TAP, "vlan_filter": "9,18-27"},
        updates=LABELS,
    ),
    Example(
        "OS::Neutron::L2Gateway",
        {"name": "rack-{unique}", "devices": _switch({"name": "eth0", "segmentation_id": [10]})},
        updates={"name": "other", "devices": _switch({"name": "eth1", "segmentation_id": [11, 12]})},
        admin=True,
    ),
    Example(
        "OS::Neutron::L2GatewayConnection",
        {
            "l2_gateway_id": Prerequisite(
                "OS::Neutron::L2Gateway", {"name": "rack", "devices": _switch({"name": "eth0"})}
            ),
            "network_id": NET,
            "segmentation_id": 10,
        },
        admin=True,
    ),
]
