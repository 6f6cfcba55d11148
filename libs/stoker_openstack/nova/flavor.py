"""The `OS::Nova::Flavor` type."""

from dataclasses import replace
from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.chosen_id import ChosenIdResource
from stoker_openstack.field_mapping import text_values
from stoker_openstack.rest_resource import CONFIGURE, CREATE_OBJECT, RestResource
from stoker_openstack.schema_helpers import IMMUTABLE_NAME, TEXT, attribute, immutable, mutable, schema
from stoker_openstack.stages import Plans, Stage, StageContext

_IS_PUBLIC = "os-flavor-access:is_public"
_SET_ACCESS = Stage("set_access", stored_as="share")


class Flavor(ChosenIdResource):
    """A Nova flavor. The create token is its description."""

    collection = replace(apis.FLAVOR, list_query={"is_public": "none"})
    plans: ClassVar[Plans] = {
        **RestResource.plans,
        "create": (CREATE_OBJECT, CONFIGURE, _SET_ACCESS),
        "update": (CONFIGURE, _SET_ACCESS),
    }
    schema = schema(
        "OS::Nova::Flavor",
        "A size of server; for administrators.",
        {
            "name": IMMUTABLE_NAME,
            "flavorid": immutable("string", "Its id; by default a new UUID.", field="id"),
            "ram": immutable("integer", "Memory, in MiB.", required=True),
            "vcpus": immutable("integer", "Virtual processors.", required=True),
            "disk": immutable("integer", "The root disk, in GiB; 0 takes the image's size.", default=0),
            "ephemeral": immutable(
                "integer", "A second local disk, in GiB.", default=0, field="OS-FLV-EXT-DATA:ephemeral"
            ),
            "swap": immutable("integer", "Swap, in MiB.", default=0),
            "rxtx_factor": immutable("number", "Its share of network bandwidth.", default=1.0),
            "is_public": immutable(
                "boolean", "Whether every project may use it.", default=True, field=_IS_PUBLIC
            ),
            "tenants": mutable(
                "list",
                "Who may use a private flavor; by default this project.",
                default=[],
                item=TEXT,
                sent=False,
            ),
            "extra_specs": mutable(
                "map", "Keys and values for the scheduler and the hypervisor.", sent=False
            ),
        },
        {
            "is_public": attribute("boolean", "Whether every project may use it.", _IS_PUBLIC),
            "extra_specs": Attribute("map", "Its extra specifications."),
        },
        holds_data="none",
    )

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return await super().send_create(context, body | {"id": body.get("id") or None})

    async def configure(self, context: StageContext) -> None:
        """Set the extra specs."""
        wanted, present = (
            text_values(context.desired.get("extra_specs", {})),
            (await self.fetch(context))["extra_specs"],
        )
        if wanted.items() - present.items():
            await context.cloud.request(
                self.collection,
                "POST",
                self.collection.object_path(context.physical_id, "os-extra_specs"),
                {"extra_specs": wanted},
            )
        for key in present.keys() - wanted.keys():
            await context.cloud.delete(self.collection, context.physical_id, "os-extra_specs", key)

    async def set_access(self, context: StageContext) -> None:
        """Grant a private flavor to the listed projects, and revoke it from all others."""
        if context.desired["is_public"]:
            return
        wanted = {await context.cloud.resolve_id(apis.PROJECT, each) for each in context.desired["tenants"]}
        wanted = wanted or {await context.cloud.project_id()}
        access = await context.cloud.request(
            self.collection, "GET", self.collection.object_path(context.physical_id, "os-flavor-access")
        )
        for project in wanted ^ {each["tenant_id"] for each in access["flavor_access"]}:
            action = "addTenantAccess" if project in wanted else "removeTenantAccess"
            await context.cloud.run_action(self.collection, context.physical_id, action, {"tenant": project})

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        matches = actual["extra_specs"] == text_values(context.desired.get("extra_specs", {}))
        return {} if matches else {"extra_specs": actual["extra_specs"]}
