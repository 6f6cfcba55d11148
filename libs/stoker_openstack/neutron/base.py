"""The base class and shared properties of the Neutron types.

The create token is stored at the end of `description`, which every Neutron create request can set.
"""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.apis import QOS_POLICY
from stoker_openstack.identity import Identity, MarkInText
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import TEXT, mutable, reference
from stoker_openstack.stages import StageContext

VALUE_SPECS = mutable("map", "More fields for Neutron, sent as they are.", default={}, sent=False)
QOS = reference(QOS_POLICY, "The QoS policy", "qos_policy_id", on_change="in_place", reset=None)
PORT_SECURITY = mutable("boolean", "Whether security groups and anti-spoofing rules apply.")
TAGS = mutable("list", "Its tags.", item=TEXT, sent=False)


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

    async def configure(self, context: StageContext) -> None:
        """Set the tags."""
        if context.changed("tags"):
            tags = {"tags": context.desired.get("tags", [])}
            await context.cloud.request(
                self.collection, "PUT", self.collection.object_path(context.physical_id, "tags"), tags
            )

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        if "tags" in context.desired and set(context.desired["tags"]) != set(actual["tags"]):
            return {"tags": actual["tags"]}
        return {}
