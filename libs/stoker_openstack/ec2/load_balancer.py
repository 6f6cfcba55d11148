"""The `AWS::ElasticLoadBalancing::LoadBalancer` type."""

from collections.abc import Iterator

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.ec2 import backends
from stoker_openstack.ec2.base import amazon_only
from stoker_openstack.octavia.base import PORT_NUMBER, OctaviaResource, wait_if_immutable
from stoker_openstack.schema_helpers import TEXT, between, immutable, map_of, mutable, one_of, schema
from stoker_openstack.stages import StageContext
from stoker_resources.contract import ActionFailed

_LISTED = "listed:"
"""The prefix of the members that `Instances` names. A group's servers add themselves under another."""
_EMPTY_ATTRIBUTES = (
    "CanonicalHostedZoneName",
    "CanonicalHostedZoneNameID",
    "SourceSecurityGroup.GroupName",
    "SourceSecurityGroup.OwnerAlias",
)
_LISTENER = map_of(
    LoadBalancerPort=immutable("integer", "The port for clients.", PORT_NUMBER, required=True),
    InstancePort=immutable("integer", "The port of the servers.", PORT_NUMBER, required=True),
    Protocol=immutable("string", "What both speak.", one_of("TCP", "HTTP"), required=True),
    SSLCertificateId=amazon_only("string"),
    PolicyNames=amazon_only("list"),
)
_HEALTH_CHECK = {
    "Target": immutable(
        "string",
        "`TCP:PORT` or `HTTP:PORT/PATH`. The check goes to `InstancePort`, whatever this port is.",
        required=True,
    ),
    "Interval": immutable("integer", "Seconds between checks.", required=True),
    "Timeout": immutable("integer", "Seconds that a check may take.", required=True),
    "HealthyThreshold": immutable("integer", "Good checks that bring one in.", between(1, 10), required=True),
    "UnhealthyThreshold": immutable(
        "integer", "Failed checks that take one out.", between(1, 10), required=True
    ),
}


def _problems(values: JsonMap) -> Iterator[str]:
    check = values.get("HealthCheck")
    interval, timeout = (
        check.get(key) if isinstance(check, dict) else None for key in ("Interval", "Timeout")
    )
    if isinstance(interval, int) and isinstance(timeout, int) and interval < timeout:
        yield 'HealthCheck: "Interval" must not be less than "Timeout"'


def _listener(listener: JsonMap, check: JsonMap | None) -> JsonMap:
    """Return Octavia's listener, with its pool and health monitor."""
    pool = {
        "name": str(listener["InstancePort"]),
        "protocol": listener["Protocol"],
        "lb_algorithm": "ROUND_ROBIN",
    }
    if check:
        is_http, path = check["Target"].upper().startswith("HTTP:"), check["Target"].partition("/")[2]
        pool["healthmonitor"] = {
            "delay": check["Interval"],
            "timeout": check["Timeout"],
            "max_retries": check["HealthyThreshold"],
            "max_retries_down": check["UnhealthyThreshold"],
            **({"type": "HTTP", "url_path": f"/{path}"} if is_http else {"type": "TCP"}),
        }
    return {
        "protocol": listener["Protocol"],
        "protocol_port": listener["LoadBalancerPort"],
        "default_pool": pool,
    }


class LoadBalancer(OctaviaResource):
    """An Octavia load balancer that is created, and deleted, together with its listeners and pools."""

    collection = apis.LOAD_BALANCER
    schema = schema(
        "AWS::ElasticLoadBalancing::LoadBalancer",
        "An Octavia load balancer for some servers, or for the groups that name it in `LoadBalancerNames`.",
        {
            "AvailabilityZones": immutable("list", "Has no effect.", required=True, sent=False),
            "Listeners": immutable("list", "Its ports.", required=True, item=_LISTENER, sent=False),
            "HealthCheck": immutable("map", "How servers are checked.", fields=_HEALTH_CHECK, sent=False),
            "Instances": mutable("list", "Its servers, by name or id.", item=TEXT, sent=False),
            "SecurityGroups": mutable(
                "list",
                "The security groups of its address, by name or id. This needs Octavia's API 2.29.",
                item=TEXT,
                refers_to=apis.SECURITY_GROUP,
                field="vip_sg_ids",
            ),
            "Subnets": immutable(
                "list",
                "The subnet of its address, if the project has several. It must reach the servers.",
                {"length": {"max": 1}},
                item=TEXT,
                sent=False,
            ),
            **dict.fromkeys(("AppCookieStickinessPolicy", "LBCookieStickinessPolicy"), amazon_only("string")),
        },
        {
            "DNSName": Attribute("string", "Its address."),
            **dict.fromkeys(_EMPTY_ATTRIBUTES, Attribute("string", "Always empty.")),
        },
        check=_problems,
        holds_data="persistent",
    )

    async def _subnet(self, context: StageContext) -> str:
        if named := context.desired.get("Subnets"):
            return await context.cloud.resolve_id(apis.SUBNET, named[0])
        own = await context.cloud.list(apis.SUBNET, project_id=await context.cloud.project_id(), ip_version=4)
        if len(own) != 1:
            raise ActionFailed(f'The project has {len(own)} IPv4 subnets, so "Subnets" must name one.')
        return str(own[0]["id"])

    async def create_body(self, context: StageContext) -> JsonMap:
        listeners = [
            _listener(each, context.desired.get("HealthCheck")) for each in context.desired["Listeners"]
        ]
        own = {"name": self.object_name(context), "vip_subnet_id": await self._subnet(context)}
        return await super().create_body(context) | own | {"listeners": listeners}

    async def configure(self, context: StageContext) -> None:
        if context.changed("Instances"):
            await backends.set_members(
                context, context.physical_id, _LISTED, context.desired.get("Instances", ())
            )

    async def delete_object(self, context: StageContext) -> None:
        await wait_if_immutable(
            context, context.cloud.delete(self.collection, context.physical_id, cascade=True)
        )

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        desired = context.desired.get("Instances", [])
        for _, members in await backends.members(context, context.physical_id, _LISTED):
            if (listed := sorted(each["name"].removeprefix(_LISTED) for each in members)) != sorted(
                set(desired)
            ):
                return {"Instances": listed}
        return {"Instances": desired} if desired else {}

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"DNSName": actual["vip_address"], **dict.fromkeys(_EMPTY_ATTRIBUTES, "")}
