"""The `AWS::EC2::EIP` and `AWS::EC2::EIPAssociation` types."""

from collections.abc import Iterator

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.ec2.routing import set_gateway
from stoker_openstack.ec2.vpc import vpc_router
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.neutron.floating import FloatingIPAssociation, only_external_network_id, server_target
from stoker_openstack.schema_helpers import (
    IP,
    at_least_one,
    attribute,
    exactly_one,
    immutable,
    mutable,
    one_of,
    schema,
    set_properties,
)
from stoker_openstack.stages import StageContext


class EIP(NeutronResource):
    """A floating IP, whose address is the resource's reference."""

    collection = apis.FLOATING_IP
    schema = schema(
        "AWS::EC2::EIP",
        "A floating IP on the cloud's one external network. `Ref` gives its address.",
        {
            "InstanceId": mutable("string", "The server that it leads to, by name or id.", sent=False),
            "Domain": immutable("string", "Has no effect.", one_of("vpc"), sent=False),
        },
        {
            "AllocationId": attribute("string", "The id of the floating IP.", "id"),
            "PublicIp": attribute("string", "The address.", "floating_ip_address"),
        },
        reference="PublicIp",
        holds_data="persistent",
    )

    async def _target(self, context: StageContext) -> JsonMap:
        server = context.desired.get("InstanceId")
        return await server_target(context, server) if server else {"port_id": None}

    async def create_body(self, context: StageContext) -> JsonMap:
        return {"floating_network_id": await only_external_network_id(context)} | await self._target(context)

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        return await self._target(context) if context.changed("InstanceId") else {}

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        """Report an address that leads nowhere, although the template names a server."""
        return {"InstanceId": None} if context.desired.get("InstanceId") and not actual["port_id"] else {}


def _association_problems(values: JsonMap) -> Iterator[str]:
    yield from exactly_one(values, "EIP", "AllocationId")
    yield from at_least_one(values, "InstanceId", "NetworkInterfaceId")
    if set_properties(values, "EIP") and "InstanceId" not in values:
        yield '"EIP" needs "InstanceId"'


class EIPAssociation(FloatingIPAssociation):
    """The association of a floating IP with a server or a port."""

    schema = schema(
        "AWS::EC2::EIPAssociation",
        "Leads an existing floating IP to a server or an interface.",
        {
            "EIP": mutable("string", "The floating IP's address.", IP),
            "AllocationId": mutable(
                "string",
                "The floating IP's id. With this, the router of the VPC gets the external network too.",
            ),
            "InstanceId": mutable("string", "The server, by name or id."),
            "NetworkInterfaceId": mutable(
                "string", "The port, by name or id, in place of the server's first."
            ),
        },
        check=_association_problems,
        prepares_replacement=True,
        holds_data="none",
    )

    async def address_id(self, context: StageContext) -> str:
        named = context.desired.get("AllocationId") or context.desired["EIP"]
        return await context.cloud.resolve_id(apis.FLOATING_IP, named)

    def target_property(self, context: StageContext) -> str:
        return "NetworkInterfaceId" if context.desired.get("NetworkInterfaceId") else "InstanceId"

    async def target(self, context: StageContext) -> JsonMap:
        if port := context.desired.get("NetworkInterfaceId"):
            return {"port_id": await context.cloud.resolve_id(apis.PORT, port)}
        return await server_target(context, context.desired["InstanceId"])

    async def associate(self, context: StageContext) -> None:
        if context.desired.get("AllocationId"):
            port = await context.cloud.get(apis.PORT, (await self.target(context))["port_id"])
            if router := await vpc_router(context, port["network_id"]):
                address = await context.cloud.get(apis.FLOATING_IP, await self.address_id(context))
                await set_gateway(context, router, address["floating_network_id"])
        await super().associate(context)
