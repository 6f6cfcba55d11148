"""The `OS::Neutron::FloatingIPPortForward` type."""

from stoker_openstack import apis, ordering
from stoker_openstack.identity import MarkInText
from stoker_openstack.neutron.base import NeutronResource
from stoker_openstack.schema_helpers import IP, between, immutable, mutable, one_of, reference, schema
from stoker_openstack.stages import StageContext
from stoker_resources.contract import Gone

_PORT_NUMBER = between(1, 65535)


class FloatingIPPortForward(NeutronResource):
    """A port forwarding of a floating IP."""

    collection = apis.NEUTRON.collection("floatingips/{floating_ip}/port_forwardings")
    identity = MarkInText(filtered=False)
    schema = schema(
        "OS::Neutron::FloatingIPPortForward",
        "Leads one TCP or UDP port of a floating IP to an internal address.",
        {
            "floating_ip": immutable(
                "string", "The floating IP, by address or id.", required=True, refers_to=apis.FLOATING_IP
            ),
            "protocol": mutable(
                "string",
                "The protocol.",
                one_of("tcp", "udp", "icmp", "icmp6", "sctp", "dccp"),
                required=True,
            ),
            "external_port": mutable(
                "integer", "The port number on the floating IP.", _PORT_NUMBER, required=True
            ),
            "internal_port": reference(
                apis.PORT,
                "The Neutron port to lead to",
                "internal_port_id",
                required=True,
                on_change="in_place",
            ),
            "internal_ip_address": mutable("string", "One of that port's addresses.", IP, required=True),
            "internal_port_number": mutable(
                "integer", "The port number at that address.", _PORT_NUMBER, field="internal_port"
            ),
        },
        after=ordering.port_forward_dependencies,
        holds_data="none",
    )

    async def check_updatable(self, context: StageContext) -> None:
        """Create the forwarding again if it is gone. Neutron deletes it when its port loses the address."""
        try:
            await super().check_updatable(context)
        except Gone:
            if not context.changed("internal_ip_address", "internal_port"):
                raise
            context.physical_id = ""
            await self.create_object(context)
