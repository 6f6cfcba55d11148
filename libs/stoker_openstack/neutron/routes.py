"""A router's static routes."""

from collections.abc import Iterator

from stoker_hot.schema import Neighbours, Sketch
from stoker_hot.values import Json, JsonMap
from stoker_openstack import apis, ordering
from stoker_openstack.schema_helpers import CIDR, IP, immutable, map_of, mutable, reference, schema
from stoker_openstack.setting_resource import Member, MemberSet, MemberSetResource
from stoker_openstack.stages import StageContext
from stoker_resources.contract import Gone

_DESTINATION, _NEXT_HOP = "The range to reach.", "The address of the router that reaches it."


def _canonical(route: JsonMap) -> tuple[str, str]:
    """Return a route's destination and next hop as Neutron spells them. Neutron reports any malformed one."""
    from ipaddress import ip_address, ip_interface

    try:
        return str(ip_interface(route["destination"])), str(ip_address(route["nexthop"]))
    except ValueError:
        return route["destination"], route["nexthop"]


class _Routes(MemberSet):
    """A member is a router's id, a destination and a next hop."""

    key, exclusive = "routes", True

    def items(self, values: JsonMap) -> list[Json]:
        return [values] if "nexthop" in values else super().items(values)

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        router = values["router"] if "router" in values else values["router_id"]
        return await context.cloud.resolve_id(apis.ROUTER, router), *_canonical(item)

    async def is_present(self, context: StageContext, member: Member) -> bool:
        routes = (await context.cloud.get(apis.ROUTER, member[0]))["routes"]
        return (member[1], member[2]) in map(_canonical, routes)

    async def _send(self, context: StageContext, action: str, members: list[Member]) -> None:
        routes = [{"destination": destination, "nexthop": hop} for _, destination, hop in members]
        path = apis.ROUTER.object_path(members[0][0], action)
        await context.cloud.request(apis.ROUTER, "PUT", path, {"router": {"routes": routes}})

    async def add(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "add_extraroutes", members)

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "remove_extraroutes", members)


def _dependencies(sketch: Sketch, neighbours: Neighbours) -> Iterator[str]:
    return ordering.router_links(
        sketch.properties.get("router") or sketch.properties.get("router_id"), neighbours
    )


class ExtraRouteSet(MemberSetResource):
    """Some of a router's routes."""

    members = _Routes()
    schema = schema(
        "OS::Neutron::ExtraRouteSet",
        "Static routes of a router. Several sets may share a router, but not a route.",
        {
            "router": reference(apis.ROUTER, "The router", required=True),
            "routes": mutable(
                "list",
                "The routes.",
                default=[],
                item=map_of(
                    destination=immutable("string", _DESTINATION, CIDR, required=True),
                    nexthop=immutable("string", _NEXT_HOP, IP, required=True),
                ),
            ),
        },
        prepares_replacement=True,
        after=_dependencies,
        holds_data="none",
    )

    async def new_id(self, context: StageContext) -> str:
        await self.members.refuse_taken(context)
        return await context.cloud.resolve_id(apis.ROUTER, context.desired["router"])


class ExtraRoute(MemberSetResource):
    """One route. The physical id is `ROUTER:DESTINATION:NEXTHOP`."""

    members = _Routes()
    schema = schema(
        "OS::Neutron::ExtraRoute",
        "One static route of a router.",
        {
            "router_id": reference(apis.ROUTER, "The router", required=True),
            "destination": immutable("string", _DESTINATION, required=True),
            "nexthop": immutable("string", _NEXT_HOP, required=True),
        },
        prepares_replacement=True,
        after=_dependencies,
        holds_data="none",
    )

    async def new_id(self, context: StageContext) -> str:
        await self.members.refuse_taken(context)
        return ":".join((await self.members.wanted(context))[0])

    async def observe(self, context: StageContext) -> None:
        if await self.members.observed(context):
            raise Gone(f"The route {context.physical_id} no longer exists.")
        context.notes.observed = {}
