"""QoS specs, and their association with volume types."""

from stoker_hot.values import Json, JsonMap
from stoker_openstack.apis import QOS_SPECS, VOLUME_TYPE
from stoker_openstack.field_mapping import text_values
from stoker_openstack.identity import NewMatch
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import IMMUTABLE_NAME, TEXT, mutable, reference, schema
from stoker_openstack.setting_resource import Member, MemberSet, MemberSetResource
from stoker_openstack.stages import StageContext

_DEFAULT_CONSUMER = {"consumer": "back-end"}


class QoSSpecs(RestResource):
    """A set of QoS specs. Cinder takes `consumer` as one of the specs, and shows it beside them."""

    collection = QOS_SPECS
    identity = NewMatch("name", unique=True, filtered=False)
    schema = schema(
        "OS::Cinder::QoSSpecs",
        "Limits on the performance of volumes; for administrators.",
        {
            "name": IMMUTABLE_NAME,
            "specs": mutable(
                "map", "The limits, and the `consumer` that applies them.", required=True, sent=False
            ),
        },
        holds_data="none",
    )

    def _wanted(self, context: StageContext) -> JsonMap:
        return _DEFAULT_CONSUMER | text_values(context.desired["specs"])

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        return await super().send_create(context, self._wanted(context) | body)

    async def update_object(self, context: StageContext) -> None:
        if not context.changed("specs"):
            return
        if dropped := sorted((await self.fetch(context))["specs"].keys() - self._wanted(context).keys()):
            path = self.collection.object_path(context.physical_id, "delete_keys")
            await context.cloud.request(self.collection, "PUT", path, {"keys": dropped})
        await self.send_update(context, self._wanted(context))

    async def delete_object(self, context: StageContext) -> None:
        """Delete the specs, with any associations that they still have."""
        await context.cloud.delete(self.collection, context.physical_id, force=True)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        specs = actual["specs"] | {"consumer": actual["consumer"]}
        return {} if specs == self._wanted(context) else {"specs": specs}


class _Associations(MemberSet):
    """A member is the id of QoS specs, and the id of a volume type."""

    key = "volume_types"

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        specs = await context.cloud.resolve_id(QOS_SPECS, values["qos_specs"])
        return specs, await context.cloud.resolve_id(VOLUME_TYPE, item)

    async def is_present(self, context: StageContext, member: Member) -> bool:
        return bool((await context.cloud.get(VOLUME_TYPE, member[1]))["qos_specs_id"] == member[0])

    async def _send(self, context: StageContext, action: str, members: list[Member]) -> None:
        for specs, volume_type in members:  # Cinder takes these changes as GET requests.
            path = QOS_SPECS.object_path(specs, action)
            await context.cloud.request(QOS_SPECS, "GET", path, vol_type_id=volume_type)

    async def add(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "associate", members)

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "disassociate", members)


class QoSAssociation(MemberSetResource):
    """The association of QoS specs with volume types."""

    members = _Associations()
    schema = schema(
        "OS::Cinder::QoSAssociation",
        "Applies QoS specs to volume types; for administrators.",
        {
            "qos_specs": reference(QOS_SPECS, "The specs", required=True),
            "volume_types": mutable("list", "The volume types, by name or id.", required=True, item=TEXT),
        },
        prepares_replacement=True,
        holds_data="none",
    )
