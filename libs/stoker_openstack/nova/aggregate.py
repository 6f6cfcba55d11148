"""The `OS::Nova::HostAggregate` type."""

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.field_mapping import text_values
from stoker_openstack.identity import NewMatch
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import TEXT, mutable, schema
from stoker_openstack.stages import StageContext


def _own_metadata(metadata: JsonMap) -> JsonMap:
    """Return metadata as text, without the key in which Nova keeps the zone."""
    return {key: value for key, value in text_values(metadata).items() if key != "availability_zone"}


class HostAggregate(RestResource):
    """A Nova host aggregate."""

    collection = apis.NOVA.collection("os-aggregates", "host aggregate", plural_key="aggregates")
    identity = NewMatch("name", unique=True, filtered=False)
    schema = schema(
        "OS::Nova::HostAggregate",
        "A group of compute hosts, for the scheduler or as an availability zone; for administrators.",
        {
            "name": mutable("string", "Its name.", required=True),
            "availability_zone": mutable("string", "The zone that its hosts form. Nova cannot remove it."),
            "hosts": mutable("list", "The names of its hosts.", item=TEXT, sent=False),
            "metadata": mutable("map", "Keys and values for the scheduler.", default={}, sent=False),
        },
        effects=lambda old, new: {} if old.get("availability_zone") else {"availability_zone": "one_way"},
        holds_data="none",
    )

    async def _act_on_hosts(self, context: StageContext, action: str, hosts: set[str]) -> None:
        for host in sorted(hosts):
            await context.cloud.run_action(self.collection, context.physical_id, action, {"host": host})

    async def update_object(self, context: StageContext) -> None:
        """Remove hosts first, because Nova does not move a host with servers to another zone."""
        if context.changed("hosts"):
            dropped = {*(await self.fetch(context))["hosts"]} - {*context.desired.get("hosts", ())}
            await self._act_on_hosts(context, "remove_host", dropped)
        await super().update_object(context)

    async def configure(self, context: StageContext) -> None:
        """Set the metadata, and add the missing hosts."""
        actual = await self.fetch(context)
        wanted, present = text_values(context.desired["metadata"]), actual["metadata"]
        changes: JsonMap = {key: value for key, value in wanted.items() if present.get(key) != value}
        changes |= dict.fromkeys(_own_metadata(present).keys() - wanted.keys())
        if changes and context.changed("metadata"):
            await context.cloud.run_action(
                self.collection, context.physical_id, "set_metadata", {"metadata": changes}
            )
        await self._act_on_hosts(
            context, "add_host", {*context.desired.get("hosts", ())} - {*actual["hosts"]}
        )

    async def delete_object(self, context: StageContext) -> None:
        if actual := await context.cloud.get_or_none(self.collection, context.physical_id):
            await self._act_on_hosts(context, "remove_host", {*actual["hosts"]})
            await super().delete_object(context)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        observed = {}
        if _own_metadata(actual["metadata"]) != _own_metadata(context.desired["metadata"]):
            observed["metadata"] = _own_metadata(actual["metadata"])
        if "hosts" in context.desired and {*actual["hosts"]} != {*context.desired["hosts"]}:
            observed["hosts"] = actual["hosts"]
        return observed
