"""The types that decide a server's size and host: flavors and server groups."""

from typing import ClassVar

from stoker_hot.schema import Attribute, Property
from stoker_hot.values import JsonMap
from stoker_openstack import kinds
from stoker_openstack.field_mapping import ApiField, FieldMapping, text_values
from stoker_openstack.rest_resource import CONFIGURE, CREATE_OBJECT, RestResource
from stoker_openstack.schema_helpers import TEXT, immutable, mutable, one_of, schema
from stoker_openstack.stages import Plans, Stage, StageContext

_SET_ACCESS = Stage("set_access", stored_as="share")
_IMMUTABLE_NAME = immutable("string", "Its name; by default one is made from the stack's and the resource's.")
_POLICIES = one_of("anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity")


class ServerGroup(RestResource):
    """A Nova server group."""

    kind = kinds.SERVER_GROUP
    schema = schema(
        "OS::Nova::ServerGroup",
        "Keeps servers together or apart. A server joins through `scheduler_hints: {group: ID}`.",
        {
            "name": _IMMUTABLE_NAME,
            "policies": immutable(
                "list",
                "Its one policy.",
                {"length": {"min": 1, "max": 1}},
                default=["anti-affinity"],
                item=Property("string", constraints=[_POLICIES]),
            ),
            "rules": immutable(
                "map",
                "Limits for `anti-affinity`.",
                fields={"max_server_per_host": immutable("integer", "How many members may share a host.")},
            ),
        },
    )

    async def find_marked(self, context: StageContext) -> list[str]:
        """Return the groups with the generated name, which holds the token.

        A name from the template proves nothing.
        """
        groups = [] if context.desired.get("name") else await context.cloud.list(self.kind)
        return [group["id"] for group in groups if group["name"] == self.object_name(context)]

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        rules = {"rules": body["rules"]} if body.get("rules") else {}
        return await context.cloud.create(
            self.kind, {"name": body["name"], "policy": body["policies"][0], **rules}
        )


class Flavor(RestResource):
    """A Nova flavor. The create token is its description."""

    kind = kinds.FLAVOR
    fields: ClassVar[FieldMapping] = {
        "flavorid": ApiField("id"),
        "ephemeral": ApiField("OS-FLV-EXT-DATA:ephemeral"),
        "is_public": ApiField("os-flavor-access:is_public"),
        "extra_specs": None,
        "tenants": None,
    }
    plans: ClassVar[Plans] = {
        **RestResource.plans,
        "create": (CREATE_OBJECT, CONFIGURE, _SET_ACCESS),
        "update": (CONFIGURE, _SET_ACCESS),
    }
    schema = schema(
        "OS::Nova::Flavor",
        "A size of server; for administrators.",
        {
            "name": _IMMUTABLE_NAME,
            "flavorid": immutable("string", "Its id; by default a new UUID."),
            "ram": immutable("integer", "Memory, in MiB.", required=True),
            "vcpus": immutable("integer", "Virtual processors.", required=True),
            "disk": immutable("integer", "The root disk, in GiB; 0 takes the image's size.", default=0),
            "ephemeral": immutable("integer", "A second local disk, in GiB.", default=0),
            "swap": immutable("integer", "Swap, in MiB.", default=0),
            "rxtx_factor": immutable("number", "Its share of network bandwidth.", default=1.0),
            "is_public": immutable("boolean", "Whether every project may use it.", default=True),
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

    async def find_marked(self, context: StageContext) -> list[str]:
        flavors = await context.cloud.list(self.kind, is_public="none")
        return [flavor["id"] for flavor in flavors if flavor.get("description") == context.token_mark]

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return await context.cloud.create(
            self.kind, body | {"id": body.get("id") or None, "description": context.token_mark}
        )

    async def delete_object(self, context: StageContext) -> None:
        """Delete the flavor, unless it is a replacement with the same `flavorid`, which has another token."""
        description = (await context.cloud.get_or_none(self.kind, context.physical_id) or {}).get(
            "description"
        ) or ""
        if description == context.token_mark or not description.startswith("stoker:"):
            await super().delete_object(context)

    async def configure(self, context: StageContext) -> None:
        """Set the extra specs."""
        wanted, present = (
            text_values(context.desired.get("extra_specs", {})),
            (await self.fetch(context))["extra_specs"],
        )
        if wanted.items() - present.items():
            await context.cloud.request(
                self.kind,
                "POST",
                self.kind.object_path(context.physical_id, "os-extra_specs"),
                {"extra_specs": wanted},
            )
        for key in present.keys() - wanted.keys():
            await context.cloud.delete(self.kind, context.physical_id, "os-extra_specs", key)

    async def set_access(self, context: StageContext) -> None:
        """Grant a private flavor to the listed projects, and revoke it from all others."""
        if context.desired["is_public"]:
            return
        wanted = {await context.cloud.resolve_id(kinds.PROJECT, each) for each in context.desired["tenants"]}
        wanted = wanted or {await context.cloud.project_id()}
        access = await context.cloud.request(
            self.kind, "GET", self.kind.object_path(context.physical_id, "os-flavor-access")
        )
        for project in wanted ^ {each["tenant_id"] for each in access["flavor_access"]}:
            action = "addTenantAccess" if project in wanted else "removeTenantAccess"
            await context.cloud.run_action(self.kind, context.physical_id, action, {"tenant": project})

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        matches = actual["extra_specs"] == text_values(context.desired.get("extra_specs", {}))
        return {} if matches else {"extra_specs": actual["extra_specs"]}

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {"is_public": actual["os-flavor-access:is_public"]}
