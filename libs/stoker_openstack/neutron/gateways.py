"""Gateways that bridge Neutron networks to physical ones at layer 2."""

from collections.abc import Iterator

from stoker_hot.schema import Attribute, Effect
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.schema_helpers import (
    NAME,
    between,
    immutable,
    map_items,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.setting_resource import Member, MemberSet
from stoker_openstack.stages import StageContext
from stoker_resources.contract import NeedsReplacement

_L2_GATEWAY = apis.NEUTRON.collection("l2-gateways", "L2 gateway")
_NETWORK_GATEWAY = apis.NEUTRON.collection("network-gateways")


def _l2_effects(old: JsonMap, new: JsonMap) -> dict[str, Effect]:
    """Neutron changes a device's interfaces, but adds and removes no device."""
    if has_unknown(new["devices"]):
        return {}
    before, after = ({each["device_name"] for each in values["devices"]} for values in (old, new))
    return {} if before == after else {"devices": "replace"}


class L2Gateway(NeutronResource):
    """A gateway of the networking-l2gw plug-in."""

    collection = _L2_GATEWAY
    identity = NewMatch("name", unique=False)
    schema = schema(
        "OS::Neutron::L2Gateway",
        "Interfaces of physical switches, to which networks can be bridged; for administrators.",
        {
            "name": mutable("string", "Its name.", required=True),
            "devices": mutable(
                "list",
                "Its switches. Adding or removing one replaces the gateway.",
                required=True,
                item=map_of(
                    device_name=immutable("string", "The name of the switch.", required=True),
                    interfaces=immutable(
                        "list",
                        "Its interfaces.",
                        required=True,
                        item=map_of(
                            name=immutable("string", "The name of the interface.", required=True),
                            segmentation_id=immutable(
                                "list", "Its VLANs.", encode=lambda numbers: list(map(str, numbers))
                            ),
                        ),
                    ),
                ),
            ),
        },
        may_replace=["devices"],
        effects=_l2_effects,
        holds_data="none",
    )

    async def check_updatable(self, context: StageContext) -> None:
        if _l2_effects(context.previous, context.desired):
            raise NeedsReplacement
        await super().check_updatable(context)


class L2GatewayConnection(NeutronResource):
    """The bridge between an L2 gateway and a network."""

    collection = apis.NEUTRON.collection("l2-gateway-connections", "L2 gateway connection")
    identity = NewMatch("l2_gateway_id", "network_id", unique=True, filtered=False)
    schema = schema(
        "OS::Neutron::L2GatewayConnection",
        "Bridges a network to an L2 gateway; for administrators.",
        {
            "l2_gateway_id": reference(_L2_GATEWAY, "The gateway", required=True),
            "network_id": reference(apis.NETWORK, "The network", required=True),
            "segmentation_id": immutable("string", "The VLAN, unless the gateway's interfaces name theirs."),
        },
        holds_data="none",
    )


class _Connections(MemberSet):
    """A member is a network's id, a segmentation type and a segmentation id."""

    key = "connections"

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        network = await context.cloud.resolve_id(apis.NETWORK, item["network"])
        return network, item["segmentation_type"], str(item.get("segmentation_id", 0))

    async def is_present(self, context: StageContext, member: Member) -> bool:
        for port in (await context.cloud.get(_NETWORK_GATEWAY, context.physical_id))["ports"]:
            if (port["segmentation_type"], str(port["segmentation_id"] or 0)) == member[1:]:
                return bool((await context.cloud.get(apis.PORT, port["port_id"]))["network_id"] == member[0])
        return False

    async def _send(self, context: StageContext, action: str, members: list[Member]) -> None:
        for network, kind, number in members:
            body = {"network_id": network, "segmentation_type": kind, "segmentation_id": int(number)}
            path = _NETWORK_GATEWAY.object_path(context.physical_id, action)
            await context.cloud.request(_NETWORK_GATEWAY, "PUT", path, body)

    async def add(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "connect_network", members)

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "disconnect_network", members)


def _connection_problems(values: JsonMap) -> Iterator[str]:
    for each in map_items(values, "connections"):
        kind, number = each.get("segmentation_type"), each.get("segmentation_id")
        if (kind == "vlan" and number is None) or (kind == "flat" and number is not UNKNOWN and number):
            yield 'connections: "segmentation_id" goes with the type vlan, and with no other'


class NetworkGateway(NeutronResource):
    """A gateway of VMware's NSX plug-in."""

    collection = _NETWORK_GATEWAY
    identity = NewMatch("name", unique=False)
    connections = _Connections()
    schema = schema(
        "OS::Neutron::NetworkGateway",
        "Bridges networks to the interfaces of gateway devices. It needs Neutron's plug-in for VMware NSX.",
        {
            "name": NAME,
            "devices": immutable(
                "list",
                "Its devices.",
                {"length": {"min": 1}},
                required=True,
                item=map_of(
                    id=immutable("string", "The id of the device.", required=True),
                    interface_name=immutable("string", "Its interface.", required=True),
                ),
            ),
            "connections": mutable(
                "list",
                "The networks that it bridges.",
                default=[],
                sent=False,
                item=map_of(
                    network=reference(apis.NETWORK, "The network", required=True, old_names=["network_id"]),
                    segmentation_type=immutable(
                        "string", "How it is carried.", one_of("flat", "vlan"), default="flat"
                    ),
                    segmentation_id=immutable("integer", "Its VLAN.", between(0, 4094)),
                ),
            ),
        },
        {"default": Attribute("boolean", "Whether it is the cloud's default gateway.")},
        check=_connection_problems,
        holds_data="none",
    )

    async def configure(self, context: StageContext) -> None:
        """Connect and disconnect networks."""
        await self.connections.sync(context)

    async def delete_object(self, context: StageContext) -> None:
        await self.connections.clear(context)
        await super().delete_object(context)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return await self.connections.observed(context)
