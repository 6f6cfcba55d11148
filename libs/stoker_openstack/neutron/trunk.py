"""The `OS::Neutron::Trunk` type."""

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.field_mapping import value_to_api
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.readiness import Status
from stoker_openstack.schema_helpers import (
    DESCRIPTION,
    ENABLED,
    NAME,
    between,
    immutable,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import StageContext

_SUB_PORTS = mutable(
    "list",
    "The ports that it carries.",
    item=map_of(
        port=reference(apis.PORT, "The port", "port_id", required=True),
        segmentation_type=immutable(
            "string", "How its traffic is told apart.", one_of("vlan"), required=True
        ),
        segmentation_id=immutable(
            "integer", "The VLAN that the server sees.", between(1, 4094), required=True
        ),
    ),
)


class Trunk(NeutronResource):
    """A trunk with its subports."""

    collection = apis.NEUTRON.collection("trunks")
    status = Status(busy=["BUILD"], failed=["ERROR"])
    schema = schema(
        "OS::Neutron::Trunk",
        "Carries the traffic of several ports through one interface of a server, each in a VLAN.",
        {
            "port": reference(apis.PORT, "The parent port", "port_id", required=True, on_change="refuse"),
            "sub_ports": _SUB_PORTS,
            "name": NAME,
            "description": DESCRIPTION,
            "admin_state_up": mutable("boolean", ENABLED.description, reset=True),
        },
        {"port_id": Attribute("string", "Its parent port.")},
        holds_data="none",
    )

    async def update_object(self, context: StageContext) -> None:
        """Update the trunk. Neutron changes subports only while it is up, so do that before it goes down."""
        if (await self.fetch(context))["admin_state_up"]:
            await self.configure(context)
        await super().update_object(context)

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        return {key: value for key, value in body.items() if key != "sub_ports"}

    async def configure(self, context: StageContext) -> None:
        """Remove and add subports, until they are those of the template."""
        if not (context.previous and context.changed("sub_ports")):
            return
        wanted = await value_to_api(context.cloud, _SUB_PORTS, context.desired.get("sub_ports", []))
        present = (await self.fetch(context))["sub_ports"]
        for action, ports in (
            ("remove_subports", [{"port_id": each["port_id"]} for each in present if each not in wanted]),
            ("add_subports", [each for each in wanted if each not in present]),
        ):
            if ports:
                path = self.collection.object_path(context.physical_id, action)
                await context.cloud.request(self.collection, "PUT", path, {"sub_ports": ports})

    async def delete_object(self, context: StageContext) -> None:
        """Delete the trunk. Neutron deletes none that is down."""
        actual = await context.cloud.get_or_none(self.collection, context.physical_id)
        if actual and not actual["admin_state_up"]:
            await self.send_update(context, {"admin_state_up": True})
        await super().delete_object(context)
