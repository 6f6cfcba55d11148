"""Pools, with their members and health monitors."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import apis
from stoker_openstack.octavia.base import (
    DESCRIPTION,
    OWNER,
    PORT_NUMBER,
    PROTOCOLS,
    OctaviaResource,
    wait_if_immutable,
)
from stoker_openstack.rest_resource import WAIT_READY
from stoker_openstack.schema_helpers import (
    ENABLED,
    IP,
    NAME,
    TAGS,
    at_least_one,
    between,
    immutable,
    live,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import NotReady, Plans, Stage, StageContext

_POOL = reference(apis.POOL, "Its pool", "pool_id", required=True)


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

    collection = apis.POOL
    schema = schema(
        "OS::Octavia::Pool",
        "The members among which traffic is spread.",
        {
            "listener": reference(apis.LISTENER, "The listener that it serves", "listener_id"),
            "loadbalancer": reference(apis.LOAD_BALANCER, "Its load balancer", "loadbalancer_id"),
            "protocol": immutable("string", "What members speak.", PROTOCOLS, required=True),
            "lb_algorithm": mutable(
                "string",
                "How a member is chosen.",
                one_of("ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"),
                required=True,
            ),
            "session_persistence": mutable(
                "map",
                "How a client is kept with one member.",
                reset=None,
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
            "description": DESCRIPTION,
            "admin_state_up": ENABLED,
        },
        {
            "healthmonitor_id": live("string", "Its health monitor."),
            "listeners": live("list", "Its listeners."),
            "members": live("list", "Its members."),
        },
        check=_pool_problems,
        holds_data="none",
    )


async def wait_until_healthy(context: StageContext, member: JsonMap, pool_id: str) -> None:
    """Raise `NotReady` while the pool's health monitor checks the member, and has not seen it working."""
    if member["admin_state_up"] and member["operating_status"] in ("OFFLINE", "ERROR"):
        pool = await context.cloud.get(apis.POOL, pool_id)
        if pool["healthmonitor_id"] and pool["listeners"] and pool["operating_status"] != "OFFLINE":
            raise NotReady


class PoolMember(OctaviaResource):
    """One back end of a pool. Its data has `drained` while a change to its group keeps it disabled."""

    collection = apis.OCTAVIA.collection("lbaas/pools/{pool}/members", "pool member")
    plans: ClassVar[Plans] = {
        **OctaviaResource.plans,
        "drain": (Stage("disable", stored_as="disable"), WAIT_READY),
        "undrain": (Stage("enable", stored_as="enable"), Stage("wait_healthy", stored_as="wait_healthy")),
    }
    schema = schema(
        "OS::Octavia::PoolMember",
        "An address and port that take a share of a pool's traffic.",
        {
            "pool": _POOL,
            "address": immutable("string", "Its address.", IP, required=True),
            "protocol_port": immutable("integer", "Its port.", PORT_NUMBER, required=True),
            "subnet": reference(apis.SUBNET, "The subnet that reaches it", "subnet_id"),
            "weight": mutable(
                "integer", "Its share; 0 takes no new connections.", between(0, 256), default=1
            ),
            "monitor_address": immutable("string", "Another address for health checks.", IP),
            "monitor_port": immutable("integer", "Another port for health checks.", PORT_NUMBER),
            "admin_state_up": ENABLED,
            "tags": TAGS,
        },
        drains=True,
        holds_data="none",
    )

    async def _set_enabled(self, context: StageContext, enabled: bool) -> None:
        if (await self.fetch(context))["admin_state_up"] != enabled:
            await wait_if_immutable(context, self.send_update(context, {"admin_state_up": enabled}))

    async def disable(self, context: StageContext) -> None:
        """Disable the member, so that it gets no new connections."""
        await self._set_enabled(context, False)
        context.data["drained"] = True

    async def enable(self, context: StageContext) -> None:
        """Give the member the state that its template asks for."""
        await self._set_enabled(context, context.desired["admin_state_up"])
        context.data.pop("drained", None)

    async def wait_healthy(self, context: StageContext) -> None:
        """Wait until the pool's health monitor has seen the member working, if the monitor is checking it."""
        actual = await self.fetch(context)
        self.check_ready(actual)
        await wait_until_healthy(context, actual, context.data["pool"])

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"admin_state_up": context.desired["admin_state_up"]} if context.data.get("drained") else {}


class HealthMonitor(OctaviaResource):
    """The health check of a pool."""

    collection = apis.OCTAVIA.collection("lbaas/healthmonitors", "health monitor")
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
                reset=None,
            ),
            "url_path": mutable("string", "The path of an HTTP check.", reset=None),
            "expected_codes": mutable(
                "string", "Healthy statuses: `200`, `200,202` or `200-204`.", reset=None
            ),
            "admin_state_up": ENABLED,
            "tenant_id": OWNER,
        },
        {"pools": Attribute("list", "Its pool, in a list.")},
        holds_data="none",
    )
