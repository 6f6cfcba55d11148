"""Routers, and what joins them to networks."""

from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import kinds, ordering
from stoker_openstack.errors import Missing
from stoker_openstack.fields import (
    ENABLED,
    NAME,
    OWNER,
    TAGS,
    exactly_one,
    fixed,
    live,
    mutable,
    refused,
    schema,
)
from stoker_openstack.links import Link
from stoker_openstack.neutron.base import COMMON, EXTRA_FIELDS, NeutronObject, extra_field_problems
from stoker_openstack.neutron.ports import ADDRESS_REQUEST
from stoker_openstack.stages import Job, Plans
from stoker_openstack.wire import Field, Fields
from stoker_resources.contract import Gone


class Router(NeutronObject):
    kind = kinds.ROUTER
    working = ("BUILD", "ALLOCATING")
    cleared: ClassVar[JsonMap] = {"external_gateway_info": {}}
    fields: ClassVar[Fields] = {
        **COMMON,
        "external_gateway_info.network": Field("network_id", kinds.NETWORK),
        "external_gateway_info.external_fixed_ips.subnet": Field("subnet_id", kinds.SUBNET),
        "l3_agent_id": None,
        "l3_agent_ids": None,
    }
    schema = schema(
        "OS::Neutron::Router",
        "A router between subnets, and from them to an external network.",
        {
            "name": NAME,
            "admin_state_up": ENABLED,
            "external_gateway_info": mutable(
                "map",
                "Its way out.",
                fields={
                    "network": mutable("string", "The external network, by name or id.", required=True),
                    "enable_snat": mutable("boolean", "Whether it translates source addresses."),
                    "external_fixed_ips": mutable("list", "Its external addresses.", item=ADDRESS_REQUEST),
                },
            ),
            "distributed": fixed("boolean", "Whether it runs on every compute host; for administrators."),
            "ha": fixed("boolean", "Whether it has standby copies; for administrators."),
            "availability_zone_hints": mutable("list", "The zones that should host it."),
            "tenant_id": OWNER,
            "tags": TAGS,
            "value_specs": EXTRA_FIELDS,
            "l3_agent_id": refused("string", "Neutron's scheduler chooses the agent."),
            "l3_agent_ids": refused("list", "Neutron's scheduler chooses the agents."),
        },
        {
            "name": Attribute("string", "Its name."),
            "status": live("string", "Its status."),
            "external_gateway_info": live("map", "Its external network and addresses."),
            "admin_state_up": Attribute("boolean", "Whether it is administratively up."),
            "tenant_id": Attribute("string", "Its project."),
        },
        extra_field_problems,
        after=ordering.router,
    )


class RouterInterface(Link):
    schema = schema(
        "OS::Neutron::RouterInterface",
        "Joins a router to a subnet, directly or through a port.",
        {
            "router": fixed("string", "The router, by name or id.", required=True, old_names=["router_id"]),
            "subnet": fixed("string", "The subnet, by name or id.", old_names=["subnet_id"]),
            "port": fixed("string", "The port, by name or id.", old_names=["port_id"]),
        },
        check=lambda values: exactly_one(values, "subnet", "port"),
    )

    async def _ends(self, job: Job) -> tuple[str, str, str]:
        """The router, and the field and id of the other end. The physical id holds all three."""
        if job.id:
            router, _, other = job.id.partition(":")
            field, _, identifier = other.rpartition("=")
            return router, field or "subnet_id", identifier
        key, kind = ("subnet", kinds.SUBNET) if job.want.get("subnet") else ("port", kinds.PORT)
        router = await job.cloud.resolve(kinds.ROUTER, job.want["router"])
        return router, f"{key}_id", await job.cloud.resolve(kind, job.want[key])

    async def existing(self, job: Job) -> JsonMap | None:
        router, field, other = await self._ends(job)
        query = {"id": other} if field == "port_id" else {"fixed_ips": f"subnet_id={other}"}
        ports = await job.cloud.list(kinds.PORT, device_id=router, **query)
        return next((port for port in ports if "interface" in port["device_owner"]), None)

    async def _ask(self, job: Job, action: str) -> JsonMap:
        router, field, other = await self._ends(job)
        return dict(
            await job.cloud.request(kinds.ROUTER, "PUT", kinds.ROUTER.at(router, action), {field: other})
        )

    async def join(self, job: Job) -> None:
        port = await self.existing(job)
        job.data["port"] = port["id"] if port else (await self._ask(job, "add_router_interface"))["port_id"]
        job.id = "{}:{}={}".format(*await self._ends(job))

    async def _own_port(self, job: Job) -> JsonMap | None:
        """A replacement joins the same two ends, through another port."""
        port = await self.existing(job)
        return port if port and job.data.get("port", port["id"]) == port["id"] else None

    async def part(self, job: Job) -> None:
        try:
            if await self._own_port(job):
                await self._ask(job, "remove_router_interface")
        except Missing:
            return

    async def observe(self, job: Job) -> None:
        if not (port := await self.existing(job)):
            raise Gone(f"The router interface {job.id} no longer exists.")
        job.data["port"] = port["id"]


class RouterGateway(Link):
    plans: ClassVar[Plans] = {
        **Link.plans,
        "create": ("join",),
        "prepare_replace": ("step_aside",),
        "undo_prepare": ("join",),
    }
    schema = schema(
        "OS::Neutron::RouterGateway",
        "Sets a router's external network. The router's `external_gateway_info` does the same.",
        {
            "router_id": fixed("string", "The router, by name or id.", required=True),
            "network": fixed(
                "string", "The network, by name or id.", required=True, old_names=["network_id"]
            ),
        },
        deprecated=True,
        prepares_replacement=True,
        after=ordering.router_gateway,
    )

    async def existing(self, job: Job) -> JsonMap | None:
        router, _, network = job.id.partition(":")
        gateway = (await job.cloud.maybe(kinds.ROUTER, router) or {}).get("external_gateway_info")
        return gateway if gateway and gateway["network_id"] == network else None

    async def join(self, job: Job) -> None:
        router = await job.cloud.resolve(kinds.ROUTER, job.want["router_id"])
        network = await job.cloud.resolve(kinds.NETWORK, job.want["network"])
        await job.cloud.change(kinds.ROUTER, router, {"external_gateway_info": {"network_id": network}})
        job.id, job.data = f"{router}:{network}", {}

    async def step_aside(self, job: Job) -> None:
        """A gateway that is already missing must not be cleared once the replacement has set it."""
        job.data["released"] = not await self.existing(job)

    async def part(self, job: Job) -> None:
        if not job.data.get("released") and await self.existing(job):
            await job.cloud.change(kinds.ROUTER, job.id.partition(":")[0], {"external_gateway_info": {}})

    async def observe(self, job: Job) -> None:
        if not await self.existing(job):
            raise Gone(f"The router gateway {job.id} no longer exists.")
