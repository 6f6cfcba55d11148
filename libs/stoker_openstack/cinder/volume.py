"""Volumes. The token is a key of their metadata."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack import kinds
from stoker_openstack.errors import Busy
from stoker_openstack.fields import (
    NAME,
    at_least_one,
    at_most_one,
    between,
    fixed,
    live,
    mutable,
    refused,
    schema,
)
from stoker_openstack.objects import CloudObject
from stoker_openstack.stages import Job, Later, Plans
from stoker_openstack.wire import Field, Fields, as_text
from stoker_resources.contract import ActionFailed
from stoker_resources.naming import physical_name

_TOKEN_KEY = "stoker_token"
_CINDERS_KEYS = ("readonly", "attached_mode")
_SOURCES = ("image", "snapshot_id", "source_volid")
_AS_TEXT = {
    "availability_zone": "Its zone.",
    "size": "Its size, in GiB.",
    "snapshot_id": "The snapshot that it was made from.",
    "source_volid": "The volume that it was copied from.",
    "volume_type": "Its type.",
    "created_at": "When it was made.",
    "bootable": "Whether a server can boot from it.",
    "encrypted": "Whether it is encrypted.",
}


def _problems(values: JsonMap) -> Iterator[str]:
    yield from at_most_one(values, *_SOURCES)
    yield from at_least_one(values, "size", "snapshot_id", "source_volid", "backup_id")


def _users_metadata(real: JsonMap) -> JsonMap:
    return {key: value for key, value in real["metadata"].items() if key != _TOKEN_KEY}


class Volume(CloudObject):
    kind = kinds.VOLUME
    working = (
        "creating", "downloading", "restoring-backup", "extending", "retyping", "backing-up", "attaching",
        "detaching", "uploading",
    )  # fmt: skip
    dead = ("error", "error_restoring", "error_managing")
    cleared: ClassVar[JsonMap] = {"description": ""}
    fields: ClassVar[Fields] = {
        "image": Field("imageRef", kinds.IMAGE),
        "snapshot_id": Field("snapshot_id", kinds.VOLUME_SNAPSHOT),
        "source_volid": Field("source_volid", kinds.VOLUME),
        "backup_id": Field("backup_id", kinds.VOLUME_BACKUP),
        **dict.fromkeys(("size", "volume_type", "metadata", "read_only", "scheduler_hints", "multiattach")),
    }
    plans: ClassVar[Plans] = {
        **CloudObject.plans,
        "update": ("check_alive", "extend", "retype", "amend", "furnish"),
        "snapshot": ("back_up", "await_backup"),
        "delete_snapshot": ("remove_backup",),
    }
    schema = schema(
        "OS::Cinder::Volume",
        "A block device.",
        {
            "size": mutable("integer", "Its size in GiB, which can only grow.", between(1)),
            "name": NAME,
            "description": mutable("string", "What it is for."),
            "volume_type": mutable("string", "Its type, by name or id."),
            "availability_zone": fixed("string", "Its zone."),
            "image": fixed("string", "An image to fill it from, by name or id.", old_names=["imageRef"]),
            "snapshot_id": fixed("string", "A snapshot to fill it from."),
            "source_volid": fixed("string", "A volume to copy."),
            "backup_id": fixed("string", "A backup to fill it from, in place of any other source."),
            "metadata": mutable("map", "Keys and values.", default={}),
            "read_only": mutable("boolean", "Whether it is attached read-only; changed only while detached."),
            "scheduler_hints": fixed("map", "Hints for Cinder's scheduler."),
            "multiattach": refused("boolean", "choose a volume type that allows several attachments."),
        },
        {
            **{key: Attribute("string", text) for key, text in _AS_TEXT.items()},
            "display_name": Attribute("string", "Its name."),
            "display_description": Attribute("string", "Its description."),
            "status": live("string", "Its status."),
            "metadata": Attribute("string", "Its metadata, as JSON text."),
            "metadata_values": Attribute("map", "Its metadata."),
            "attachments": live("string", "Where it is attached, as text."),
            "attachments_list": live("list", "Where it is attached."),
            "multiattach": Attribute("boolean", "Whether several servers may attach it."),
        },
        _problems,
    )

    async def marked(self, job: Job) -> list[str]:
        found = await job.cloud.list(self.kind, metadata=repr({_TOKEN_KEY: job.call.token}))
        return [one["id"] for one in found if one["metadata"].get(_TOKEN_KEY) == job.call.token]

    def _metadata(self, job: Job) -> JsonMap:
        return as_text(job.want["metadata"]) | {_TOKEN_KEY: job.call.token}

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        overridden = _SOURCES if values.get("backup_id") else ()
        return await super().body(job, {key: value for key, value in values.items() if key not in overridden})

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        body |= {key: job.want.get(key) for key in ("size", "volume_type")} | {
            "metadata": self._metadata(job)
        }
        hints = job.want.get("scheduler_hints")
        beside = {"OS-SCH-HNT:scheduler_hints": hints} if hints else {}
        return await job.cloud.add(self.kind, {key: value for key, value in body.items() if value}, **beside)

    async def _ask_once(self, job: Job, action: str, arguments: JsonMap, otherwise: str) -> None:
        if action in job.notes:
            raise ActionFailed(otherwise)
        await job.cloud.act(self.kind, job.id, action, arguments)
        job.notes[action] = True
        raise Later

    async def extend(self, job: Job) -> None:
        real = await self.real(job)
        self.judge(real)
        size = job.want.get("size", real["size"]) if job.changed("size") else real["size"]
        if size < real["size"]:
            raise ActionFailed(f"A volume cannot shrink, and this one has {real['size']} GiB.")
        if size > real["size"]:
            await self._ask_once(job, "os-extend", {"new_size": size}, "Cinder could not extend the volume.")

    async def retype(self, job: Job) -> None:
        if not (job.changed("volume_type") and job.want.get("volume_type")):
            return
        real = await self.real(job)
        self.judge(real)
        wanted = await job.cloud.look_up(kinds.VOLUME_TYPE, job.want["volume_type"])
        if real["volume_type"] not in (wanted["name"], wanted["id"]):
            request = {"new_type": wanted["id"], "migration_policy": "never"}
            await self._ask_once(job, "os-retype", request, "Cinder could not retype the volume where it is.")

    async def furnish(self, job: Job) -> None:
        if job.had and job.changed("metadata"):
            kept = {
                key: value
                for key, value in (await self.real(job))["metadata"].items()
                if key in _CINDERS_KEYS
            }
            path = self.kind.at(job.id, "metadata")
            await job.cloud.request(self.kind, "PUT", path, {"metadata": kept | self._metadata(job)})
        if job.want.get("read_only", False) != job.had.get("read_only", False):
            flag = {"readonly": job.want.get("read_only", False)}
            await job.cloud.act(self.kind, job.id, "os-update_readonly_flag", flag)

    async def remove(self, job: Job) -> None:
        status = (await job.cloud.maybe(self.kind, job.id) or {}).get("status", "deleting")
        if status in self.working:
            raise Later
        if status in ("in-use", "reserved"):
            raise Busy(f"The volume {job.id} is still attached to a server.")
        if status != "deleting":
            await super().remove(job)

    async def vanish(self, job: Job) -> None:
        if real := await job.cloud.maybe(self.kind, job.id):
            raise (
                Later
                if real["status"] == "deleting"
                else ActionFailed(f"The volume is in status {real['status']}.")
            )

    async def back_up(self, job: Job) -> None:
        name = f"{physical_name(job.call)[-200:]}-{job.call.action_id[-36:]}"
        earlier = await job.cloud.list(kinds.VOLUME_BACKUP, name=name)
        request = {"volume_id": job.id, "name": name, "force": True}
        made = earlier[0] if earlier else await job.cloud.add(kinds.VOLUME_BACKUP, request)
        job.notes["observed"] = {"backup_id": made["id"]}

    async def await_backup(self, job: Job) -> None:
        backup = await job.cloud.get(kinds.VOLUME_BACKUP, job.notes["observed"]["backup_id"])
        if backup["status"] == "creating":
            raise Later
        if backup["status"] != "available":
            raise ActionFailed(f"The volume's backup failed: {backup.get('fail_reason')}")

    async def remove_backup(self, job: Job) -> None:
        backup = await job.cloud.maybe(kinds.VOLUME_BACKUP, job.had["backup_id"])
        if backup and backup["status"] != "deleting":
            await job.cloud.remove(kinds.VOLUME_BACKUP, backup["id"])

    async def observe_more(self, job: Job, real: JsonMap) -> JsonMap:
        observed = {"size": real["size"]} if "size" in job.want else {}
        metadata = {key: value for key, value in _users_metadata(real).items() if key not in _CINDERS_KEYS}
        asked = {
            key: value for key, value in as_text(job.want["metadata"]).items() if key not in _CINDERS_KEYS
        }
        return observed | ({} if metadata == asked else {"metadata": metadata})

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        import json

        return {key: str(real.get(key)) for key in (*_AS_TEXT, "attachments")} | {
            "display_name": real["name"],
            "display_description": real["description"],
            "metadata": json.dumps(_users_metadata(real)),
            "metadata_values": _users_metadata(real),
            "attachments_list": real["attachments"],
        }
