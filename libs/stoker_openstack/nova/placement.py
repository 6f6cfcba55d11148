"""What decides a server's size and place: flavors and server groups."""

from typing import ClassVar

from stoker_hot.schema import Attribute, Property
from stoker_hot.values import JsonMap
from stoker_openstack import kinds
from stoker_openstack.fields import TEXT, fixed, mutable, one_of, schema
from stoker_openstack.objects import CloudObject
from stoker_openstack.stages import Job, Plans
from stoker_openstack.wire import Field, Fields, as_text

_MADE_NAME = fixed("string", "Its name; by default one is made from the stack's and the resource's.")
_POLICIES = one_of("anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity")


class ServerGroup(CloudObject):
    kind = kinds.SERVER_GROUP
    schema = schema(
        "OS::Nova::ServerGroup",
        "Keeps servers together or apart. A server joins through `scheduler_hints: {group: ID}`.",
        {
            "name": _MADE_NAME,
            "policies": fixed(
                "list",
                "Its one policy.",
                {"length": {"min": 1, "max": 1}},
                default=["anti-affinity"],
                item=Property("string", constraints=[_POLICIES]),
            ),
            "rules": fixed(
                "map",
                "Limits for `anti-affinity`.",
                fields={"max_server_per_host": fixed("integer", "How many members may share a host.")},
            ),
        },
    )

    async def marked(self, job: Job) -> list[str]:
        """Only a made name holds the token; a group with a given name may be anyone's."""
        groups = [] if job.want.get("name") else await job.cloud.list(self.kind)
        return [group["id"] for group in groups if group["name"] == self.name(job)]

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        rules = {"rules": body["rules"]} if body.get("rules") else {}
        return await job.cloud.add(self.kind, {"name": body["name"], "policy": body["policies"][0], **rules})


class Flavor(CloudObject):
    kind = kinds.FLAVOR
    fields: ClassVar[Fields] = {
        "flavorid": Field("id"),
        "ephemeral": Field("OS-FLV-EXT-DATA:ephemeral"),
        "is_public": Field("os-flavor-access:is_public"),
        "extra_specs": None,
        "tenants": None,
    }
    plans: ClassVar[Plans] = {
        **CloudObject.plans,
        "create": ("make", "furnish", "share"),
        "update": ("furnish", "share"),
    }
    schema = schema(
        "OS::Nova::Flavor",
        "A size of server; for administrators.",
        {
            "name": _MADE_NAME,
            "flavorid": fixed("string", "Its id; by default a new UUID."),
            "ram": fixed("integer", "Memory, in MiB.", required=True),
            "vcpus": fixed("integer", "Virtual processors.", required=True),
            "disk": fixed("integer", "The root disk, in GiB; 0 takes the image's size.", default=0),
            "ephemeral": fixed("integer", "A second local disk, in GiB.", default=0),
            "swap": fixed("integer", "Swap, in MiB.", default=0),
            "rxtx_factor": fixed("number", "Its share of network bandwidth.", default=1.0),
            "is_public": fixed("boolean", "Whether every project may use it.", default=True),
            "tenants": mutable(
                "list", "Who may use a private flavor; by default this project.", default=[], item=TEXT
            ),
            "extra_specs": mutable("map", "Keys and values for the scheduler and the hypervisor."),
        },
        {
            "is_public": Attribute("boolean", "Whether every project may use it."),
            "extra_specs": Attribute("map", "Its extra specifications."),
        },
    )

    async def marked(self, job: Job) -> list[str]:
        flavors = await job.cloud.list(self.kind, is_public="none")
        return [flavor["id"] for flavor in flavors if flavor.get("description") == job.mark]

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        return await job.cloud.add(self.kind, body | {"id": body.get("id") or None, "description": job.mark})

    async def remove(self, job: Job) -> None:
        """A replacement with the same `flavorid` has another token."""
        description = (await job.cloud.maybe(self.kind, job.id) or {}).get("description") or ""
        if description == job.mark or not description.startswith("stoker:"):
            await super().remove(job)

    async def furnish(self, job: Job) -> None:
        wanted, present = as_text(job.want.get("extra_specs", {})), (await self.real(job))["extra_specs"]
        if wanted.items() - present.items():
            await job.cloud.request(
                self.kind, "POST", self.kind.at(job.id, "os-extra_specs"), {"extra_specs": wanted}
            )
        for key in present.keys() - wanted.keys():
            await job.cloud.remove(self.kind, job.id, "os-extra_specs", key)

    async def share(self, job: Job) -> None:
        if job.want["is_public"]:
            return
        wanted = {await job.cloud.resolve(kinds.PROJECT, one) for one in job.want["tenants"]}
        wanted = wanted or {await job.cloud.project()}
        access = await job.cloud.request(self.kind, "GET", self.kind.at(job.id, "os-flavor-access"))
        for project in wanted ^ {one["tenant_id"] for one in access["flavor_access"]}:
            action = "addTenantAccess" if project in wanted else "removeTenantAccess"
            await job.cloud.act(self.kind, job.id, action, {"tenant": project})

    async def observe_more(self, job: Job, real: JsonMap) -> JsonMap:
        as_asked = real["extra_specs"] == as_text(job.want.get("extra_specs", {}))
        return {} if as_asked else {"extra_specs": real["extra_specs"]}

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        return {"is_public": real["os-flavor-access:is_public"]}
