"""The `OS::Ironic::Port` type."""

from stoker_hot.values import JsonMap
from stoker_openstack.apis import IRONIC, NODE, PORT_GROUP
from stoker_openstack.identity import Creator, Identity
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import attribute, live, mutable, reference, schema
from stoker_openstack.stages import StageContext


class _TokenAsId(Identity):
    """The create token is the object's id, which the service lets a client choose."""

    async def find(self, creator: Creator, context: StageContext) -> list[str]:
        found = await context.cloud.get_or_none(await creator.locate(context), context.call.token)
        return [context.call.token] if found else []

    def mark(self, context: StageContext, body: JsonMap, *, creating: bool) -> JsonMap:
        return body | {"uuid": context.call.token} if creating else body


class Port(RestResource):
    """An Ironic port."""

    collection = IRONIC.collection("ports", "bare metal port")
    identity = _TokenAsId()
    schema = schema(
        "OS::Ironic::Port",
        "A network interface of a bare metal node.",
        {
            "node": reference(NODE, "Its node", "node_uuid", required=True, on_change="in_place"),
            "address": mutable("string", "Its MAC address.", required=True, encode=str.lower),
            "portgroup": reference(
                PORT_GROUP, "Its bond", "portgroup_uuid", on_change="in_place", reset=None
            ),
            "local_link_connection": mutable("map", "The switch and its port at the other end.", reset={}),
            "physical_network": mutable("string", "The physical network that it is on.", reset=None),
            "pxe_enabled": mutable("boolean", "Whether the node can boot through it.", reset=True),
            "is_smartnic": mutable("boolean", "Whether it is a smart NIC.", reset=False),
            "extra": mutable("map", "Its metadata.", reset={}),
        },
        {
            "address": attribute("string", "Its MAC address."),
            "node_uuid": attribute("string", "Its node's id."),
            "portgroup_uuid": attribute("string", "Its bond's id."),
            "local_link_connection": attribute("map", "The switch and its port at the other end."),
            "physical_network": attribute("string", "The physical network that it is on."),
            "pxe_enabled": attribute("boolean", "Whether the node can boot through it."),
            "is_smartnic": attribute("boolean", "Whether it is a smart NIC."),
            "extra": attribute("map", "Its metadata."),
            "internal_info": live("map", "What Ironic has recorded, such as the attached Neutron port."),
        },
        holds_data="none",
    )

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        """Put the port group first, because Ironic ignores its change anywhere else in a patch."""
        return dict(sorted(body.items(), key=lambda field: field[0] != "portgroup_uuid"))
