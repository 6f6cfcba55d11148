"""A volume's attachment to a server. Nova makes it, and Cinder says when it is whole."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.errors import Missing
from stoker_openstack.fields import mutable, schema
from stoker_openstack.kinds import SERVER, VOLUME
from stoker_openstack.links import Link
from stoker_openstack.stages import Job, Later, Plans
from stoker_resources.contract import ActionFailed, Gone

_MOVING = ("reserved", "attaching", "detaching")
_DETACH_TRIES = 8


class VolumeAttachment(Link):
    """`data` names the pair that is joined now, which an update moves away from."""

    plans: ClassVar[Plans] = {
        **Link.plans,
        "update": ("leave", "join"),
        "adopt": ("aim", "observe"),
        "prepare_replace": ("part",),
        "undo_prepare": ("join",),
    }
    schema = schema(
        "OS::Cinder::VolumeAttachment",
        "Attaches a volume to a server. Any change detaches it first.",
        {
            "instance_uuid": mutable("string", "The id of the server.", required=True),
            "volume_id": mutable("string", "The volume, by name or id.", required=True),
            "mountpoint": mutable(
                "string", "The device that it should be; the hypervisor may choose another."
            ),
        },
        prepares_replacement=True,
    )

    async def aim(self, job: Job) -> None:
        volume = await job.cloud.resolve(VOLUME, job.want["volume_id"])
        job.data = {"server": job.want["instance_uuid"], "volume": volume}

    async def note_absence(self, job: Job) -> None:
        await self.aim(job)
        await super().note_absence(job)

    async def existing(self, job: Job) -> JsonMap | None:
        if not job.data:
            return None
        path = SERVER.at(job.data["server"], "os-volume_attachments", job.data["volume"])
        try:
            return dict((await job.cloud.request(SERVER, "GET", path))["volumeAttachment"])
        except Missing:
            return None

    async def _in_cinder(self, job: Job) -> tuple[str, bool]:
        """The volume's status, and whether it is attached to the server."""
        volume = await job.cloud.maybe(VOLUME, job.data["volume"]) or {"status": "", "attachments": ()}
        return volume["status"], any(one["server_id"] == job.data["server"] for one in volume["attachments"])

    async def join(self, job: Job) -> None:
        await self.aim(job)
        status, attached = await self._in_cinder(job)
        if attached and status == "in-use":
            job.id = job.data["volume"]
            return
        if status in _MOVING or await self.existing(job):
            raise Later
        if "attached" in job.notes:
            raise ActionFailed(f"Nova could not attach the volume, which is now in status {status}.")
        request = {"volumeId": job.data["volume"], "device": job.want.get("mountpoint") or None}
        path = SERVER.at(job.data["server"], "os-volume_attachments")
        await job.cloud.request(SERVER, "POST", path, {"volumeAttachment": request})
        job.notes["attached"] = True
        raise Later

    async def leave(self, job: Job) -> None:
        if job.changed(*self.schema.properties):
            await self.part(job)

    async def part(self, job: Job) -> None:
        if not job.data:
            return
        status, attached = await self._in_cinder(job)
        if not await self.existing(job):
            job.data = {}
            return
        if status == "in-use" and attached:
            job.notes["detaches"] = job.notes.get("detaches", 0) + 1
            if job.notes["detaches"] > _DETACH_TRIES:
                raise ActionFailed("Nova could not detach the volume; the guest may still be using it.")
            await job.cloud.remove(SERVER, job.data["server"], "os-volume_attachments", job.data["volume"])
        elif status.startswith("error"):
            raise ActionFailed(f"The volume is in status {status}.")
        raise Later

    async def observe(self, job: Job) -> None:
        if not await self.existing(job):
            raise Gone(f"The volume {job.id} is no longer attached to the server.")
