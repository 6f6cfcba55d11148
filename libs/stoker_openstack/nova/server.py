"""Servers. The token is a tag, which the create call sets and the list call filters by."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack import kinds
from stoker_openstack.errors import Missing
from stoker_openstack.nova import disks, interfaces
from stoker_openstack.nova.addresses import address_attributes
from stoker_openstack.nova.consoles import console_urls
from stoker_openstack.nova.server_schema import SERVER
from stoker_openstack.objects import CloudObject
from stoker_openstack.stages import Job, Later, Plans
from stoker_openstack.wire import as_text
from stoker_resources.contract import ActionFailed, Gone, NeedsReplacement
from stoker_resources.naming import physical_name
from stoker_resources.software.server import collector_settings

_ONLY_PORTS = "ports-without-a-server"
"""What `find` gives when a create was cut short between making its ports and its server."""

_TASK = "OS-EXT-STS:task_state"
_PASSED = {
    "key_name": "key_name", "availability_zone": "availability_zone", "config_drive": "config_drive",
    "diskConfig": "OS-DCF:diskConfig", "admin_pass": "adminPass",
}  # fmt: skip


class Server(CloudObject):
    schema = SERVER
    kind = kinds.SERVER
    longest_made_name = 63  # so that the suffix survives in its host name
    working = (
        "BUILD",
        "REBUILD",
        "RESIZE",
        "REVERT_RESIZE",
        "MIGRATING",
        "REBOOT",
        "HARD_REBOOT",
        "PASSWORD",
    )
    plans: ClassVar[Plans] = {
        "create": ("make", "settle", "furnish"),
        "update": (
            "check_alive", "amend", "detach_unwanted", "attach_missing", "furnish", "resize", "rebuild",
            "set_password", "settle",
        ),
        "delete": ("remove", "vanish", "remove_ports"),
        "read": ("observe",),
        "adopt": ("take_over", "observe"),
        "suspend": ("fall_asleep",),
        "resume": ("wake",),
        "snapshot": ("capture", "await_image"),
        "delete_snapshot": ("remove_image",),
        "prepare_replace": ("release",),
        "undo_prepare": ("take_back", "reattach", "furnish"),
    }  # fmt: skip

    async def marked(self, job: Job) -> list[str]:
        if servers := await self._generation(job):
            return servers
        return [_ONLY_PORTS] if await interfaces.own_ports(job) else []

    async def _generation(self, job: Job) -> list[str]:
        return [server["id"] for server in await job.cloud.list(self.kind, tags=job.mark)]

    async def real(self, job: Job) -> JsonMap:
        real = await super().real(job)
        if real["status"] in ("DELETED", "SOFT_DELETED"):
            raise Gone(f"The server {job.id} has been deleted.")
        return real

    def judge(self, real: JsonMap) -> None:
        super().judge(real)
        if real.get(_TASK):
            raise Later

    async def make(self, job: Job) -> None:
        if job.id in ("", _ONLY_PORTS):
            job.id = next(iter(await self._generation(job)), "") if job.resumed or job.id else ""
        job.resumed = False
        try:
            await super().make(job)
        except ActionFailed as error:
            if not error.retry:
                await self.remove_ports(job)
            raise

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        body = {field: values[key] for key, field in _PASSED.items() if values.get(key)}
        body |= {"name": values["name"], "metadata": as_text(values["metadata"]), "tags": self._tags(job)}
        body["flavorRef"] = await job.cloud.resolve(kinds.FLAVOR, values["flavor"])
        if values.get("image"):
            job.data["image"] = body["imageRef"] = await job.cloud.resolve(kinds.IMAGE, values["image"])
        if devices := await disks.for_boot(job):
            body["block_device_mapping_v2"] = devices
        if groups := values["security_groups"]:
            body["security_groups"] = [
                {"name": await job.cloud.resolve(kinds.SECURITY_GROUP, one)} for one in groups
            ]
        if user_data := await self._user_data(job):
            body["user_data"] = user_data
        return body | {"networks": await interfaces.for_boot(job)}

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        hints = {"os:scheduler_hints": job.want["scheduler_hints"]} if job.want.get("scheduler_hints") else {}
        return await job.cloud.add(self.kind, body, **hints)

    def _tags(self, job: Job) -> list[str]:
        return [*job.want.get("tags", ()), job.mark, job.lineage]

    def _agent_settings(self, job: Job) -> JsonMap:
        if job.want["user_data_format"] != "SOFTWARE_CONFIG":
            return {}
        return collector_settings(job.call, "")  # the URL is needed before the server has an id

    async def _user_data(self, job: Job) -> str | None:
        from base64 import b64encode

        from stoker_openstack.client import is_id
        from stoker_openstack.nova.user_data import build

        form, text = job.want["user_data_format"], job.want["user_data"]
        if form != "HEAT_CFNTOOLS" and is_id(text):
            config = await job.call.host.get_record(job.call, "config", text)
            text = text if config is None else config.get("config") or ""
        metadata = dict(job.call.metadata or {})
        if settings := self._agent_settings(job):
            metadata |= {
                "deployments": [],
                "os-collect-config": metadata.get("os-collect-config", {}) | settings,
            }
        return b64encode(build(form, text, metadata, job.want.get("admin_user")).encode()).decode() or None

    async def amend(self, job: Job) -> None:
        if job.changed("image") and not (job.want.get("image") and (await self.real(job))["image"]):
            raise NeedsReplacement  # to or from a boot volume
        if job.changed("name"):
            await job.cloud.change(self.kind, job.id, {"name": self.name(job)})
        for key, value in (("metadata", as_text(job.want["metadata"])), ("tags", self._tags(job))):
            if job.changed(key):
                await job.cloud.request(self.kind, "PUT", self.kind.at(job.id, key), {key: value})

    async def detach_unwanted(self, job: Job) -> None:
        if job.changed("networks"):
            await interfaces.detach_unwanted(job)

    async def attach_missing(self, job: Job) -> None:
        if job.changed("networks"):
            await interfaces.attach_missing(job)

    async def furnish(self, job: Job) -> None:
        if job.changed("networks"):
            await interfaces.furnish(job)

    async def resize(self, job: Job) -> None:
        if not job.changed("flavor"):
            return
        real = await self.real(job)
        self.judge(real)
        if real["status"] == "VERIFY_RESIZE":
            if "confirmed" not in job.notes:
                await job.cloud.act(self.kind, job.id, "confirmResize")
                job.notes["confirmed"] = True
            raise Later
        flavor = await job.cloud.look_up(kinds.FLAVOR, job.want["flavor"])
        if real["flavor"]["original_name"] == flavor["name"]:
            return
        if "resized" in job.notes:
            raise ActionFailed(
                f'Nova could not resize the server to "{flavor["name"]}", and left it as it was.'
            )
        await job.cloud.act(self.kind, job.id, "resize", {"flavorRef": flavor["id"]})
        job.notes["resized"] = True
        raise Later

    async def rebuild(self, job: Job) -> None:
        new_user_data = job.changed("user_data") and job.want["user_data_update_policy"] == "REBUILD"
        if not (new_user_data or job.changed("image")):
            return
        real = await self.real(job)
        if real["status"] == "REBUILD":
            job.notes["rebuilt"] = True  # by an attempt that was cut short
        self.judge(real)
        if not real["image"]:
            raise ActionFailed("A server that boots from a volume cannot be rebuilt with new user data.")
        image = real["image"]["id"]
        if job.changed("image"):
            image = await job.cloud.resolve(kinds.IMAGE, job.want["image"])
        if "rebuilt" in job.notes or (real["image"]["id"] == image and not new_user_data):
            if real["image"]["id"] != image:
                raise ActionFailed("Nova could not rebuild the server, and left it as it was.")
            job.data["image"] = image
            return
        keep = job.want["image_update_policy"] == "REBUILD_PRESERVE_EPHEMERAL"
        request: JsonMap = {"imageRef": image, "preserve_ephemeral": keep}
        request |= {"user_data": await self._user_data(job)} if new_user_data else {}
        request |= {"adminPass": job.want["admin_pass"]} if job.want.get("admin_pass") else {}
        await job.cloud.act(self.kind, job.id, "rebuild", request)
        job.notes["rebuilt"] = True
        raise Later

    async def set_password(self, job: Job) -> None:
        if job.changed("admin_pass") and job.want.get("admin_pass") and "rebuilt" not in job.notes:
            await job.cloud.act(self.kind, job.id, "changePassword", {"adminPass": job.want["admin_pass"]})

    async def vanish(self, job: Job) -> None:
        try:
            real = await self.real(job)
        except Gone:
            return
        if not real.get(_TASK) and job.notes.get("deleting"):
            self.refuse_dead(real)
        job.notes["deleting"] = True
        raise Later

    async def remove_ports(self, job: Job) -> None:
        """A twin shares its token, and so its ports, with the server that is kept."""
        ports = await interfaces.own_ports(job)
        if ports and not set(await self._generation(job)) - {job.id}:
            for port in ports:
                await job.cloud.remove(kinds.PORT, port["id"])

    async def release(self, job: Job) -> None:
        real = await job.cloud.maybe(self.kind, job.id)
        if real and real["status"] == "ERROR":  # Nova detaches nothing from such a server, but deletes it
            if await interfaces.exclusive_ports(job):
                await self.remove(job)
                raise Later
        elif real:
            self.judge(real)
        await interfaces.release(job)

    async def take_back(self, job: Job) -> None:
        await interfaces.take_back(job)

    async def reattach(self, job: Job) -> None:
        await self.real(job)
        await interfaces.attach_missing(job)

    async def _reach(self, job: Job, status: str, action: str) -> None:
        real = await self.real(job)
        self.judge(real)
        if real["status"] != status:
            await job.cloud.act(self.kind, job.id, action)
            raise Later

    async def fall_asleep(self, job: Job) -> None:
        await self._reach(job, "SUSPENDED", "suspend")

    async def wake(self, job: Job) -> None:
        await self._reach(job, "ACTIVE", "resume")

    async def capture(self, job: Job) -> None:
        name = f"{physical_name(job.call)[-200:]}-{job.call.action_id[-36:]}"
        earlier = await job.cloud.list(kinds.IMAGE, name=name)
        made = (
            earlier[0] if earlier else await job.cloud.act(self.kind, job.id, "createImage", {"name": name})
        )
        job.notes["observed"] = {"image": made.get("image_id") or made["id"]}

    async def await_image(self, job: Job) -> None:
        status = (await job.cloud.get(kinds.IMAGE, job.notes["observed"]["image"]))["status"]
        if status in ("killed", "deleted"):
            raise ActionFailed(f"The server's image is in status {status}.")
        if status != "active":
            raise Later
        await self.settle(job)

    async def remove_image(self, job: Job) -> None:
        await job.cloud.remove(kinds.IMAGE, job.had["image"])

    async def take_over(self, job: Job) -> None:
        real = await self.real(job)
        job.data = {"ports": await interfaces.made_by_heat(job), "image": (real["image"] or {}).get("id")}

    async def observe(self, job: Job) -> None:
        real = await self.living(job)
        observed = job.notes["observed"] = await interfaces.observed(job)
        if job.want.get("name"):
            observed["name"] = real["name"]
        if real["metadata"] != as_text(job.want["metadata"]):
            observed["metadata"] = real["metadata"]
        if "tags" in job.want and set(_users_tags(real)) != set(job.want["tags"]):
            observed["tags"] = _users_tags(real)
        # An image's name often moves on to a newer image, so the id that it had then is what counts.
        if real["image"] and job.data.get("image", real["image"]["id"]) != real["image"]["id"]:
            observed["image"] = real["image"]["id"]
        try:
            asked = await job.cloud.look_up(kinds.FLAVOR, job.want["flavor"])
        except Missing:
            return
        if asked["name"] != real["flavor"]["original_name"]:
            observed["flavor"] = real["flavor"]["original_name"]

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        return await address_attributes(job, real) | {
            "instance_name": real.get("OS-EXT-SRV-ATTR:instance_name"),
            "tags": _users_tags(real),
            "console_urls": await console_urls(job) if "console_urls" in job.call.asked else None,
            "os_collect_config": self._agent_settings(job),
            "show": {key: value for key, value in real.items() if key != "OS-EXT-SRV-ATTR:user_data"},
        }


def _users_tags(real: JsonMap) -> list[str]:
    return [tag for tag in real.get("tags", ()) if not tag.startswith(("stoker:", "stoker-of:"))]
