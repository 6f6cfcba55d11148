"""An action as a list of stages, each of which is safe to repeat.

A stage that must wait raises `Later`. The checkpoint names that stage, so any executor can go on from it,
and no back-off ever holds a thread.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from stoker_hot.values import JsonMap, same
from stoker_openstack.errors import Busy
from stoker_resources.contract import ActionFailed, Call, Checkpoint, Done, ResourceType, Step
from stoker_resources.naming import derived_id

if TYPE_CHECKING:
    from stoker_openstack.client import Cloud

BACK_OFF_SECONDS = (0.5, 1, 2, 4, 8, 16, 30)
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.5, 10.0


class Later(Exception):
    """The cloud is still working."""


class Job:
    """One half of an action, and what it carries to the next."""

    def __init__(self, call: Call, cloud: "Cloud", at: Checkpoint | None = None) -> None:
        state = at.state if at else {}
        self.call, self.cloud = call, cloud
        self.want, self.had = call.properties, call.previous or {}
        self.id: str = (at and at.physical_id) or call.physical_id or ""
        self.resumed = at is not None or call.attempt > 1
        self.notes: JsonMap = dict(state.get("notes", {}))
        self.data: JsonMap = dict(state.get("data", call.data))
        self.mark = f"stoker:{call.token}"

    @property
    def lineage(self) -> str:
        """What all generations of the resource share, so that one knows its own replacement."""
        return f"stoker-of:{derived_id(self.call.stack_id, self.call.name)[-12:]}"

    def changed(self, *names: str) -> bool:
        return any(not same(self.had.get(name), self.want.get(name)) for name in names)

    def first_time(self, note: str) -> bool:
        """True until a checkpoint has recorded that this was asked."""
        first = note not in self.notes
        self.notes[note] = True
        return first


async def start(call: Call, at: Checkpoint | None = None) -> Job:
    from stoker_openstack.client import cloud_for

    return Job(call, await cloud_for(call), at)


Plans: TypeAlias = Mapping[str, Sequence[str]]


class Staged(ResourceType):
    plans: ClassVar[Plans] = {}
    """For each verb, the names of the methods that are its stages. Checkpoints store these names."""

    async def attributes(self, job: Job) -> JsonMap:
        return {}

    async def poll(self, call: Call, at: Checkpoint | None) -> Step:
        return await self._follow(call.verb, call, at)

    async def _follow(self, verb: str, call: Call, at: Checkpoint | None = None) -> Step:
        state = at.state if at else {}
        verb = state.get("verb", verb)
        if verb not in self.plans:
            return Done()
        job = await start(call, at)
        plan = [*self.plans[verb], "_report"]
        for name in plan[plan.index(state.get("stage", plan[0])) :]:
            counts = state if name == state.get("stage") else {}
            waits, refusals = counts.get("waits", 0), counts.get("refusals", 0)
            try:
                if name == "_report":
                    return await self._report(verb, job)
                await getattr(self, name)(job)
                continue
            except Later:
                delay = min(_FIRST_POLL_SECONDS * 1.3 ** min(waits, 20), _LONGEST_POLL_SECONDS)
                waits, refusals = waits + 1, 0
            except Busy as error:
                if refusals == len(BACK_OFF_SECONDS):
                    raise ActionFailed(str(error), physical_id=job.id or None) from None
                delay, refusals = BACK_OFF_SECONDS[refusals], refusals + 1
            except ActionFailed as error:
                error.physical_id = job.id or None
                raise
            place = {"verb": verb, "stage": name, "waits": waits, "refusals": refusals}
            return Checkpoint(place | {"notes": job.notes, "data": job.data}, job.id or None, delay)
        raise AssertionError("every plan ends with a report")

    async def _report(self, verb: str, job: Job) -> Done:
        describes = verb not in ("delete", "delete_snapshot", "prepare_replace", "snapshot")
        attributes = await self.attributes(job) if describes else None
        return Done(job.id or None, attributes, job.data, job.notes.get("observed"))

    async def create(self, call: Call) -> Step:
        return await self._follow("create", call)

    async def update(self, call: Call) -> Step:
        return await self._follow("update", call)

    async def delete(self, call: Call) -> Step:
        return await self._follow("delete", call) if call.physical_id else Done()

    async def read(self, call: Call) -> Step:
        return await self._follow("read", call)

    async def adopt(self, call: Call) -> Step:
        return await self._follow("adopt" if "adopt" in self.plans else "read", call)

    async def suspend(self, call: Call) -> Step:
        return await self._follow("suspend", call)

    async def resume(self, call: Call) -> Step:
        return await self._follow("resume", call)

    async def snapshot(self, call: Call) -> Step:
        return await self._follow("snapshot", call)

    async def delete_snapshot(self, call: Call) -> Step:
        return await self._follow("delete_snapshot", call)

    async def prepare_replace(self, call: Call) -> Step:
        return await self._follow("prepare_replace", call) if call.physical_id else Done()

    async def undo_prepare(self, call: Call) -> Step:
        return await self._follow("undo_prepare", call) if call.physical_id else Done()
