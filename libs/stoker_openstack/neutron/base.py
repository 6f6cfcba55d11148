"""The base class and shared properties of the Neutron types.

The create token is stored at the end of `description`, which every Neutron create request can set.
"""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.field_mapping import ApiField, FieldMapping
from stoker_openstack.kinds import QOS_POLICY
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import mutable
from stoker_openstack.stages import StageContext

_LONGEST_DESCRIPTION = 255

VALUE_SPECS = mutable("map", "More fields for Neutron, sent as they are.", default={})
QOS = mutable("string", "The QoS policy, by name or id.")
PORT_SECURITY = mutable("boolean", "Whether security groups and anti-spoofing rules apply.")
COMMON_FIELDS: FieldMapping = {
    "tags": None,
    "value_specs": None,
    "qos_policy": ApiField("qos_policy_id", QOS_POLICY),
}


def with_mark(description: str | None, mark: str) -> str:
    """Return the description with the mark at its end. A long description is cut to make room."""
    return f"{(description or '')[: _LONGEST_DESCRIPTION - len(mark) - 1]} {mark}".lstrip()


def value_specs_problems(values: JsonMap) -> Iterator[str]:
    """Yield a problem for each key of `value_specs` that must be set as a property."""
    extra = values.get("value_specs")
    for key in extra if isinstance(extra, dict) else ():
        if key in values or key in ("shared", "tenant_id"):
            yield f'"{key}" is a property, so "value_specs" cannot set it'


class NeutronResource(RestResource):
    """A Neutron object, with its token in the description, its tags and its `value_specs`."""

    fields: ClassVar[FieldMapping] = COMMON_FIELDS
    reset_values: ClassVar[JsonMap] = {
        "qos_policy": None,
        "dns_domain": "",
        "dns_name": "",
        "description": "",
    }

    async def find_marked(self, context: StageContext) -> list[str]:
        owner = context.desired.get("tenant_id") or await context.cloud.project_id()
        found = await context.cloud.list(self.kind, project_id=owner, fields=["id", "description"])
        return [each["id"] for each in found if (each.get("description") or "").endswith(context.token_mark)]

    async def request_body(self, context: StageContext, values: JsonMap) -> JsonMap:
        """Return the API fields, with the entries of `value_specs` that are new or changed."""
        extra, before = values.get("value_specs", {}), context.previous.get("value_specs", {})
        changed = {key: value for key, value in extra.items() if key not in before or before[key] != value}
        return await super().request_body(context, values) | changed

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return await context.cloud.create(
            self.kind, body | {"description": with_mark(body.get("description"), context.token_mark)}
        )

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        if "description" in body:
            body["description"] = with_mark(body["description"], context.token_mark)
        return body

    async def configure(self, context: StageContext) -> None:
        """Set the tags."""
        if context.changed("tags"):
            tags = {"tags": context.desired.get("tags", [])}
            await context.cloud.request(
                self.kind, "PUT", self.kind.object_path(context.physical_id, "tags"), tags
            )

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        observed = {}
        if "tags" in context.desired and set(context.desired["tags"]) != set(actual["tags"]):
            observed["tags"] = actual["tags"]
        if (requested := context.desired.get("description")) is not None:
            kept = actual["description"] in (requested, with_mark(requested, context.token_mark))
            observed["description"] = (
                requested if kept else actual["description"].removesuffix(context.token_mark).strip()
            )
        return observed
