"""The `OS::Octavia` types. The token is a tag.

A load balancer takes one change at a time, and refuses the others as immutable. That is a wait, not a fault.
"""

from collections.abc import Awaitable, Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute, Property
from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import kinds
from stoker_openstack.errors import Busy, Missing
from stoker_openstack.fields import (
    CIDR,
    ENABLED,
    IP,
    NAME,
    OWNER,
    TAGS,
    at_least_one,
    between,
    fixed,
    live,
    mutable,
    one_of,
    schema,
)
from stoker_openstack.objects import CloudObject
from stoker_openstack.stages import Job, Later
from stoker_openstack.wire import Field, Fields
from stoker_resources.contract import Gone

_PORT = between(1, 65535)
_PROTOCOLS = one_of("TCP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROXY", "UDP")
_DESCRIPTION = mutable("string", "What it is for.", default="")
_POOL = fixed("string", "Its pool, by name or id.", required=True)
_FIELDS: Fields = {
    "tenant_id": Field("project_id", kinds.PROJECT),
    "vip_subnet": Field("vip_subnet_id", kinds.SUBNET),
    "subnet": Field("subnet_id", kinds.SUBNET),
    "flavor": Field("flavor_id", kinds.BALANCER_FLAVOR),
    "loadbalancer": Field("loadbalancer_id", kinds.LOAD_BALANCER),
    "listener": Field("listener_id", kinds.LISTENER),
    "default_pool": Field("default_pool_id", kinds.POOL),
    "pool": Field("pool_id", kinds.POOL),
    "tags": None,
}


async def _in_turn(change: Awaitable[None]) -> None:
    try:
        await change
    except Busy as error:
        if "immutable" in str(error) or "PENDING_" in str(error):
            raise Later from None
        raise


class OctaviaObject(CloudObject):
    fields = _FIELDS
    status_field = "provisioning_status"
    working = ("PENDING_CREATE", "PENDING_UPDATE", "PENDING_DELETE")
    cleared: ClassVar[JsonMap] = dict.fromkeys(
        (
            "default_pool",
            "default_tls_container_ref",
            "session_persistence",
            "expected_codes",
            "http_method",
            "url_path",
        )
    )

    async def marked(self, job: Job) -> list[str]:
        try:
            found = await job.cloud.list(await self.collection(job), tags=job.mark)
        except Missing:
            return []
        return [one["id"] for one in found if job.mark in one["tags"]]

    async def real(self, job: Job) -> JsonMap:
        real = await super().real(job)
        if real[self.status_field] == "DELETED":
            raise Gone(f"The {self.kind.label} {job.id} has been deleted.")
        return real

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        return await job.cloud.add(
            await self.collection(job), body | {"tags": [*job.want.get("tags", ()), job.mark]}
        )

    async def amended(self, job: Job, body: JsonMap) -> JsonMap:
        return body | ({"tags": [*job.want.get("tags", ()), job.mark]} if job.changed("tags") else {})

    async def make(self, job: Job) -> None:
        await _in_turn(super().make(job))

    async def amend(self, job: Job) -> None:
        await _in_turn(super().amend(job))

    async def remove(self, job: Job) -> None:
        await _in_turn(super().remove(job))

    async def vanish(self, job: Job) -> None:
        try:
            self.refuse_dead(await self.real(job))
        except Gone:
            return
        raise Later


class LoadBalancer(OctaviaObject):
    kind = kinds.LOAD_BALANCER
    schema = schema(
        "OS::Octavia::LoadBalancer",
        "A virtual address whose traffic is spread over pools of members.",
        {
            "vip_subnet": fixed("string", "The subnet of its address, by name or id.", required=True),
            "vip_address": fixed("string", "The address that it wants.", IP),
            "name": NAME,
            "description": _DESCRIPTION,
            "admin_state_up": ENABLED,
            "provider": fixed("string", "The driver that implements it."),
            "flavor": fixed("string", "Its Octavia flavor, by name or id."),
            "availability_zone": fixed("string", "Its Octavia zone."),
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


class Listener(OctaviaObject):
    kind = kinds.LISTENER
    schema = schema(
        "OS::Octavia::Listener",
        "A port on which a load balancer takes connections.",
        {
            "loadbalancer": fixed("string", "Its load balancer, by name or id.", required=True),
            "protocol": fixed("string", "What clients speak.", _PROTOCOLS, required=True),
            "protocol_port": fixed("integer", "The port.", _PORT, required=True),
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
        _listener_problems,
    )


def _pool_problems(values: JsonMap) -> Iterator[str]:
    yield from at_least_one(values, "listener", "loadbalancer")
    sticky = values.get("session_persistence")
    known = isinstance(sticky, dict) and UNKNOWN not in sticky.values()
    if known and sticky and (sticky.get("type") == "APP_COOKIE") != bool(sticky.get("cookie_name")):
        yield 'session_persistence: "cookie_name" goes with the type APP_COOKIE, and with no other'


class Pool(OctaviaObject):
    kind = kinds.POOL
    schema = schema(
        "OS::Octavia::Pool",
        "The members among which traffic is spread.",
        {
            "listener": fixed("string", "The listener that it serves, by name or id."),
            "loadbalancer": fixed("string", "Its load balancer, by name or id."),
            "protocol": fixed("string", "What members speak.", _PROTOCOLS, required=True),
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
                    "type": fixed(
                        "string",
                        "What tells clients apart.",
                        one_of("SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"),
                        required=True,
                    ),
                    "cookie_name": fixed("string", "The application's cookie."),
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
        _pool_problems,
    )


class PoolMember(OctaviaObject):
    kind = kinds.Kind(kinds.POOL.service, "", "member", "members", "pool member")
    fields: ClassVar[Fields] = {**_FIELDS, "pool": None}
    schema = schema(
        "OS::Octavia::PoolMember",
        "An address and port that take a share of a pool's traffic.",
        {
            "pool": _POOL,
            "address": fixed("string", "Its address.", IP, required=True),
            "protocol_port": fixed("integer", "Its port.", _PORT, required=True),
            "subnet": fixed("string", "The subnet that reaches it, by name or id."),
            "weight": mutable(
                "integer", "Its share; 0 takes no new connections.", between(0, 256), default=1
            ),
            "monitor_address": fixed("string", "Another address for health checks.", IP),
            "monitor_port": fixed("integer", "Another port for health checks.", _PORT),
            "admin_state_up": ENABLED,
            "tags": TAGS,
        },
    )

    async def collection(self, job: Job) -> kinds.Kind:
        pool = job.data.get("pool") or await job.cloud.resolve(kinds.POOL, job.want["pool"])
        job.data["pool"] = pool
        return self.kind._replace(path=kinds.POOL.at(pool, "members"))


class HealthMonitor(OctaviaObject):
    kind = kinds.HEALTH_MONITOR
    schema = schema(
        "OS::Octavia::HealthMonitor",
        "Checks a pool's members, so that a dead one gets no traffic.",
        {
            "pool": _POOL,
            "type": fixed(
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
