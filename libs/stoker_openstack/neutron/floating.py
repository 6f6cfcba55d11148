"""Floating IPs and their associations, with the old spellings under `OS::Nova`."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import kinds, ordering
from stoker_openstack.errors import Missing
from stoker_openstack.fields import IP, fixed, given, live, mutable, schema
from stoker_openstack.neutron.base import COMMON, NeutronObject, extra_field_problems
from stoker_openstack.stages import Job, Plans, Staged
from stoker_openstack.wire import Field, Fields
from stoker_resources.contract import ActionFailed, Gone

_FIXED_ADDRESS = mutable("string", "Which of the port's addresses it leads to.", IP)


def _problems(values: JsonMap) -> Iterator[str]:
    if given(values, "fixed_ip_address") and "port_id" not in values:
        yield '"fixed_ip_address" needs "port_id"'
    yield from extra_field_problems(values)


class FloatingIP(NeutronObject):
    kind = kinds.FLOATING_IP
    cleared: ClassVar[JsonMap] = {**NeutronObject.cleared, "port_id": None}
    fields: ClassVar[Fields] = {
        **COMMON,
        "floating_network": Field("floating_network_id", kinds.NETWORK),
        "floating_subnet": Field("subnet_id", kinds.SUBNET),
        "port_id": Field("port_id", kinds.PORT),
    }
    schema = schema(
        "OS::Neutron::FloatingIP",
        "An address on an external network that leads to a port.",
        {
            "floating_network": fixed(
                "string",
                "The external network, by name or id.",
                required=True,
                old_names=["floating_network_id"],
            ),
            "floating_subnet": fixed("string", "The external subnet, by name or id."),
            "floating_ip_address": fixed("string", "The address that it wants.", IP),
            "port_id": mutable("string", "The port that it leads to."),
            "fixed_ip_address": _FIXED_ADDRESS,
            "dns_name": mutable("string", "Its host name."),
            "dns_domain": mutable("string", "Its DNS domain."),
            "value_specs": fixed("map", "More fields for Neutron, sent as they are.", default={}),
        },
        {
            "floating_ip_address": Attribute("string", "The address."),
            "floating_network_id": Attribute("string", "Its external network."),
            "port_id": live("string", "The port that it leads to."),
            "fixed_ip_address": live("string", "The address that it leads to."),
            "router_id": live("string", "The router that translates it."),
            "tenant_id": Attribute("string", "Its project."),
        },
        _problems,
        after=ordering.floating_ip,
    )

    async def amended(self, job: Job, body: JsonMap) -> JsonMap:
        if job.changed("port_id", "fixed_ip_address"):  # Neutron takes the two only together
            both = {key: job.want.get(key) for key in ("port_id", "fixed_ip_address")}
            body |= await self.body(job, both)
        return body

    async def holds(self, job: Job, key: str, real: object) -> bool:
        return not job.want[key] or await super().holds(job, key, real)


class NovaFloatingIP(NeutronObject):
    kind = kinds.FLOATING_IP
    schema = schema(
        "OS::Nova::FloatingIP",
        "The old form of `OS::Neutron::FloatingIP`.",
        {"pool": fixed("string", "The external network, by name or id; needed if there are several.")},
        {"ip": Attribute("string", "The address."), "pool": Attribute("string", "Its external network.")},
        deprecated=True,
        after=ordering.floating_ip,
    )

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        if job.id:
            return {}
        if pool := values.get("pool"):
            return {"floating_network_id": await job.cloud.resolve(kinds.NETWORK, pool)}
        external = await job.cloud.list(kinds.NETWORK, **{"router:external": True})
        if len(external) != 1:
            raise ActionFailed(f'The cloud has {len(external)} external networks: name one in "pool".')
        return {"floating_network_id": external[0]["id"]}

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        return {"ip": real["floating_ip_address"], "pool": real["floating_network_id"]}


class FloatingIPAssociation(Staged):
    """It only sets a field of the address, so repeating it can leave no twin."""

    address_key, target_key = "floatingip_id", "port_id"
    plans: ClassVar[Plans] = {
        "create": ("bind",),
        "update": ("move",),
        "delete": ("unbind",),
        "read": ("observe",),
        "adopt": ("take_over",),
        "prepare_replace": ("unbind",),
        "undo_prepare": ("bind",),
    }
    schema = schema(
        "OS::Neutron::FloatingIPAssociation",
        "Leads an existing floating IP to a port.",
        {
            "floatingip_id": mutable("string", "The id of the floating IP.", required=True),
            "port_id": mutable("string", "The port, by name or id.", required=True),
            "fixed_ip_address": _FIXED_ADDRESS,
        },
        prepares_replacement=True,
        after=ordering.floating_ip,
    )

    async def target(self, job: Job) -> JsonMap:
        port = await job.cloud.resolve(kinds.PORT, job.want["port_id"])
        return {"port_id": port, "fixed_ip_address": job.want.get("fixed_ip_address") or None}

    async def bind(self, job: Job) -> None:
        address, target = job.want[self.address_key], await self.target(job)
        await job.cloud.change(kinds.FLOATING_IP, address, target)
        job.id, job.data = job.id or job.call.token, {"address": address, "port": target["port_id"]}

    async def unbind(self, job: Job) -> None:
        """Leaves alone an address that has been led elsewhere since."""
        if "address" in job.data:
            real = await job.cloud.maybe(kinds.FLOATING_IP, job.data["address"])
            if real and real["port_id"] == job.data["port"]:
                await job.cloud.change(kinds.FLOATING_IP, real["id"], {"port_id": None})
        job.data = {}

    async def move(self, job: Job) -> None:
        if job.data.get("address") != job.want[self.address_key]:
            await self.unbind(job)
        await self.bind(job)

    async def _address(self, job: Job) -> JsonMap:
        try:
            return await job.cloud.get(kinds.FLOATING_IP, job.want[self.address_key])
        except Missing:
            raise Gone(f"The floating IP {job.want[self.address_key]} no longer exists.") from None

    async def observe(self, job: Job) -> None:
        port = (await self._address(job))["port_id"]
        job.notes["observed"] = {} if port == job.data.get("port") else {self.target_key: port}

    async def take_over(self, job: Job) -> None:
        job.data = {"address": job.want[self.address_key], "port": (await self.target(job))["port_id"]}
        await self.observe(job)

    async def attributes(self, job: Job) -> JsonMap:
        return {"show": await self._address(job)}


class NovaFloatingIPAssociation(FloatingIPAssociation):
    address_key, target_key = "floating_ip", "server_id"
    schema = schema(
        "OS::Nova::FloatingIPAssociation",
        "The old form of `OS::Neutron::FloatingIPAssociation`: leads to a server's first IPv4 address.",
        {
            "floating_ip": mutable("string", "The id of the floating IP.", required=True),
            "server_id": mutable("string", "The server, by name or id.", required=True),
        },
        deprecated=True,
        prepares_replacement=True,
        after=ordering.floating_ip,
    )

    async def target(self, job: Job) -> JsonMap:
        from stoker_openstack.nova.addresses import ports_of

        server = await job.cloud.look_up(kinds.SERVER, job.want["server_id"])
        for port in await ports_of(job, server):
            for address in port["fixed_ips"]:
                if ":" not in address["ip_address"]:
                    return {"port_id": port["id"], "fixed_ip_address": address["ip_address"]}
        raise ActionFailed(f"The server {server['id']} has no IPv4 address.")
