"""Load balancers and their listeners."""

from collections.abc import Iterator

from stoker_hot.schema import Attribute, Property
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.octavia.base import DESCRIPTION, OWNER, PORT_NUMBER, PROTOCOLS, OctaviaResource
from stoker_openstack.schema_helpers import (
    CIDR,
    ENABLED,
    IP,
    NAME,
    between,
    immutable,
    live,
    mutable,
    reference,
    schema,
)
from stoker_openstack.stages import StageContext


class LoadBalancer(OctaviaResource):
    """An Octavia load balancer."""

    collection = apis.LOAD_BALANCER
    schema = schema(
        "OS::Octavia::LoadBalancer",
        "A virtual address whose traffic is spread over pools of members.",
        {
            "vip_subnet": reference(apis.SUBNET, "The subnet of its address", "vip_subnet_id", required=True),
            "vip_address": immutable("string", "The address that it wants.", IP),
            "name": NAME,
            "description": DESCRIPTION,
            "admin_state_up": ENABLED,
            "provider": immutable("string", "The driver that implements it."),
            "flavor": reference(apis.BALANCER_FLAVOR, "Its Octavia flavor", "flavor_id"),
            "availability_zone": immutable("string", "Its Octavia zone."),
            "tenant_id": OWNER,
        },
        {
            "vip_address": Attribute("string", "Its address."),
            "vip_port_id": Attribute("string", "The port of that address."),
            "vip_subnet_id": Attribute("string", "The subnet of that address."),
            "flavor_id": Attribute("string", "Its flavor."),
            "pools": live("list", "Its pools."),
        },
        holds_data="persistent",
    )

    async def delete_object(self, context: StageContext) -> None:
        """Request the deletion. A failed load balancer is deleted with its locked parts."""
        actual = await context.cloud.get_or_none(self.collection, context.physical_id)
        if actual and self.status.is_failed(actual):
            await context.cloud.delete(self.collection, context.physical_id, cascade=True)
        elif actual:
            await super().delete_object(context)


def _listener_problems(values: JsonMap) -> Iterator[str]:
    if values.get("protocol") == "TERMINATED_HTTPS" and "default_tls_container_ref" not in values:
        yield 'TERMINATED_HTTPS needs "default_tls_container_ref"'


class Listener(OctaviaResource):
    """A protocol and port of a load balancer."""

    collection = apis.LISTENER
    schema = schema(
        "OS::Octavia::Listener",
        "A port on which a load balancer takes connections.",
        {
            "loadbalancer": reference(
                apis.LOAD_BALANCER, "Its load balancer", "loadbalancer_id", required=True
            ),
            "protocol": immutable("string", "What clients speak.", PROTOCOLS, required=True),
            "protocol_port": immutable("integer", "The port.", PORT_NUMBER, required=True),
            "default_pool": reference(
                apis.POOL,
                "The pool that gets its traffic",
                "default_pool_id",
                on_change="in_place",
                reset=None,
            ),
            "name": NAME,
            "description": DESCRIPTION,
            "admin_state_up": ENABLED,
            "connection_limit": mutable(
                "integer", "The most connections; -1 for any.", between(-1), default=-1
            ),
            "allowed_cidrs": mutable("list", "Who may connect.", item=Property("string", constraints=[CIDR])),
            "default_tls_container_ref": mutable(
                "string", "The secret that holds its certificate.", reset=None
            ),
            "sni_container_refs": mutable("list", "The secrets that hold certificates for other names."),
            "tenant_id": OWNER,
        },
        {
            "loadbalancers": Attribute("list", "Its load balancer, in a list."),
            "default_pool_id": live("string", "The pool that gets its traffic."),
        },
        check=_listener_problems,
        holds_data="none",
    )
