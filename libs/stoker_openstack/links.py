"""The shared part of the types that only join two objects, and so have no field for a token."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.stages import Job, Later, Plans, Staged, start
from stoker_resources.contract import ActionFailed, Call, Checkpoint


class Link(Staged):
    """A checkpoint first records that the link was absent. One that exists after that is ours."""

    plans: ClassVar[Plans] = {"create": ("note_absence", "join"), "delete": ("part",), "read": ("observe",)}

    async def existing(self, job: Job) -> JsonMap | None:
        raise NotImplementedError

    async def join(self, job: Job) -> None:
        """Makes the link unless it exists, and sets the id once it is whole."""
        raise NotImplementedError

    async def part(self, job: Job) -> None:
        raise NotImplementedError

    async def note_absence(self, job: Job) -> None:
        if "absent" in job.notes:
            return
        if await self.existing(job):
            raise ActionFailed(
                f"What this {self.schema.name} asks for exists already, outside this resource."
            )
        job.notes["absent"] = True
        raise Later

    async def cancel(self, call: Call, at: Checkpoint) -> None:
        job = await start(call, at)
        if call.verb == "create" and "absent" in job.notes:
            try:
                await self.part(job)
            except Later:
                return

    async def attributes(self, job: Job) -> JsonMap:
        return {"show": await self.existing(job)}
