"""The base class and shared properties of the Neutron types.

The create token is stored at the end of `description`, which every Neutron create request can set.
"""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from stoker_hot.schema import Attribute, Property, TypeSchema
from stoker_hot.values import Json, JsonMap
from stoker_openstack.apis import QOS_POLICY
from stoker_openstack.field_mapping import api_field
from stoker_openstack.identity import Identity, MarkInText
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import TEXT, live, mutable, reference, schema
from stoker_openstack.stages import StageContext

VALUE_SPECS = mutable("map", "More fields for Neutron, sent as they are.", default={}, sent=False)
QOS = reference(QOS_POLICY, "The QoS policy", "qos_policy_id", on_change="in_place", reset=None)
PORT_SECURITY = mutable("boolean", "Whether security groups and anti-spoofing rules apply.")
TAGS = mutable("list", "Its tags.", item=TEXT, sent=False)
SHARED = mutable("boolean", "Whether every project may use it.", default=False)
PROJECT_ATTRIBUTE = {"tenant_id": Attribute("string", "Its project.")}
STATUS_ATTRIBUTE = {"status": live("string", "Its status.")}
SHARED_BY_POLICY_RECORD = "shared-by-rbac-policy"
"""The kind of the records that say which objects an `OS::Neutron::RBACPolicy` shares with every project."""


def number_if_digits(text: str) -> Json:
    """Convert a property that Heat declares as a string, and that Neutron shows as a number."""
    return int(text) if text.isdecimal() else text


def schema_with_echo(
    name: str,
    description: str,
    properties: Mapping[str, Property],
    attributes: Mapping[str, Attribute] | None = None,
    **options: Any,
) -> TypeSchema:
    """Return a schema that has, besides `attributes`, one for the field of each property."""
    echoed = {
        field: Attribute(each.kind, f"The value of `{key}`, as Neutron shows it.", sensitive=each.sensitive)
        for key, each in properties.items()
        if (field := api_field(key, each))
    }
    return schema(name, description, properties, echoed | dict(attributes or {}), **options)


def value_specs_problems(values: JsonMap) -> Iterator[str]:
    """Yield a problem for each key of `value_specs` that must be set as a property."""
    extra = values.get("value_specs")
    for key in extra if isinstance(extra, dict) else ():
        if key in values or key in ("shared", "tenant_id"):
            yield f'"{key}" is a property, so "value_specs" cannot set it'


class NeutronResource(RestResource):
    """A Neutron object, with its token in the description, its tags and its `value_specs`."""

    identity: ClassVar[Identity] = MarkInText("description")
    status = Status(busy=["BUILD"], failed=["ERROR"])

    async def request_body(self, context: StageContext, values: JsonMap) -> JsonMap:
        """Return the API fields, with the entries of `value_specs` that are new or changed."""
        extra, before = values.get("value_specs", {}), context.previous.get("value_specs", {})
        changed = {key: value for key, value in extra.items() if key not in before or before[key] != value}
        return await super().request_body(context, values) | changed

    async def send_update(self, context: StageContext, body: JsonMap) -> None:
        """Set some fields, unless the object has them all, as it has in the rollback of a refused update."""
        actual = await self.fetch(context)
        if any(field not in actual or actual[field] != value for field, value in body.items()):
            await super().send_update(context, body)

    async def configure(self, context: StageContext) -> None:
        """Set the tags."""
        if context.changed("tags"):
            tags = {"tags": context.desired.get("tags", [])}
            await context.cloud.request(
                self.collection, "PUT", self.collection.object_path(context.physical_id, "tags"), tags
            )

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        """Accept DNS names in lower case, as Neutron stores them, and sharing by an RBAC policy resource."""
        if key in ("dns_name", "dns_domain") and actual == context.desired[key].lower():
            return True
        if await super().matches_desired(context, key, actual):
            return True
        call = context.call
        if key == "shared" and actual:
            return await call.host.get_record(call, SHARED_BY_POLICY_RECORD, context.physical_id) is not None
        return False

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        if "tags" in context.desired and set(context.desired["tags"]) != set(actual["tags"]):
            return {"tags": actual["tags"]}
        return {}
