"""Route tables and Internet gateways. A route table is a router, with the tag `vpc:ID`."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Neighbours, Sketch
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.ec2.base import IGNORED_TAGS, amazon_only
from stoker_openstack.ec2.vpc import NamedByStack, set_interface, subnet_router_ids, vpc_router
from stoker_openstack.neutron.floating import only_external_network_id
from stoker_openstack.neutron.routers import Router
from stoker_openstack.schema_helpers import immutable, reference, schema
from stoker_openstack.setting_resource import SettingResource
from stoker_openstack.stages import Plans, Stage, StageContext, StagedResource
from stoker_resources.contract import Gone
from stoker_resources.naming import physical_name


async def set_gateway(context: StageContext, router: JsonMap, network_id: str | None) -> None:
    """Give a router an external network, or none, unless that is done already."""
    if (router["external_gateway_info"] or {}).get("network_id") != network_id:
        gateway = {"network_id": network_id} if network_id else {}
        await context.cloud.update(apis.ROUTER, router["id"], {"external_gateway_info": gateway})


async def _route_tables(context: StageContext, vpc: str) -> list[JsonMap]:
    tag = f"vpc:{await context.cloud.resolve_id(apis.NETWORK, vpc)}"
    return [each for each in await context.cloud.list(apis.ROUTER, tags=tag) if tag in each["tags"]]


class RouteTable(NamedByStack):
    """A router of a VPC, besides the VPC's own."""

    collection, status = apis.ROUTER, Router.status
    schema = schema(
        "AWS::EC2::RouteTable",
        "A Neutron router for some subnets of a VPC. It copies the gateway of the VPC's router.",
        {"VpcId": reference(apis.NETWORK, "Its VPC", required=True, sent=False), "Tags": IGNORED_TAGS},
        holds_data="none",
    )

    async def configure(self, context: StageContext) -> None:
        """Tag a new router with its VPC, and give it the same external network."""
        if context.previous:
            return
        vpc = await context.cloud.resolve_id(apis.NETWORK, context.desired["VpcId"])
        path = self.collection.object_path(context.physical_id, "tags")
        await context.cloud.request(self.collection, "PUT", path, {"tags": [f"vpc:{vpc}"]})
        if gateway := (await vpc_router(context, vpc) or {}).get("external_gateway_info"):
            await set_gateway(context, await self.fetch(context), gateway["network_id"])


class SubnetRouteTableAssociation(SettingResource):
    """A subnet's interface on a route table, in place of the one on its VPC's router."""

    schema = schema(
        "AWS::EC2::SubnetRouteTableAssociation",
        "Moves a subnet from the router of its VPC to a route table. A delete moves it back.",
        {
            "RouteTableId": reference(apis.ROUTER, "The route table", required=True),
            "SubnetId": reference(apis.SUBNET, "The subnet", required=True),
        },
        prepares_replacement=True,
        holds_data="none",
    )

    async def apply(self, context: StageContext) -> None:
        """Take the subnet from the VPC's router or, in a rollback, from another of its route tables."""
        subnet = await context.cloud.look_up(apis.SUBNET, context.desired["SubnetId"])
        table = await context.cloud.resolve_id(apis.ROUTER, context.desired["RouteTableId"])
        vpc = subnet["network_id"]
        for router in (await vpc_router(context, vpc), *await _route_tables(context, vpc)):
            if router and router["id"] != table:
                await set_interface(context, router["id"], subnet["id"], present=False)
        await set_interface(context, table, subnet["id"], present=True)

    async def clear(self, context: StageContext) -> None:
        subnet = await context.cloud.look_up(apis.SUBNET, context.desired["SubnetId"])
        table = await context.cloud.resolve_id(apis.ROUTER, context.desired["RouteTableId"])
        await set_interface(context, table, subnet["id"], present=False)
        default = await vpc_router(context, subnet["network_id"])
        if default and not await subnet_router_ids(context, subnet["id"]):
            await set_interface(context, default["id"], subnet["id"], present=True)

    async def observe(self, context: StageContext) -> None:
        """Raise `Gone` if the subnet is not on the route table."""
        subnet = await context.cloud.resolve_id(apis.SUBNET, context.desired["SubnetId"])
        table = await context.cloud.resolve_id(apis.ROUTER, context.desired["RouteTableId"])
        if table not in await subnet_router_ids(context, subnet):
            raise Gone(f"The subnet {subnet} is no longer on the route table {table}.")
        context.notes.observed = {}


class InternetGateway(StagedResource):
    """Only a name, for an attachment to refer to."""

    plans: ClassVar[Plans] = {
        "create": (Stage("record_id", stored_as="record_id"),),
        "delete": (),
        "read": (),
    }
    schema = schema(
        "AWS::EC2::InternetGateway",
        "Stands for the cloud's one external network. It creates nothing.",
        {"Tags": IGNORED_TAGS},
        holds_data="none",
    )

    async def record_id(self, context: StageContext) -> None:
        """Set the physical id."""
        context.physical_id = physical_name(context.call)

    async def attributes(self, context: StageContext) -> JsonMap:
        return {"show": None}


def _attachment_dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    """Yield the route tables of the attachment's VPC."""
    for table in neighbours("AWS::EC2::RouteTable"):
        if table.properties.get("VpcId") == sketch.properties.get("VpcId"):
            yield table.name


class VPCGatewayAttachment(SettingResource):
    """The external network of a VPC's route tables."""

    schema = schema(
        "AWS::EC2::VPCGatewayAttachment",
        "Joins the route tables of a VPC to the cloud's one external network.",
        {
            "VpcId": reference(apis.NETWORK, "The VPC", required=True),
            "InternetGatewayId": immutable("string", "The Internet gateway."),
            "VpnGatewayId": amazon_only("string"),
        },
        prepares_replacement=True,
        after=_attachment_dependencies,
        holds_data="none",
    )

    async def apply(self, context: StageContext) -> None:
        network = await only_external_network_id(context)
        for router in await _route_tables(context, context.desired["VpcId"]):
            await set_gateway(context, router, network)

    async def clear(self, context: StageContext) -> None:
        for router in await _route_tables(context, context.desired["VpcId"]):
            await set_gateway(context, router, None)

    async def observe(self, context: StageContext) -> None:
        """Raise `Gone` if a route table has no external network."""
        for router in await _route_tables(context, context.desired["VpcId"]):
            if not router["external_gateway_info"]:
                raise Gone(f"The route table {router['id']} has no external network.")
        context.notes.observed = {}
