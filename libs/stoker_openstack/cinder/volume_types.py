"""Volume types and their encryption."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.values import Json, JsonMap
from stoker_openstack.apis import PROJECT, VOLUME_TYPE
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.field_mapping import text_values
from stoker_openstack.identity import NewMatch
from stoker_openstack.link_resource import LinkResource
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    DESCRIPTION,
    TEXT,
    mutable,
    one_of,
    reference,
    schema,
    set_properties,
)
from stoker_openstack.setting_resource import Member, MemberSet
from stoker_openstack.stages import Plans, Stage, StageContext
from stoker_resources.contract import Gone

_ENCRYPTION_FIELDS = ("provider", "control_location", "cipher", "key_size")


class _Access(MemberSet):
    """A member is the id of a project that may use a private volume type."""

    key = "projects"

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        return (await context.cloud.resolve_id(PROJECT, item),)

    async def is_present(self, context: StageContext, member: Member) -> bool:
        path = VOLUME_TYPE.object_path(context.physical_id, "os-volume-type-access")
        access = (await context.cloud.request(VOLUME_TYPE, "GET", path))["volume_type_access"]
        return any(each["project_id"] == member[0] for each in access)

    async def _send(self, context: StageContext, action: str, members: list[Member]) -> None:
        for (project,) in members:
            await context.cloud.run_action(VOLUME_TYPE, context.physical_id, action, {"project": project})

    async def add(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "addProjectAccess", members)

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        await self._send(context, "removeProjectAccess", members)


def _problems(values: JsonMap) -> Iterator[str]:
    if set_properties(values, "projects") and values.get("is_public") is True:
        yield '"projects" needs "is_public: false"'


class VolumeType(RestResource):
    """A Cinder volume type."""

    collection = VOLUME_TYPE
    identity = NewMatch("name", unique=True, filtered=False)
    access = _Access()
    schema = schema(
        "OS::Cinder::VolumeType",
        "A kind of volume that users can choose; for administrators.",
        {
            "name": mutable("string", "Its name.", required=True),
            "description": DESCRIPTION,
            "metadata": mutable(
                "map", "Its extra specifications, for the scheduler and the driver.", sent=False
            ),
            "is_public": mutable("boolean", "Whether every project may use it.", default=True),
            "projects": mutable(
                "list", "Who may use a private type, by name or id.", default=[], item=TEXT, sent=False
            ),
        },
        check=_problems,
        holds_data="none",
    )

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        await self.access.wanted(context)  # A wrong name must fail before the type takes its unique name.
        body["os-volume-type-access:is_public"] = body.pop("is_public")
        body["extra_specs"] = text_values(context.desired.get("metadata", {}))
        return await super().send_create(context, body)

    async def update_object(self, context: StageContext) -> None:
        """Update the type. Cinder revokes access only while a type is private, so do that first."""
        if context.desired["is_public"]:
            await self.access.sync(context)
        await super().update_object(context)

    async def configure(self, context: StageContext) -> None:
        """Set the extra specs, and the access of projects."""
        if context.changed("metadata"):
            wanted = text_values(context.desired.get("metadata", {}))
            present = (await self.fetch(context))["extra_specs"]
            if wanted.items() - present.items():
                path = self.collection.object_path(context.physical_id, "extra_specs")
                await context.cloud.request(self.collection, "POST", path, {"extra_specs": wanted})
            for key in present.keys() - wanted.keys():
                await context.cloud.delete(self.collection, context.physical_id, "extra_specs", key)
        await self.access.sync(context)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        matches = actual["extra_specs"] == text_values(context.desired.get("metadata", {}))
        return await self.access.observed(context) | ({} if matches else {"metadata": actual["extra_specs"]})


class EncryptedVolumeType(LinkResource):
    """The encryption of a volume type, whose id is the physical id.

    The data holds the `encryption_id`, which tells it from a replacement for the same volume type.
    """

    plans: ClassVar[Plans] = {**LinkResource.plans, "update": (Stage("update_link", stored_as="update"),)}
    schema = schema(
        "OS::Cinder::EncryptedVolumeType",
        "Makes a volume type encrypt its volumes; for administrators. It must have no volumes.",
        {
            "volume_type": reference(VOLUME_TYPE, "The volume type", required=True),
            "provider": mutable("string", "The format, such as `luks`.", required=True),
            "control_location": mutable(
                "string",
                "Whether Nova or Cinder encrypts.",
                one_of("front-end", "back-end"),
                default="front-end",
            ),
            "cipher": mutable("string", "The cipher.", one_of("aes-xts-plain64", "aes-cbc-essiv")),
            "key_size": mutable("integer", "The length of a key, in bits."),
        },
        holds_data="none",
    )

    async def _type_id(self, context: StageContext) -> str:
        return context.physical_id or await context.cloud.resolve_id(
            VOLUME_TYPE, context.desired["volume_type"]
        )

    async def _send(self, context: StageContext, method: str, *subpath: str) -> None:
        path = VOLUME_TYPE.object_path(await self._type_id(context), "encryption", *subpath)
        fields = {key: context.desired.get(key) for key in _ENCRYPTION_FIELDS}
        await context.cloud.request(VOLUME_TYPE, method, path, {"encryption": fields})

    async def find_link(self, context: StageContext) -> JsonMap | None:
        try:
            path = VOLUME_TYPE.object_path(await self._type_id(context), "encryption")
            return await context.cloud.request(VOLUME_TYPE, "GET", path) or None
        except CloudObjectNotFound:
            return None

    async def create_link(self, context: StageContext) -> None:
        if not await self.find_link(context):
            await self._send(context, "POST")
        context.physical_id = await self._type_id(context)
        context.data["encryption_id"] = (await self.find_link(context) or {}).get("encryption_id")

    async def update_link(self, context: StageContext) -> None:
        """Send the settings, if any has changed."""
        if context.changed(*_ENCRYPTION_FIELDS):
            await self._send(context, "PUT", "provider")

    async def delete_link(self, context: StageContext) -> None:
        actual = await self.find_link(context)
        if actual and context.data.get("encryption_id") in (None, actual["encryption_id"]):
            await context.cloud.delete(VOLUME_TYPE, await self._type_id(context), "encryption", "provider")

    async def observe(self, context: StageContext) -> None:
        """Record the actual settings, or raise `Gone`."""
        if not (actual := await self.find_link(context)):
            raise Gone(f"The volume type {context.physical_id} is no longer encrypted.")
        context.notes.observed = {key: actual[key] for key in _ENCRYPTION_FIELDS if key in context.desired}
