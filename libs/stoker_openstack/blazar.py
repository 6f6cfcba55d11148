"""Blazar's leases and reservable hosts."""

from stoker_hot.schema import Property
from stoker_hot.values import JsonMap
from stoker_openstack.apis import BLAZAR, LEASE
from stoker_openstack.identity import MarkInText, NewMatch
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import attribute, between, immutable, live, map_of, one_of, schema
from stoker_openstack.stages import StageContext

_AMOUNT = between(0, 2**31 - 1)
_OF_HOSTS = {
    "min": immutable("integer", "The fewest hosts.", between(1)),
    "max": immutable("integer", "The most hosts.", between(1)),
    "hypervisor_properties": immutable("string", "A condition on the hosts' hardware, as JSON text."),
    "before_end": immutable(
        "string",
        "What happens to the servers before the end.",
        one_of("default", "snapshot"),
        default="default",
    ),
}
_OF_INSTANCES = {
    "amount": immutable("integer", "The number of servers.", _AMOUNT),
    "vcpus": immutable("integer", "The processors of each server.", _AMOUNT),
    "memory_mb": immutable("integer", "Its memory in MB.", _AMOUNT),
    "disk_gb": immutable("integer", "Its disk in GB.", _AMOUNT),
    "affinity": immutable("boolean", "Whether the servers share a host, or each has its own.", default=False),
}
_TIMES = {
    "created_at": attribute("string", "When it was created."),
    "updated_at": live("string", "When it last changed."),
    "trust_id": attribute("string", "The Keystone trust with which Blazar acts for it."),
    "status": live("string", "Its status."),
}


def _time(meaning: str, *, required: bool = False) -> Property:
    pattern = {"allowed_pattern": r"\d{4}-\d{2}-\d{2}\s\d{2}:\d{2}"}
    return immutable("string", f"{meaning}, as `YYYY-MM-DD HH:MM` in UTC.", pattern, required=required)


def _reservation(given: JsonMap) -> JsonMap:
    """Return a reservation with the fields of its type. Blazar needs each condition, even an empty one."""
    fields = {"resource_properties": "", "hypervisor_properties": ""} | given
    foreign = _OF_INSTANCES if given["resource_type"] == "physical:host" else _OF_HOSTS
    return {key: value for key, value in fields.items() if key not in foreign}


class BlazarResource(RestResource):
    """The base class of Blazar's types. Blazar wraps an object in a response, but not in a request."""

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return self.collection.unwrap(
            await context.cloud.request(self.collection, "POST", self.collection.path, body)
        )


class Lease(BlazarResource):
    """A Blazar lease."""

    collection = LEASE
    identity = NewMatch("name", unique=False, filtered=False)
    status = Status(busy=["CREATING", "DELETING"], failed=["ERROR"])
    schema = schema(
        "OS::Blazar::Lease",
        "Reserves hosts or room for servers for a period.",
        {
            "name": immutable("string", "Its name.", required=True),
            "start_date": _time("Its start", required=True),
            "end_date": _time("Its end", required=True),
            "before_end_date": _time("When the reservations' `before_end` happens"),
            "reservations": immutable(
                "list",
                "What it reserves.",
                required=True,
                encode=lambda reservations: [_reservation(each) for each in reservations],
                item=map_of(
                    resource_type=immutable(
                        "string", "Whether it is for servers or whole hosts.",
                        one_of("virtual:instance", "physical:host"), required=True,
                    ),
                    resource_properties=immutable("string", "A condition on the hosts' extra capabilities."),
                    **_OF_HOSTS,
                    **_OF_INSTANCES,
                ),
            ),
            "events": immutable(
                "list",
                "More events, besides its start and end.",
                default=[],
                item=map_of(
                    event_type=immutable("string", "What happens.", required=True),
                    time=immutable("string", "When it happens.", required=True),
                ),
            ),
        },
        {
            "name": attribute("string", "Its name."),
            "start_date": live("string", "Its start."),
            "end_date": live("string", "Its end."),
            "reservations": live("list", "Its reservations, with the id by which a server uses each."),
            "events": live("list", "Its events."),
            "degraded": live("boolean", "Whether a reservation has lost or changed a host."),
            "user_id": attribute("string", "The user who owns it."),
            "project_id": attribute("string", "The project that owns it."),
            **_TIMES,
        },
        holds_data="persistent",
    )  # fmt: skip


class Host(BlazarResource):
    """A host in Blazar's free pool. Each extra capability is a field of the object, and so is the mark."""

    collection = BLAZAR.collection("os-hosts", plural_key="hosts")
    identity = MarkInText("stoker_token", filtered=False)
    schema = schema(
        "OS::Blazar::Host",
        "Makes a compute host available for leases; for administrators.",
        {
            "name": immutable("string", "The host's name in Nova.", required=True),
            "extra_capability": immutable("map", "Values by which a reservation can choose it."),
        },
        {
            "hypervisor_hostname": attribute("string", "Its hypervisor's name."),
            "hypervisor_type": attribute("string", "Its hypervisor's kind."),
            "hypervisor_version": attribute("integer", "Its hypervisor's version."),
            "service_name": attribute("string", "The name of its compute service."),
            "vcpus": attribute("integer", "Its number of processors."),
            "cpu_info": attribute("map", "Its processors' model and features."),
            "memory_mb": attribute("integer", "Its memory in MB."),
            "local_gb": attribute("integer", "Its disk in GB."),
            "reservable": live("boolean", "Whether it can be reserved."),
            "extra_capability": attribute("map", "The values of the capabilities that the template sets."),
            **_TIMES,
        },
        holds_data="none",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        return {**context.desired.get("extra_capability", {}), "name": context.desired["name"]}

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {
            "extra_capability": {key: actual.get(key) for key in context.desired.get("extra_capability", {})}
        }
