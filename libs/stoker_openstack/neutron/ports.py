"""The `OS::Neutron::Port` type, and the functions on ports that servers and floating IPs also use."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute, ReplaceRule
from stoker_hot.values import Json, JsonMap
from stoker_openstack import apis, ordering
from stoker_openstack.errors import CloudError
from stoker_openstack.field_mapping import KEEP, includes, to_api
from stoker_openstack.identity import MarkInText
from stoker_openstack.neutron import moved_addresses
from stoker_openstack.neutron.base import (
    PORT_SECURITY,
    QOS,
    TAGS,
    VALUE_SPECS,
    NeutronResource,
    value_specs_problems,
)
from stoker_openstack.schema_helpers import (
    ENABLED,
    IP,
    MAC,
    NAME,
    TEXT,
    at_most_one,
    immutable,
    live,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import Plans, SaveProgress, Stage, StageContext
from stoker_resources.contract import ActionFailed

NOVA_MAC_FIELD = "OS-EXT-IPS-MAC:mac_addr"
_VNIC_TYPES = ("normal", "direct", "macvtap", "direct-physical", "baremetal", "virtio-forwarder", "smart-nic")

ADDRESS_REQUEST = map_of(
    subnet=reference(apis.SUBNET, "The subnet", "subnet_id", old_names=["subnet_id"]),
    ip_address=immutable("string", "The address.", IP),
)
PORT_OPTIONS = {
    "admin_state_up": ENABLED,
    "mac_address": immutable("string", "Its MAC address.", MAC),
    "allowed_address_pairs": mutable(
        "list",
        "Other addresses that it may send from.",
        item=map_of(
            ip_address=immutable(
                "string", "An address or range.", {"custom_constraint": "ip_or_cidr"}, required=True
            ),
            mac_address=immutable("string", "A MAC address, if not the port's.", MAC),
        ),
    ),
    "binding:vnic_type": mutable("string", "How it is plugged in.", one_of(*_VNIC_TYPES), default="normal"),
    "port_security_enabled": PORT_SECURITY,
    "qos_policy": QOS,
    "propagate_uplink_status": mutable("boolean", "Whether an SR-IOV port follows its physical link."),
    "no_fixed_ips": mutable("boolean", "Whether it has no address at all.", default=False, sent=False),
    "value_specs": VALUE_SPECS,
}
"""The properties that a server's `port_extra_properties` has too."""


async def port_body(context: StageContext, values: JsonMap) -> JsonMap:
    """Return the API fields for a port's properties."""
    body = await to_api(context.cloud, Port.schema.properties, values)
    requests = [{key: value for key, value in each.items() if value} for each in body.pop("fixed_ips", ())]
    if values.get("no_fixed_ips") or any(requests):
        body["fixed_ips"] = list(filter(None, requests))
    return body | dict(values.get("value_specs", {}))


async def network_and_subnets(context: StageContext, port: JsonMap) -> JsonMap:
    """Return a port's network and subnets, as far as the project may see them."""
    subnets = [
        await context.cloud.get_or_none(apis.SUBNET, address["subnet_id"]) for address in port["fixed_ips"]
    ]
    network = await context.cloud.get_or_none(apis.NETWORK, port["network_id"])
    return {"subnets": list(filter(None, subnets)), "network": network}


async def server_ports(context: StageContext, server: JsonMap) -> list[JsonMap]:
    """Return a server's ports in the order of its interfaces, which only Nova knows."""
    macs = [
        address.get(NOVA_MAC_FIELD) for addresses in server["addresses"].values() for address in addresses
    ]
    ports = await context.cloud.list(apis.PORT, device_id=server["id"])
    return sorted(ports, key=lambda port: [*macs, port["mac_address"]].index(port["mac_address"]))


def _with_kept_addresses(requests: list[JsonMap], present: list[JsonMap]) -> list[JsonMap]:
    """Replace each request that one of a port's addresses meets by that address, in the port's order."""
    kept: list[JsonMap] = []
    new = []
    for request in sorted(requests, key=lambda each: "ip_address" not in each):
        if address := next((each for each in present if each not in kept and includes(each, request)), None):
            kept.append(address)
        else:
            new.append(request)
    return [each for each in present if each in kept] + [each for each in requests if each in new]


def _problems(values: JsonMap) -> Iterator[str]:
    yield from at_most_one(values, "fixed_ips", "no_fixed_ips")
    yield from value_specs_problems(values)


class Port(NeutronResource):
    """A Neutron port, which hands its addresses to its replacement.

    While the addresses are released, the resource's data holds them under `released`, and the port's floating
    IPs under `floating`, for a rollback. Under `former` it holds the addresses that the last update dropped.
    A port that returns to their subnet gets them again, so that a rollback changes none of its dependents.
    """

    collection = apis.PORT
    identity = MarkInText("description", lineage=True)  # By the lineage mark, a rollback finds a replacement.
    plans: ClassVar[Plans] = {
        **NeutronResource.plans,
        "prepare_replace": (
            Stage("record_addresses", stored_as="note_addresses"),
            Stage("release_addresses", stored_as="release_addresses"),
        ),
        "undo_prepare": (Stage("reclaim_addresses", stored_as="reclaim_addresses"),),
    }
    schema = schema(
        "OS::Neutron::Port",
        "A point of attachment to a network, with its addresses.",
        {
            "network": reference(
                apis.NETWORK, "Its network", "network_id", required=True, old_names=["network_id"]
            ),
            "name": NAME,
            "fixed_ips": mutable(
                "list", "The addresses or subnets that it wants.", item=ADDRESS_REQUEST, reset=KEEP
            ),
            "security_groups": mutable(
                "list", "Its security groups, by name or id.", item=TEXT, refers_to=apis.SECURITY_GROUP
            ),
            "device_id": mutable("string", "The device that uses it.", default=""),
            "device_owner": mutable("string", "The kind of device that uses it.", default=""),
            "dns_name": mutable("string", "Its host name.", reset=""),
            "replacement_policy": mutable(
                "string",
                "Whether every change replaces it.",
                one_of("AUTO", "REPLACE_ALWAYS"),
                default="AUTO",
                sent=False,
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
        check=_problems,
        replace_rules=[ReplaceRule({"replacement_policy": "REPLACE_ALWAYS"})],
        prepares_replacement=True,
        after=ordering.port_dependencies,
        holds_data="none",
    )

    async def request_body(self, context: StageContext, values: JsonMap) -> JsonMap:
        return await port_body(context, values)

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        """Restore the default security group when an update removes `security_groups`."""
        if "security_groups" in body and "security_groups" not in context.desired:
            secured = context.desired.get("port_security_enabled") is not False
            default = [await context.cloud.resolve_id(apis.SECURITY_GROUP, "default")] if secured else []
            body["security_groups"] = default
        return body

    async def send_update(self, context: StageContext, body: JsonMap) -> None:
        """Update the port. Neutron removes no address that has a floating IP, so that is released first."""
        if "fixed_ips" not in body:
            return await super().send_update(context, body)
        present = (await self.fetch(context))["fixed_ips"]
        requests = _with_kept_addresses(body["fixed_ips"], present)
        dropped, former = [each for each in present if each not in requests], context.data.get("former", [])
        await moved_addresses.release(context, dropped)
        try:
            await self._send_addresses(context, body, _with_kept_addresses(requests, former), requests)
            context.data["former"] = dropped or former
        except ActionFailed as error:
            if not error.retry:
                await moved_addresses.restore(context)
            raise

    async def _send_addresses(
        self, context: StageContext, body: JsonMap, preferred: list[JsonMap], requests: list[JsonMap]
    ) -> None:
        """Ask for the preferred addresses, or else for any that meet the requests."""
        try:
            await super().send_update(context, body | {"fixed_ips": preferred})
        except CloudError as error:
            if preferred == requests or error.status not in (400, 409):
                raise
            await super().send_update(context, body | {"fixed_ips": requests})

    async def configure(self, context: StageContext) -> None:
        """Set the tags, and restore the floating IPs that this update or a failed one has released."""
        await super().configure(context)
        if context.previous:
            await moved_addresses.restore(context)

    async def delete_object(self, context: StageContext) -> None:
        await super().delete_object(context)
        await moved_addresses.forget(context)

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        if key in ("device_id", "device_owner", "dns_name", "fixed_ips") and not context.desired[key]:
            return True  # left to Nova and Neutron
        if key == "fixed_ips":
            requested = (await port_body(context, {key: context.desired[key]})).get(key, ())
            return all(any(includes(address, each) for address in actual) for each in requested)
        return await super().matches_desired(context, key, actual)

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return await network_and_subnets(context, actual)

    async def record_addresses(self, context: StageContext) -> None:
        """Store the port's addresses and floating IPs in a checkpoint, before they are released."""
        if not context.notes.addresses_recorded and (
            actual := await context.cloud.get_or_none(self.collection, context.physical_id)
        ):
            floating = await context.cloud.list_if_offered(apis.FLOATING_IP, port_id=context.physical_id)
            context.data["floating"] = {each["id"]: each["fixed_ip_address"] for each in floating}
            context.data["released"] = actual["fixed_ips"]
            context.record_lineage()
            context.notes.addresses_recorded = True
            raise SaveProgress

    async def release_addresses(self, context: StageContext) -> None:
        """Free the port's addresses for its replacement."""
        if context.data.get("released") and await context.cloud.get_or_none(
            self.collection, context.physical_id
        ):
            await self._clear_addresses(context, context.physical_id)

    async def _clear_addresses(self, context: StageContext, port: str) -> None:
        """Remove a port's addresses. Its floating IPs are disassociated first, as Neutron requires."""
        for floating in await context.cloud.list_if_offered(apis.FLOATING_IP, port_id=port):
            await context.cloud.update(apis.FLOATING_IP, floating["id"], {"port_id": None})
        await context.cloud.update(self.collection, port, {"fixed_ips": []})

    async def reclaim_addresses(self, context: StageContext) -> None:
        """Give the port its addresses and floating IPs back in a rollback.

        They are taken from the replacement, which is deleted only later, and never from an unrelated port.
        """
        addresses = context.data.get("released", [])
        network = (await self.fetch(context))["network_id"]
        for address in addresses:
            address_filter = f"ip_address={address['ip_address']}"
            for other in await context.cloud.list(
                self.collection, network_id=network, fixed_ips=address_filter
            ):
                is_same_resource = any(mark in other["description"] for mark in context.replacement_marks)
                if is_same_resource and other["id"] != context.physical_id:
                    await self._clear_addresses(context, other["id"])
        if addresses:
            await context.cloud.update(self.collection, context.physical_id, {"fixed_ips": addresses})
        for floating, address in context.data.get("floating", {}).items():
            if (actual := await context.cloud.get_or_none(apis.FLOATING_IP, floating)) and not actual[
                "port_id"
            ]:
                target = {"port_id": context.physical_id, "fixed_ip_address": address}
                await context.cloud.update(apis.FLOATING_IP, floating, target)
        context.data = {}
