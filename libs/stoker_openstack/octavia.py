"""The `OS::Octavia` types. The create token is stored as a tag.

A load balancer accepts one change at a time, and rejects others as "immutable". A stage then waits, and does
not fail.
"""

from collections.abc import Awaitable, Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute, Property
from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import kinds
from stoker_openstack.errors import CloudObjectNotFound, TransientCloudError
from stoker_openstack.field_mapping import ApiField, FieldMapping
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    CIDR,
    ENABLED,
    IP,
    NAME,
    OWNER,
    TAGS,
    at_least_one,
    between,
    immutable,
    live,
    mutable,
    one_of,
    schema,
)
from stoker_openstack.stages import NotReady, StageContext
from stoker_resources.contract import Gone

_PORT = between(1, 65535)
_PROTOCOLS = one_of("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP")
_DESCRIPTION = mutable("string", "What it is for.", default="")
_POOL = immutable("string", "Its pool, by name or id.", required=True)
_FIELDS: FieldMapping = {
    "tenant_id": ApiField("project_id", kinds.PROJECT),
    "vip_subnet": ApiField("vip_subnet_id", kinds.SUBNET),
    "subnet": ApiField("subnet_id", kinds.SUBNET),
    "flavor": ApiField("flavor_id", kinds.BALANCER_FLAVOR),
    "loadbalancer": ApiField("loadbalancer_id", kinds.LOAD_BALANCER),
    "listener": ApiField("listener_id", kinds.LISTENER),
    "default_pool": ApiField("default_pool_id", kinds.POOL),
    "pool": ApiField("pool_id", kinds.POOL),
    "tags": None,
}


async def _wait_if_immutable(change: Awaitable[None]) -> None:
    """Await a change, and raise `NotReady` if the load balancer is busy with another."""
    try:
        await change
    except TransientCloudError as error:
        if "immutable" in str(error) or "PENDING_" in str(error):
            raise NotReady from None
        raise


class OctaviaResource(RestResource):
    """The base class of a load balancer and its parts."""

    fields = _FIELDS
    status_field = "provisioning_status"
    busy_statuses = ("PENDING_CREATE", "PENDING_UPDATE", "PENDING_DELETE")
    reset_values: ClassVar[JsonMap] = dict.fromkeys(
        (
            "default_pool",
            "default_tls_container_ref",
            "session_persistence",
            "expected_codes",
            "http_method",
            "url_path",
        )
    )

    async def find_marked(self, context: StageContext) -> list[str]:
        try:
            found = await context.cloud.list(await self.collection(context), tags=context.token_mark)
        except CloudObjectNotFound:
            return []
        return [each["id"] for each in found if context.token_mark in each["tags"]]

    async def fetch(self, context: StageContext) -> JsonMap:
        actual = await super().fetch(context)
        if actual[self.status_field] == "DELETED":
            raise Gone(f"The {self.kind.label} {context.physical_id} has been deleted.")
        return actual

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return await context.cloud.create(
            await self.collection(context),
            body | {"tags": [*context.desired.get("tags", ()), context.token_mark]},
        )

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        return body | (
            {"tags": [*context.desired.get("tags", ()), context.token_mark]}
            if context.changed("tags")
            else {}
        )

    async def create_object(self, context: StageContext) -> None:
        await _wait_if_immutable(super().create_object(context))

    async def update_object(self, context: StageContext) -> None:
        await _wait_if_immutable(super().update_object(context))

    async def delete_object(self, context: StageContext) -> None:
        await _wait_if_immutable(super().delete_object(context))

    async def wait_deleted(self, context: StageContext) -> None:
        try:
            self.raise_if_failed(await self.fetch(context))
        except Gone:
            return
        raise NotReady


class LoadBalancer(OctaviaResource):
    """An Octavia load balancer."""

    kind = kinds.LOAD_BALANCER
    schema = schema(
        "OS::Octavia::LoadBalancer",
        "A virtual address whose traffic is spread over pools of members.",
        {
            "vip_subnet": immutable("string", "The subnet of its address, by name or id.", required=True),
            "vip_address": immutable("string", "The address that it wants.", IP),
            "name": NAME,
            "description": _DESCRIPTION,
            "admin_state_up": ENABLED,
            "provider": immutable("string", "The driver that implements it."),
            "flavor": immutable("string", "Its Octavia flavor, by name or id."),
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
    )


def _listener_problems(values: JsonMap) -> Iterator[str]:
    if values.get("protocol") == "TERMINATED_HTTPS" and "default_tls_container_ref" not in values:
        yield 'TERMINATED_HTTPS needs "default_tls_container_ref"'


class Listener(OctaviaResource):
    """A protocol and port of a load balancer."""

    kind = kinds.LISTENER
    schema = schema(
        "OS::Octavia::Listener",
        "A port on which a load balancer takes connections.",
        {
            "loadbalancer": immutable("string", "Its load balancer, by name or id.", required=True),
            "protocol": immutable("string", "What clients speak.", _PROTOCOLS, required=True),
            "protocol_port": immutable("integer", "The port.", _PORT, required=True),
            "default_pool": mutable("string", "The pool that gets its traffic, by name or id."),
            "name": NAME,
            "description": _DESCRIPTION,
            "admin_state_up": ENABLED,
            "connection_limit": mutable(
                "integer", "The most connections; -1 for any.", between(-1), default=-1
            ),
            "allowed_cidrs": mutable("list", "Who may connect.", item=Property("string", constraints=[CIDR])),
            "default_tls_container_ref": mutable("string", "The secret that holds its certificate."),
            "sni_container_refs": mutable("list", "The secrets that hold certificates for other names."),
            "tenant_id": OWNER,
        },
        {
            "loadbalancers": Attribute("list", "Its load balancer, in a list."),
            "default_pool_id": live("string", "The pool that gets its traffic."),
        },
        check=_listener_problems,
    )


def _pool_problems(values: JsonMap) -> Iterator[str]:
    yield from at_least_one(values, "listener", "loadbalancer")
    persistence = values.get("session_persistence")
    known = isinstance(persistence, dict) and UNKNOWN not in persistence.values()
    if (
        known
        and persistence
        and (persistence.get("type") == "APP_COOKIE") != bool(persistence.get("cookie_name"))
    ):
        yield 'session_persistence: "cookie_name" goes with the type APP_COOKIE, and with no other'


class Pool(OctaviaResource):
    """A group of back ends of a load balancer."""

    kind = kinds.POOL
    schema = schema(
        "OS::Octavia::Pool",
        "The members among which traffic is spread.",
        {
            "listener": immutable("string", "The listener that it serves, by name or id."),
            "loadbalancer": immutable("string", "Its load balancer, by name or id."),
            "protocol": immutable("string", "What members speak.", _PROTOCOLS, required=True),
            "lb_algorithm": mutable(
                "string",
                "How a member is chosen.",
                one_of("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"),
                required=True,
            ),
            "session_persistence": mutable(
                "map",
                "How a client is kept with one member.",
                fields={
                    "type": immutable(
                        "string",
                        "What tells clients apart.",
                        one_of("SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"),
                        required=True,
                    ),
                    "cookie_name": immutable("string", "The application's cookie."),
                },
            ),
            "tls_enabled": mutable("boolean", "Whether members are reached over TLS.", default=False),
            "name": NAME,
            "description": _DESCRIPTION,
            "admin_state_up": ENABLED,
        },
        {
            "healthmonitor_id": live("string", "Its health monitor."),
            "listeners": live("list", "Its listeners."),
            "members": live("list", "Its members."),
        },
        check=_pool_problems,
    )


class PoolMember(OctaviaResource):
    """One back end of a pool."""

    kind = kinds.ObjectKind(
        kinds.POOL.service, "", singular_key="member", plural_key="members", label="pool member"
    )
    fields: ClassVar[FieldMapping] = {**_FIELDS, "pool": None}
    schema = schema(
        "OS::Octavia::PoolMember",
        "An address and port that take a share of a pool's traffic.",
        {
            "pool": _POOL,
            "address": immutable("string", "Its address.", IP, required=True),
            "protocol_port": immutable("integer", "Its port.", _PORT, required=True),
            "subnet": immutable("string", "The subnet that reaches it, by name or id."),
            "weight": mutable(
                "integer", "Its share; 0 takes no new connections.", between(0, 256), default=1
            ),
            "monitor_address": immutable("string", "Another address for health checks.", IP),
            "monitor_port": immutable("integer", "Another port for health checks.", _PORT),
            "admin_state_up": ENABLED,
            "tags": TAGS,
        },
    )

    async def collection(self, context: StageContext) -> kinds.ObjectKind:
        """Return the collection of the pool's members. The pool's id is kept in the data, under `pool`."""
        pool = context.data.get("pool") or await context.cloud.resolve_id(kinds.POOL, context.desired["pool"])
        context.data["pool"] = pool
        return self.kind._replace(path=kinds.POOL.object_path(pool, "members"))


class HealthMonitor(OctaviaResource):
    """The health check of a pool."""

    kind = kinds.HEALTH_MONITOR
    schema = schema(
        "OS::Octavia::HealthMonitor",
        "Checks a pool's members, so that a dead one gets no traffic.",
        {
            "pool": _POOL,
            "type": immutable(
                "string",
                "The kind of check.",
                one_of("PING", "TCP", "HTTP", "HTTPS", "UDP-CONNECT"),
                required=True,
            ),
            "delay": mutable("integer", "Seconds between checks.", between(0), required=True),
            "timeout": mutable("integer", "Seconds that a check may take.", between(0), required=True),
            "max_retries": mutable(
                "integer", "Good checks that bring one in.", between(1, 10), required=True
            ),
            "max_retries_down": mutable("integer", "Failed checks that take one out.", between(1, 10)),
            "http_method": mutable(
                "string",
                "The method of an HTTP check.",
                one_of("GET", "HEAD", "POST", "PUT", "DELETE", "TRACE", "OPTIONS", "CONNECT", "PATCH"),
            ),
            "url_path": mutable("string", "The path of an HTTP check."),
            "expected_codes": mutable("string", "Healthy statuses: `200`, `200,202` or `200-204`."),
            "admin_state_up": ENABLED,
            "tenant_id": OWNER,
        },
        {"pools": Attribute("list", "Its pool, in a list.")},
    )
