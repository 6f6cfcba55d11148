"""Ports, which give up their addresses when they are replaced."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute, ReplaceRule
from stoker_hot.values import Json, JsonMap
from stoker_openstack import kinds, ordering
from stoker_openstack.fields import (
    ENABLED,
    IP,
    MAC,
    NAME,
    TAGS,
    TEXT,
    at_most_one,
    entry,
    fixed,
    live,
    mutable,
    one_of,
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
from stoker_openstack.stages import Job, Later, Plans
from stoker_openstack.wire import Field, Fields, covers, to_wire

_VNIC_TYPES = ("normal", "direct", "macvtap", "direct-physical", "baremetal", "virtio-forwarder", "smart-nic")

ADDRESS_REQUEST = entry(
    subnet=fixed("string", "The subnet, by name or id.", old_names=["subnet_id"]),
    ip_address=fixed("string", "The address.", IP),
)
PORT_OPTIONS = {
    "admin_state_up": ENABLED,
    "mac_address": fixed("string", "Its MAC address.", MAC),
    "allowed_address_pairs": mutable(
        "list",
        "Other addresses that it may send from.",
        item=entry(
            ip_address=fixed(
                "string", "An address or range.", {"custom_constraint": "ip_or_cidr"}, required=True
            ),
            mac_address=fixed("string", "A MAC address, if not the port's.", MAC),
        ),
    ),
    "binding:vnic_type": mutable("string", "How it is plugged in.", one_of(*_VNIC_TYPES), default="normal"),
    "port_security_enabled": PORT_SECURITY,
    "qos_policy": QOS,
    "propagate_uplink_status": mutable("boolean", "Whether an SR-IOV port follows its physical link."),
    "no_fixed_ips": mutable("boolean", "Whether it has no address at all.", default=False),
    "value_specs": EXTRA_FIELDS,
}
"""The properties that a server's own ports have too."""

PORT_FIELDS: Fields = {
    **COMMON,
    "network": Field("network_id", kinds.NETWORK),
    "fixed_ips.subnet": Field("subnet_id", kinds.SUBNET),
    "security_groups": Field("security_groups", kinds.SECURITY_GROUP),
    "no_fixed_ips": None,
    "replacement_policy": None,
}


async def port_body(job: Job, values: JsonMap) -> JsonMap:
    body = dict(await to_wire(job.cloud, PORT_FIELDS, values))
    requests = [{key: value for key, value in one.items() if value} for one in body.pop("fixed_ips", ())]
    if values.get("no_fixed_ips") or any(requests):
        body["fixed_ips"] = list(filter(None, requests))
    return body | dict(values.get("value_specs", {}))


async def surroundings(job: Job, port: JsonMap) -> JsonMap:
    """A port's network and subnets, where the project may see them."""
    subnets = [await job.cloud.maybe(kinds.SUBNET, address["subnet_id"]) for address in port["fixed_ips"]]
    network = await job.cloud.maybe(kinds.NETWORK, port["network_id"])
    return {"subnets": list(filter(None, subnets)), "network": network}


def _problems(values: JsonMap) -> Iterator[str]:
    yield from at_most_one(values, "fixed_ips", "no_fixed_ips")
    yield from extra_field_problems(values)


class Port(NeutronObject):
    kind = kinds.PORT
    fields = PORT_FIELDS
    kept = ("fixed_ips",)
    plans: ClassVar[Plans] = {
        **NeutronObject.plans,
        "prepare_replace": ("note_addresses", "release_addresses"),
        "undo_prepare": ("reclaim_addresses",),
    }
    schema = schema(
        "OS::Neutron::Port",
        "A point of attachment to a network, with its addresses.",
        {
            "network": fixed(
                "string", "Its network, by name or id.", required=True, old_names=["network_id"]
            ),
            "name": NAME,
            "fixed_ips": mutable("list", "The addresses or subnets that it wants.", item=ADDRESS_REQUEST),
            "security_groups": mutable("list", "Its security groups, by name or id.", item=TEXT),
            "device_id": mutable("string", "The device that uses it.", default=""),
            "device_owner": mutable("string", "The kind of device that uses it.", default=""),
            "dns_name": mutable("string", "Its host name."),
            "replacement_policy": mutable(
                "string",
                "Whether every change replaces it.",
                one_of("AUTO", "REPLACE_ALWAYS"),
                default="AUTO",
            ),
            "tags": TAGS,
            **PORT_OPTIONS,
        },
        {
            "name": Attribute("string", "Its name."),
            "status": live("string", "Its status."),
            "fixed_ips": Attribute("list", "Its addresses, each with `ip_address` and `subnet_id`."),
            "mac_address": Attribute("string", "Its MAC address."),
            "network_id": Attribute("string", "The id of its network."),
            "network": Attribute("map", "Its network."),
            "subnets": Attribute("list", "The subnet of each address."),
            "device_id": live("string", "The device that uses it."),
            "device_owner": live("string", "The kind of that device."),
            "security_groups": Attribute("list", "The ids of its security groups."),
            "allowed_address_pairs": Attribute("list", "Other addresses that it may send from."),
            "admin_state_up": Attribute("boolean", "Whether it is administratively up."),
            "port_security_enabled": Attribute("boolean", "Whether security groups apply."),
            "qos_policy_id": Attribute("string", "Its QoS policy."),
            "dns_assignment": live("any", "Its DNS records."),
            "propagate_uplink_status": Attribute("boolean", "Whether it follows its physical link."),
            "tenant_id": Attribute("string", "Its project."),
        },
        _problems,
        replace_rules=[ReplaceRule({"replacement_policy": "REPLACE_ALWAYS"})],
        prepares_replacement=True,
        after=ordering.port,
    )

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        return await port_body(job, values)

    async def amended(self, job: Job, body: JsonMap) -> JsonMap:
        if "security_groups" in body and "security_groups" not in job.want:
            secured = job.want.get("port_security_enabled") is not False
            default = [await job.cloud.resolve(kinds.SECURITY_GROUP, "default")] if secured else []
            body["security_groups"] = default
        return await super().amended(job, body)

    async def holds(self, job: Job, key: str, real: Json) -> bool:
        if key in ("device_id", "device_owner", "fixed_ips") and not job.want[key]:
            return True  # left to Nova and Neutron
        if key == "fixed_ips":
            asked = (await port_body(job, {key: job.want[key]})).get(key, ())
            return all(any(covers(address, one) for address in real) for one in asked)
        return await super().holds(job, key, real)

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        return await surroundings(job, real)

    async def note_addresses(self, job: Job) -> None:
        if "noted" not in job.notes and (real := await job.cloud.maybe(self.kind, job.id)):
            floating = await job.cloud.list(kinds.FLOATING_IP, port_id=job.id)
            job.data["floating"] = {one["id"]: one["fixed_ip_address"] for one in floating}
            job.data["released"] = real["fixed_ips"]
            job.notes["noted"] = True
            raise Later  # so that they are stored before they are given up

    async def release_addresses(self, job: Job) -> None:
        if job.data.get("released") and await job.cloud.maybe(self.kind, job.id):
            await self._strip(job, job.id)

    async def _strip(self, job: Job, port: str) -> None:
        """Neutron takes no address from a port while a floating IP leads to it."""
        for floating in await job.cloud.list(kinds.FLOATING_IP, port_id=port):
            await job.cloud.change(kinds.FLOATING_IP, floating["id"], {"port_id": None})
        await job.cloud.change(self.kind, port, {"fixed_ips": []})

    async def reclaim_addresses(self, job: Job) -> None:
        """Takes them back from the replacement, which is deleted only later; never from a stranger."""
        addresses = job.data.get("released", [])
        network = (await self.real(job))["network_id"]
        for address in addresses:
            holding = f"ip_address={address['ip_address']}"
            for other in await job.cloud.list(self.kind, network_id=network, fixed_ips=holding):
                if other["id"] != job.id and job.lineage in other["description"]:
                    await self._strip(job, other["id"])
        if addresses:
            await job.cloud.change(self.kind, job.id, {"fixed_ips": addresses})
        for floating, address in job.data.get("floating", {}).items():
            if (real := await job.cloud.maybe(kinds.FLOATING_IP, floating)) and not real["port_id"]:
                target = {"port_id": job.id, "fixed_ip_address": address}
                await job.cloud.change(kinds.FLOATING_IP, floating, target)
        job.data = {}

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        description = f"{body.get('description', '')[:160]} {job.lineage}".lstrip()
        return await super().send(job, body | {"description": description})
