"""Networks and subnets."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import Json, JsonMap
from stoker_openstack import kinds
from stoker_openstack.errors import Missing
from stoker_openstack.fields import (
    CIDR,
    ENABLED,
    IP,
    NAME,
    OWNER,
    TAGS,
    at_most_one,
    between,
    entry,
    exactly_one,
    fixed,
    given,
    live,
    mutable,
    one_of,
    refused,
    schema,
)
from stoker_openstack.neutron.base import (
    COMMON,
    EXTRA_FIELDS,
    PORT_SECURITY,
    QOS,
    NeutronObject,
    extra_field_problems,
)
from stoker_openstack.stages import Job
from stoker_openstack.wire import Field, Fields

_IPV6_MODES = one_of("dhcpv6-stateful", "dhcpv6-stateless", "slaac")


class Net(NeutronObject):
    kind = kinds.NETWORK
    fields: ClassVar[Fields] = {**COMMON, "dhcp_agent_ids": None}
    schema = schema(
        "OS::Neutron::Net",
        "A layer 2 network.",
        {
            "name": NAME,
            "admin_state_up": ENABLED,
            "shared": mutable("boolean", "Whether every project may use it.", default=False),
            "port_security_enabled": PORT_SECURITY,
            "qos_policy": QOS,
            "dns_domain": mutable("string", "The DNS domain of its ports."),
            "availability_zone_hints": fixed("list", "The zones that should host it."),
            "tenant_id": OWNER,
            "tags": TAGS,
            "value_specs": EXTRA_FIELDS,
            "dhcp_agent_ids": refused("list", "Neutron's scheduler chooses the agents."),
        },
        {
            "name": Attribute("string", "Its name."),
            "status": live("string", "Its status."),
            "subnets": live("list", "The ids of its subnets."),
            "admin_state_up": Attribute("boolean", "Whether it is administratively up."),
            "tenant_id": Attribute("string", "Its project."),
            "port_security_enabled": Attribute("boolean", "The default for its ports."),
            "mtu": Attribute("integer", "The largest packet, in bytes."),
            "qos_policy_id": Attribute("string", "Its QoS policy."),
            "l2_adjacency": Attribute("boolean", "Whether all its ports share one segment."),
            "segments": Attribute("list", "Its segments, where Neutron shows them."),
        },
        extra_field_problems,
    )

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        if "l2_adjacency" not in real:  # which comes with the segments plug-in
            return {"segments": real.get("segments", [])}
        try:
            return {"segments": await job.cloud.list(kinds.SEGMENT, network_id=job.id)}
        except Missing:
            return {"segments": []}


def _subnet_problems(values: JsonMap) -> Iterator[str]:
    yield from exactly_one(values, "cidr", "subnetpool")
    yield from at_most_one(values, "cidr", "prefixlen")
    yield from extra_field_problems(values)
    modes = given(values, "ipv6_ra_mode", "ipv6_address_mode")
    if modes and values.get("ip_version") == 4:
        yield f'"{modes[0]}" needs "ip_version: 6"'
    if len({values[mode] for mode in modes}) > 1:
        yield '"ipv6_ra_mode" and "ipv6_address_mode" must be equal'


class Subnet(NeutronObject):
    kind = kinds.SUBNET
    kept = ("allocation_pools",)
    fields: ClassVar[Fields] = {
        **COMMON,
        "network": Field("network_id", kinds.NETWORK),
        "subnetpool": Field("subnetpool_id", kinds.SUBNET_POOL),
        "segment": Field("segment_id", kinds.SEGMENT),
    }
    schema = schema(
        "OS::Neutron::Subnet",
        "A range of addresses on a network.",
        {
            "network": fixed(
                "string", "Its network, by name or id.", required=True, old_names=["network_id"]
            ),
            "name": NAME,
            "cidr": fixed("string", "Its address range.", CIDR),
            "subnetpool": fixed("string", "The pool to take a range from, by name or id."),
            "prefixlen": fixed("integer", "The prefix length to take from the pool.", between(0)),
            "ip_version": fixed("integer", "The version of IP.", one_of(4, 6), default=4),
            "gateway_ip": mutable("string", "The gateway: by default the first address; if empty, none."),
            "enable_dhcp": mutable("boolean", "Whether it has DHCP.", default=True),
            "dns_nameservers": mutable("list", "The name servers that DHCP announces.", default=[]),
            "allocation_pools": mutable(
                "list",
                "The ranges from which ports get addresses.",
                item=entry(
                    start=fixed("string", "The first address.", IP, required=True),
                    end=fixed("string", "The last address.", IP, required=True),
                ),
            ),
            "host_routes": mutable(
                "list",
                "The routes that DHCP announces.",
                item=entry(
                    destination=fixed("string", "The range to reach.", CIDR, required=True),
                    nexthop=fixed("string", "The router that reaches it.", IP, required=True),
                ),
            ),
            "ipv6_ra_mode": fixed("string", "What router advertisements say.", _IPV6_MODES),
            "ipv6_address_mode": fixed("string", "How ports get IPv6 addresses.", _IPV6_MODES),
            "segment": mutable("string", "The network segment, by name or id."),
            "tenant_id": OWNER,
            "tags": TAGS,
            "value_specs": EXTRA_FIELDS,
        },
        {
            "name": Attribute("string", "Its name."),
            "network_id": Attribute("string", "Its network."),
            "tenant_id": Attribute("string", "Its project."),
            "cidr": Attribute("string", "Its address range."),
            "ip_version": Attribute("integer", "4 or 6."),
            "gateway_ip": Attribute("string", "Its gateway."),
            "enable_dhcp": Attribute("boolean", "Whether it has DHCP."),
            "dns_nameservers": Attribute("list", "Its name servers."),
            "allocation_pools": Attribute("list", "The ranges from which ports get addresses."),
            "host_routes": Attribute("list", "The routes that DHCP announces."),
        },
        _subnet_problems,
    )

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        body = await super().body(job, values)
        if body.get("gateway_ip") == "auto":
            del body["gateway_ip"]
        elif body.get("gateway_ip") in ("", "~"):
            body["gateway_ip"] = None
        if body.get("cidr") == "":
            del body["cidr"]
        return body

    async def holds(self, job: Job, key: str, real: Json) -> bool:
        if key == "gateway_ip" and job.want[key] in ("auto", "~"):
            return bool((real is None) == (job.want[key] == "~"))
        return (key == "allocation_pools" and not job.want[key]) or await super().holds(job, key, real)
