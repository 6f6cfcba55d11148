"""What Neutron's objects share. The token rides in `description`, which every create call can set."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.fields import mutable
from stoker_openstack.kinds import QOS_POLICY
from stoker_openstack.objects import CloudObject
from stoker_openstack.stages import Job
from stoker_openstack.wire import Field, Fields

_LONGEST_DESCRIPTION = 255

EXTRA_FIELDS = mutable("map", "More fields for Neutron, sent as they are.", default={})
QOS = mutable("string", "The QoS policy, by name or id.")
PORT_SECURITY = mutable("boolean", "Whether security groups and anti-spoofing rules apply.")
COMMON: Fields = {"tags": None, "value_specs": None, "qos_policy": Field("qos_policy_id", QOS_POLICY)}


def with_mark(description: str | None, mark: str) -> str:
    """The mark goes last, and a description that leaves it no room is cut."""
    return f"{(description or '')[: _LONGEST_DESCRIPTION - len(mark) - 1]} {mark}".lstrip()


def extra_field_problems(values: JsonMap) -> Iterator[str]:
    extra = values.get("value_specs")
    for key in extra if isinstance(extra, dict) else ():
        if key in values or key in ("shared", "tenant_id"):
            yield f'"{key}" is a property, so "value_specs" cannot set it'


class NeutronObject(CloudObject):
    fields: ClassVar[Fields] = COMMON
    cleared: ClassVar[JsonMap] = {"qos_policy": None, "dns_domain": "", "dns_name": "", "description": ""}

    async def marked(self, job: Job) -> list[str]:
        owner = job.want.get("tenant_id") or await job.cloud.project()
        found = await job.cloud.list(self.kind, project_id=owner, fields=["id", "description"])
        return [one["id"] for one in found if (one.get("description") or "").endswith(job.mark)]

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        extra, before = values.get("value_specs", {}), job.had.get("value_specs", {})
        fresh = {key: value for key, value in extra.items() if key not in before or before[key] != value}
        return await super().body(job, values) | fresh

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        return await job.cloud.add(
            self.kind, body | {"description": with_mark(body.get("description"), job.mark)}
        )

    async def amended(self, job: Job, body: JsonMap) -> JsonMap:
        if "description" in body:
            body["description"] = with_mark(body["description"], job.mark)
        return body

    async def furnish(self, job: Job) -> None:
        if job.changed("tags"):
            tags = {"tags": job.want.get("tags", [])}
            await job.cloud.request(self.kind, "PUT", self.kind.at(job.id, "tags"), tags)

    async def observe_more(self, job: Job, real: JsonMap) -> JsonMap:
        observed = {}
        if "tags" in job.want and set(job.want["tags"]) != set(real["tags"]):
            observed["tags"] = real["tags"]
        if (asked := job.want.get("description")) is not None:
            kept = real["description"] in (asked, with_mark(asked, job.mark))
            observed["description"] = asked if kept else real["description"].removesuffix(job.mark).strip()
        return observed
