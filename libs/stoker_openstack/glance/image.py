"""The `OS::Glance::WebImage` type."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.values import UNKNOWN, Json, JsonMap
from stoker_openstack.apis import IMAGE
from stoker_openstack.field_mapping import text_values
from stoker_openstack.identity import MarkInTags
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import CONFIGURE, CREATE_OBJECT, RestResource
from stoker_openstack.schema_helpers import TEXT, between, immutable, mutable, one_of, schema, set_properties
from stoker_openstack.setting_resource import Member, MemberSet
from stoker_openstack.stages import NotReady, Plans, Stage, StageContext
from stoker_resources.contract import ActionFailed

_AMAZON_FORMATS = ("ami", "ari", "aki")
_UUID = {"allowed_pattern": "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"}


class _Members(MemberSet):
    """A member is the id of a project with which the image is shared."""

    key = "members"

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        return (item,)

    async def is_present(self, context: StageContext, member: Member) -> bool:
        if (await context.cloud.get(IMAGE, context.physical_id))["visibility"] != "shared":
            return False
        found = await context.cloud.request(IMAGE, "GET", IMAGE.object_path(context.physical_id, "members"))
        return any(each["member_id"] == member[0] for each in found["members"])

    async def add(self, context: StageContext, members: list[Member]) -> None:
        for (project,) in members:
            path = IMAGE.object_path(context.physical_id, "members")
            await context.cloud.request(IMAGE, "POST", path, {"member": project})

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        for (project,) in members:
            await context.cloud.delete(IMAGE, context.physical_id, "members", project)


def _problems(values: JsonMap) -> Iterator[str]:
    container = values.get("container_format")
    if container in _AMAZON_FORMATS and values.get("disk_format") not in (container, UNKNOWN):
        yield f'the container format {container} needs "disk_format: {container}"'
    if set_properties(values, "members") and values.get("visibility") not in ("shared", UNKNOWN):
        yield '"members" needs "visibility: shared"'


class WebImage(RestResource):
    """An image whose data Glance downloads."""

    collection = IMAGE
    identity = MarkInTags(filter="tag")
    status = Status(ready=["active", "deactivated"], failed=["killed"], deleted=["deleted", "pending_delete"])
    generates_name = False
    members = _Members()
    plans: ClassVar[Plans] = {
        **RestResource.plans,
        "create": (CREATE_OBJECT, Stage("import_data", stored_as="import"), CONFIGURE),
    }
    schema = schema(
        "OS::Glance::WebImage",
        "An image that Glance downloads from a URL.",
        {
            "location": immutable(
                "string", "The URL of its data.", required=True, sent=False, write_only=True
            ),
            "disk_format": immutable(
                "string",
                "The format of the disk.",
                one_of(*_AMAZON_FORMATS, "vhd", "vhdx", "vmdk", "raw", "qcow2", "vdi", "iso", "ploop"),
                required=True,
            ),
            "container_format": immutable(
                "string",
                "What the disk is wrapped in.",
                one_of(*_AMAZON_FORMATS, "bare", "ovf", "ova", "docker"),
                required=True,
            ),
            "name": immutable("string", "Its name."),
            "id": immutable("string", "Its id; by default a new UUID."),
            "min_disk": immutable("integer", "The disk that a server needs, in GiB.", between(0), default=0),
            "min_ram": immutable("integer", "The memory that a server needs, in MiB.", between(0), default=0),
            "visibility": mutable(
                "string",
                "Who may use it.",
                one_of("public", "private", "community", "shared"),
                default="private",
            ),
            "members": mutable(
                "list", "The ids of the projects that it is shared with.", item=TEXT, sent=False
            ),
            "owner": mutable("string", "The id of the project that owns it; for administrators."),
            "protected": mutable("boolean", "Whether Glance refuses to delete it.", default=False),
            "active": mutable("boolean", "Whether its data may be used.", default=True, sent=False),
            "tags": mutable("list", "Its tags."),
            "architecture": mutable("string", "The processor that it is for.", reset=None),
            "os_distro": mutable("string", "Its operating system.", reset=None),
            "os_version": mutable("string", "The version of that system.", reset=None),
            "kernel_id": mutable("string", "The image of its kernel.", _UUID, reset=None),
            "ramdisk_id": mutable("string", "The image of its RAM disk.", _UUID, reset=None),
            "extra_properties": mutable("map", "More keys and values.", default={}, sent=False),
        },
        check=_problems,
        holds_data="persistent",
    )

    async def request_body(self, context: StageContext, values: JsonMap) -> JsonMap:
        """Return the API fields. Glance keeps extra properties among its own."""
        body = await super().request_body(context, values)
        if "extra_properties" not in values:
            return body
        removed = dict.fromkeys(context.previous.get("extra_properties", ()))
        return removed | text_values(values["extra_properties"]) | body

    async def import_data(self, context: StageContext) -> None:
        """Ask Glance once to download the data, and wait until it has.

        After a failed download the image is `queued` again, and names the stores that failed.
        """
        actual = await self.fetch(context)
        is_idle = actual["status"] == "queued" and not actual.get("os_glance_importing_to_stores")
        if is_idle and actual.get("os_glance_failed_import"):
            raise ActionFailed("Glance could not download the image from its location, or refused its data.")
        if is_idle and not (actual.get("os_glance_import_task") or context.notes.create_requested):
            method = {"name": "web-download", "uri": context.desired["location"]}
            path = IMAGE.object_path(context.physical_id, "import")
            await context.cloud.request(IMAGE, "POST", path, {"method": method})
            context.notes.create_requested = True
            raise NotReady
        self.check_ready(actual)

    async def update_object(self, context: StageContext) -> None:
        """Update the image. Glance removes members only while an image is shared, so do that first."""
        if context.desired["visibility"] != "shared":
            await self.members.sync(context)
        await super().update_object(context)

    async def configure(self, context: StageContext) -> None:
        """Set the members, and whether the image is active."""
        await self.members.sync(context)
        if ((await self.fetch(context))["status"] == "active") != context.desired["active"]:
            action = "reactivate" if context.desired["active"] else "deactivate"
            await context.cloud.request(
                IMAGE, "POST", IMAGE.object_path(context.physical_id, "actions", action)
            )

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        observed = await self.members.observed(context) | {"active": actual["status"] == "active"}
        for key in ("architecture", "os_distro", "os_version", "kernel_id", "ramdisk_id"):
            if context.desired.get(key) and key not in actual:
                observed[key] = None
        wanted = text_values(context.desired["extra_properties"])
        extra = {key: actual[key] for key in wanted if key in actual}
        return observed | ({} if extra == wanted else {"extra_properties": extra})
