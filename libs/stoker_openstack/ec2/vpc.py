"""A VPC, with its subnets and interfaces. A VPC is a network, and a router that has the network's name."""

from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.ec2.base import IGNORED_TAGS, amazon_only
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.schema_helpers import immutable, mutable, reference, schema
from stoker_openstack.stages import StageContext
from stoker_resources.contract import ActionFailed


async def vpc_router(context: StageContext, network_id: str) -> JsonMap | None:
    """Return the router of a VPC, or None if the network has none. One that Heat made has no description."""
    network = await context.cloud.get_or_none(apis.NETWORK, network_id)
    named = await context.cloud.list_named(apis.ROUTER, network["name"]) if network else []
    routers = [each for each in named if each["description"] in ("", f"vpc:{network_id}")]
    if len(routers) > 1:
        raise ActionFailed(f"More than one router has the name of the VPC {network_id}.")
    return routers[0] if routers else None


async def subnet_router_ids(context: StageContext, subnet_id: str) -> list[str]:
    """Return the ids of the routers that have an interface on a subnet."""
    ports = await context.cloud.list(apis.PORT, fixed_ips=f"subnet_id={subnet_id}")
    return [port["device_id"] for port in ports if "interface" in port["device_owner"]]


async def set_interface(context: StageContext, router_id: str, subnet_id: str, *, present: bool) -> None:
    """Add or remove a router's interface on a subnet, unless that is done already."""
    if (router_id in await subnet_router_ids(context, subnet_id)) != present:
        path = apis.ROUTER.object_path(router_id, f"{'add' if present else 'remove'}_router_interface")
        await context.cloud.request(apis.ROUTER, "PUT", path, {"subnet_id": subnet_id})


class NamedByStack(NeutronResource):
    """A Neutron object whose type has no property for its name."""

    extra_fields: ClassVar[JsonMap] = {}

    async def create_body(self, context: StageContext) -> JsonMap:
        return await super().create_body(context) | self.extra_fields | {"name": self.object_name(context)}


class VPC(NamedByStack):
    """A network and its router. The physical id is the network's."""

    collection = apis.NETWORK
    schema = schema(
        "AWS::EC2::VPC",
        "A Neutron network, with a router that joins its subnets.",
        {
            "CidrBlock": immutable("string", "Has no effect: each subnet has its own range.", sent=False),
            "InstanceTenancy": amazon_only("string"),
            "Tags": IGNORED_TAGS,
        },
        holds_data="none",
    )

    async def configure(self, context: StageContext) -> None:
        """Create the router, unless it exists."""
        if not await vpc_router(context, context.physical_id):
            name = (await self.fetch(context))["name"]
            await context.cloud.create(
                apis.ROUTER, {"name": name, "description": f"vpc:{context.physical_id}"}
            )

    async def delete_object(self, context: StageContext) -> None:
        if router := await vpc_router(context, context.physical_id):
            await context.cloud.delete(apis.ROUTER, router["id"])
        await super().delete_object(context)


class Subnet(NamedByStack):
    """A subnet, with an interface on its VPC's router."""

    collection = apis.SUBNET
    extra_fields: ClassVar[JsonMap] = {"ip_version": 4}
    schema = schema(
        "AWS::EC2::Subnet",
        "An IPv4 subnet that is joined to the router of its VPC.",
        {
            "VpcId": reference(apis.NETWORK, "Its VPC", "network_id", required=True),
            "CidrBlock": immutable("string", "Its address range.", required=True, field="cidr"),
            "AvailabilityZone": immutable("string", "Only the value of the attribute.", sent=False),
            "Tags": IGNORED_TAGS,
        },
        {"AvailabilityZone": Attribute("string", "The value of the property.")},
        holds_data="none",
    )

    async def _set_interface(self, context: StageContext, *, present: bool) -> None:
        subnet = await context.cloud.get_or_none(self.collection, context.physical_id)
        if subnet and (router := await vpc_router(context, subnet["network_id"])):
            await set_interface(context, router["id"], context.physical_id, present=present)

    async def configure(self, context: StageContext) -> None:
        """Join a new subnet to the router. Later a route table may have taken it over."""
        if not context.previous:
            await self._set_interface(context, present=True)

    async def delete_object(self, context: StageContext) -> None:
        await self._set_interface(context, present=False)
        await super().delete_object(context)

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"AvailabilityZone": context.desired.get("AvailabilityZone")}


class NetworkInterface(NamedByStack):
    """A port with one address."""

    collection = apis.PORT
    schema = schema(
        "AWS::EC2::NetworkInterface",
        "A Neutron port.",
        {
            "SubnetId": reference(apis.SUBNET, "Its subnet", required=True, sent=False),
            "PrivateIpAddress": immutable("string", "The address that it wants.", sent=False),
            "GroupSet": mutable(
                "list",
                "Its security groups, by name or id.",
                field="security_groups",
                refers_to=apis.SECURITY_GROUP,
            ),
            "Description": immutable("string", "Has no effect.", sent=False),
            "SourceDestCheck": amazon_only("boolean"),
            "Tags": IGNORED_TAGS,
        },
        {"PrivateIpAddress": Attribute("string", "Its address.")},
        holds_data="none",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        subnet = await context.cloud.look_up(apis.SUBNET, context.desired["SubnetId"])
        address = {"subnet_id": subnet["id"], "ip_address": context.desired.get("PrivateIpAddress")}
        fixed_ips = [{key: value for key, value in address.items() if value}]
        return await super().create_body(context) | {
            "network_id": subnet["network_id"],
            "fixed_ips": fixed_ips,
        }

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        """Restore the default security group when an update removes `GroupSet`."""
        if body and "GroupSet" not in context.desired:
            return {"security_groups": [await context.cloud.resolve_id(apis.SECURITY_GROUP, "default")]}
        return body

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"PrivateIpAddress": next((each["ip_address"] for each in actual["fixed_ips"]), None)}
