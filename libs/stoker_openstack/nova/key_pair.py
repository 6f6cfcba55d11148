"""Key pairs, whose name is their id, and which have no field for a token."""

from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import JsonMap
from stoker_openstack.fields import fixed, one_of, schema
from stoker_openstack.kinds import KEY_PAIR, USER
from stoker_openstack.links import Link
from stoker_openstack.stages import Job, Plans
from stoker_resources.contract import Gone


class KeyPair(Link):
    plans: ClassVar[Plans] = {
        **Link.plans,
        "prepare_replace": ("part",),
        "undo_prepare": ("restore",),
    }
    schema = schema(
        "OS::Nova::KeyPair",
        "A key that may log in to servers. It belongs to a user, not to the project.",
        {
            "name": fixed("string", "Its name.", {"length": {"min": 1, "max": 255}}, required=True),
            "public_key": fixed("string", "The public key; without one, Nova generates a pair."),
            "save_private_key": fixed("boolean", "Whether a generated private key is kept.", default=False),
            "type": fixed("string", "The kind of key.", one_of("ssh", "x509")),
            "user": fixed("string", "The user who owns it, if not the stack's; for administrators."),
        },
        {
            "public_key": Attribute("string", "The public key."),
            "private_key": Attribute(
                "string", "The private key, if it was generated and kept.", sensitive=True
            ),
        },
        prepares_replacement=True,
    )

    async def _owner(self, job: Job) -> JsonMap:
        return {"user_id": await job.cloud.resolve(USER, job.want["user"])} if job.want.get("user") else {}

    async def existing(self, job: Job) -> JsonMap | None:
        return await job.cloud.maybe(KEY_PAIR, job.id or job.want["name"], **await self._owner(job))

    async def _add(self, job: Job, public_key: str | None) -> JsonMap:
        owner = await self._owner(job)
        fields = {"name": job.want["name"], "public_key": public_key, "type": job.want.get("type")}
        made = await job.cloud.add(KEY_PAIR, {key: value for key, value in fields.items() if value} | owner)
        job.id = made["name"]
        job.data.pop("serial", None)
        return made

    async def join(self, job: Job) -> None:
        if job.call.attempt > 1 or not job.first_time("sent"):
            await self.part(job)  # the answer, and any private key in it, was lost
        made = await self._add(job, job.want.get("public_key"))
        job.data["private_key"] = made.get("private_key", "") if job.want["save_private_key"] else ""

    async def part(self, job: Job) -> None:
        """A replacement may have the same name, but Nova gives it another serial number."""
        real = await self.existing(job)
        if real and job.data.get("serial", real["id"]) == real["id"]:
            await job.cloud.remove(KEY_PAIR, real["name"], **await self._owner(job))

    async def restore(self, job: Job) -> None:
        await job.cloud.remove(KEY_PAIR, job.id, **await self._owner(job))
        await self._add(job, job.call.attributes["public_key"])

    async def observe(self, job: Job) -> None:
        if not await self.existing(job):
            raise Gone(f"The key pair {job.id} no longer exists.")

    async def attributes(self, job: Job) -> JsonMap:
        real = await job.cloud.get(KEY_PAIR, job.id, **await self._owner(job))
        job.data.setdefault("serial", real["id"])
        return {
            "public_key": real["public_key"],
            "private_key": job.data.get("private_key", ""),
            "show": real,
        }
