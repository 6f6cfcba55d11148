"""The shared part of every type that is one object in a REST collection."""

from collections.abc import Sequence
from typing import ClassVar

from stoker_hot.values import Json, JsonMap
from stoker_openstack.errors import Missing, Unsure
from stoker_openstack.kinds import Kind
from stoker_openstack.stages import Job, Later, Plans, Staged, start
from stoker_openstack.wire import Field, Fields, covers, from_wire, to_wire
from stoker_resources.contract import ActionFailed, Call, Gone, NeedsReplacement
from stoker_resources.naming import physical_name


class CloudObject(Staged):
    kind: ClassVar[Kind]
    fields: ClassVar[Fields] = {}
    cleared: ClassVar[JsonMap] = {}
    """What is sent when an update drops a property. A list is emptied; the rest keep their values."""
    kept: ClassVar[Sequence[str]] = ()
    """The lists that keep their values when an update drops them."""
    longest_made_name: ClassVar[int] = 255
    status_field: ClassVar[str] = "status"
    working: ClassVar[Sequence[str]] = ("BUILD",)
    dead: ClassVar[Sequence[str]] = ("ERROR",)

    plans: ClassVar[Plans] = {
        "create": ("make", "settle", "furnish"),
        "update": ("check_alive", "amend", "settle", "furnish"),
        "delete": ("remove", "vanish"),
        "read": ("observe",),
    }

    async def collection(self, job: Job) -> Kind:
        return self.kind

    async def marked(self, job: Job) -> list[str]:
        """The ids of the objects that carry the job's token."""
        raise NotImplementedError

    async def body(self, job: Job, values: JsonMap) -> JsonMap:
        """The fields for some or all of the wanted properties."""
        return dict(await to_wire(job.cloud, self.fields, values))

    async def send(self, job: Job, body: JsonMap) -> JsonMap:
        """Adds the token to the body, and makes the object."""
        raise NotImplementedError

    async def furnish(self, job: Job) -> None:
        """Sets what a service takes only in calls of its own."""

    def name(self, job: Job) -> str:
        stem, _, suffix = physical_name(job.call).rpartition("-")
        return str(job.want.get("name") or f"{stem[: self.longest_made_name - len(suffix) - 1]}-{suffix}")

    async def find(self, call: Call) -> Sequence[str]:
        from stoker_openstack.login import NoCloud

        try:
            return await self.marked(await start(call))
        except NoCloud:
            if await call.host.credentials(call):
                raise
            return ()  # or a stack that failed for want of a cloud could never be deleted

    async def real(self, job: Job) -> JsonMap:
        try:
            return await job.cloud.get(await self.collection(job), job.id)
        except Missing:
            raise Gone(f"The {self.kind.label} {job.id} no longer exists.") from None

    async def living(self, job: Job) -> JsonMap:
        """To a check, an object in error is as good as gone: the next update replaces it."""
        real = await self.real(job)
        try:
            self.refuse_dead(real)
        except ActionFailed as error:
            raise Gone(str(error)) from None
        return real

    async def make(self, job: Job) -> None:
        if not job.id and job.resumed:
            job.id = next(iter(await self.marked(job)), "")
        if job.id:
            return
        named = {"name": self.name(job)} if "name" in self.schema.properties else {}
        body = await self.body(job, job.want | named)
        try:
            job.id = (await self.send(job, body))["id"]
        except Unsure as error:
            # Ending the attempt, instead of backing off within it, has Stoker look for a late twin.
            raise ActionFailed(str(error), retry=True) from None

    async def settle(self, job: Job) -> None:
        self.judge(await self.real(job))

    def judge(self, real: JsonMap) -> None:
        self.refuse_dead(real)
        if real.get(self.status_field) in self.working:
            raise Later

    def refuse_dead(self, real: JsonMap) -> None:
        if (status := real.get(self.status_field)) in self.dead:
            cause = real.get("fault", {}).get("message")
            raise ActionFailed(
                f"The {self.kind.label} is in status {status}" + (f": {cause}" if cause else ".")
            )

    async def check_alive(self, job: Job) -> None:
        status = (await self.real(job)).get(self.status_field)
        if status in self.dead:
            raise NeedsReplacement
        if status in self.working:
            raise Later

    async def amend(self, job: Job) -> None:
        changed = [key for key in self.schema.properties if job.changed(key)]
        body = await self.body(job, {key: job.want[key] for key in changed if key in job.want})
        for key in changed:
            field = self.fields.get(key, Field(key))
            if field is None or field.name in body:
                continue
            if key in self.cleared:
                body[field.name] = self.cleared[key]
            elif self.schema.properties[key].kind == "list" and key not in self.kept:
                body[field.name] = []
        if "name" in changed:
            body["name"] = self.name(job)
        if body := await self.amended(job, body):
            await job.cloud.change(await self.collection(job), job.id, body)

    async def amended(self, job: Job, body: JsonMap) -> JsonMap:
        """The last word on an update's body."""
        return body

    async def remove(self, job: Job) -> None:
        try:
            await job.cloud.remove(await self.collection(job), job.id)
        except Missing:
            return  # its parent is gone

    async def vanish(self, job: Job) -> None:
        """Waits for the end of a delete that the service carries out later."""

    async def observe(self, job: Job) -> None:
        """Reads only what an update can set right, so that converging never replaces a living object."""
        real = await self.living(job)
        observed = job.notes["observed"] = {}
        for key, value in job.want.items():
            shape, field = self.schema.properties.get(key), self.fields.get(key, Field(key))
            if shape and shape.on_change == "in_place" and field and field.name in real:
                as_asked = await self.holds(job, key, real[field.name])
                observed[key] = value if as_asked else from_wire(self.fields, shape, real[field.name], key)
        observed.update(await self.observe_more(job, real))

    async def holds(self, job: Job, key: str, real: Json) -> bool:
        if key == "name" and not job.want[key]:
            return True
        try:
            asked = await to_wire(job.cloud, self.fields, job.want[key], key)
        except Missing:
            return True  # a name that has changed since says nothing about this object
        return covers(real, asked)

    async def observe_more(self, job: Job, real: JsonMap) -> JsonMap:
        return {}

    async def attributes(self, job: Job) -> JsonMap:
        real = await self.real(job)
        plain = {key: real.get(key) for key in self.schema.attributes}
        return plain | {"show": real} | await self.derived(job, real)

    async def derived(self, job: Job, real: JsonMap) -> JsonMap:
        """The attributes that are not simply fields of the object."""
        return {}
