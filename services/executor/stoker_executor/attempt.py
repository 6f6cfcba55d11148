"""The run of one attempt, from its claim to its ending.

It knows a plug-in, a `Journal` and the event loop's timers, and neither SQL nor Kafka, so a simulator
can drive this very code on a virtual clock.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from stoker_converge.messages import Outcome
from stoker_executor.isolation import Isolation
from stoker_executor.journal import Fenced, Journal
from stoker_executor.plugins import Crashed, checked_ids, checked_step, enter
from stoker_resources.contract import (
    ActionFailed,
    Call,
    Checkpoint,
    Done,
    Gone,
    Host,
    NeedsReplacement,
    ResourceType,
    Step,
)
from stoker_store.work import Attempt, Ending, RetryPolicy

T = TypeVar("T")
Stop = Literal["cancelled", "timed out"]

CALL_GRACE_SECONDS = 1.0
"""A call that is under way gets this long to answer a stop, since one that is cut off leaves doubt."""
CANCEL_SECONDS = 30.0
ISOLATED_CALLS = 3
"""A resumed killer strikes in its find, its start or its first poll."""
_UNDECIDED = Checkpoint(delay=5.0)
_FOUND = {"stoker:found": True}
"""The state of a checkpoint that holds only the id which a failed create reported."""


@dataclass(slots=True)
class Workshop:
    """What all the runs under one lease share."""

    name: str
    types: Mapping[str, ResourceType]
    journal: Journal
    host: Host
    clock: Callable[[], float]
    policy: RetryPolicy = field(default_factory=RetryPolicy)
    isolation: Isolation = field(init=False)

    def __post_init__(self) -> None:
        self.isolation = Isolation(self.journal)


class _Stopped(Exception):
    pass


class Run:
    """`run` is the body of a task. Cancelling that task drops the attempt without an ending."""

    def __init__(self, shop: Workshop, attempt: Attempt) -> None:
        self.attempt = attempt
        self._shop = shop
        self._plugin: ResourceType
        self._physical_id = attempt.task.physical_id
        self._checkpoint = attempt.checkpoint
        self._unsure = attempt.unsure
        self._unrecorded = False
        """This attempt may have made an object that no stored row names."""
        self._isolated = ISOLATED_CALLS if attempt.suspect else 0
        self._stop: Stop | None = "cancelled" if attempt.cancelled else None
        self._waiting: tuple[asyncio.Timeout, float] | None = None
        if attempt.checkpoint is not None and attempt.checkpoint.physical_id is not None:
            self._physical_id = attempt.checkpoint.physical_id

    @property
    def resting(self) -> bool:
        """It is between two polls, so dropping it loses nothing."""
        return self._waiting is not None and not self._waiting[1]

    def stop(self, why: Stop) -> None:
        """Ends the action early, with an outcome."""
        if self._stop is None:
            self._stop = why
            if self._waiting is not None:
                limit, grace = self._waiting
                limit.reschedule(asyncio.get_running_loop().time() + grace)

    async def run(self) -> Ending | None:
        """Returns what it stored; None if the attempt was parked or fenced."""
        try:
            ending = await self._decide()
            if ending is not None:
                await self._shop.journal.end(ending)
            self._unrecorded = False
            return ending
        except Fenced:
            return None
        finally:
            if self._unrecorded:
                self._shop.journal.stray(self.attempt)

    async def _decide(self) -> Ending | None:
        task = self.attempt.task
        if task.type not in self._shop.types:
            return self._ending("failed", f"the type {task.type} is not installed on {self._shop.name}")
        self._plugin = self._shop.types[task.type]
        if self._shop.clock() > self.attempt.deadline:
            self.stop("timed out")
        try:
            done = await self._act()
        except _Stopped:
            await self._cancel()
            if self._stop == "cancelled":
                return self._ending("cancelled", "the action was cancelled")
            return self._ending("failed", "the action timed out")
        except (ActionFailed, Gone, NeedsReplacement) as error:
            return self._after_error(error)
        if done is None:
            return None
        return self._ending("done", attributes=done.attributes, data=done.data, observed=done.observed)

    async def _act(self) -> Done | None:
        if self.attempt.task.verb == "sweep":
            return await self._sweep()
        stored = repr(self._checkpoint and (self._checkpoint.state, self._checkpoint.physical_id))
        if self._checkpoint is None or self._checkpoint.state == _FOUND:
            step = await self._start()
        else:
            step = await self._step(self._plugin.poll, self._checkpoint)
        while isinstance(step, Checkpoint):
            self._checkpoint = step = replace(step, physical_id=self._physical_id)
            if step.channel is not None and self._stop is None:
                await self._shop.journal.park(self.attempt, step)
                return None
            # By text, because a type may hand back the very map that it was given, changed.
            if (latest := repr((step.state, step.physical_id))) != stored:
                await self._shop.journal.save(self.attempt, step)
                stored, self._unrecorded = latest, False
            await self._wait(0, asyncio.sleep, step.delay)
            step = await self._step(self._plugin.poll, step)
        return step

    async def _start(self) -> Step:
        task = self.attempt.task
        if task.verb == "create":
            return await self._create()
        if task.verb == "delete" and (task.orphaned or self._physical_id is None):
            found = await self._find()
            if self._physical_id is None:
                if not found:
                    return Done()
                self._physical_id = found[0]
            await self._delete_twins(found, spare=[self._physical_id])
        return await self._step(getattr(self._plugin, task.verb))

    async def _create(self) -> Step:
        method = self._plugin.create
        if self._checkpoint is not None:
            method = self._plugin.recover
        elif self._unsure and (found := await self._find()):
            method, self._physical_id = self._plugin.recover, found[0]
        if self._stop is not None:
            raise _Stopped
        self._unrecorded = True
        return await self._step(method)

    async def _sweep(self) -> Done | None:
        spare = [self.attempt.task.physical_id]
        if self.attempt.task_id < 0:
            kept = await self._shop.journal.kept(self.attempt)
            if kept == "undecided":
                await self._shop.journal.park(self.attempt, _UNDECIDED)
                return None
            if not isinstance(kept, list):
                return Done()
            spare = [*kept]
        await self._delete_twins(await self._find(), spare)
        return Done()

    async def _delete_twins(self, found: list[str], spare: Collection[str | None]) -> None:
        """It stores no checkpoints, because the next attempt would find the same twins."""
        for twin in found:
            if twin in spare:
                continue
            # What is stored describes the kept object, and must not lead the type to that one.
            call = replace(self._call(), verb="delete", physical_id=twin, attributes={}, data={})
            try:
                step = checked_step(await self._invoke(self._plugin.delete, call))
                while isinstance(step, Checkpoint):
                    await self._wait(0, asyncio.sleep, min(step.delay, 1) if step.channel else step.delay)
                    call.now = self._shop.clock()
                    step = checked_step(await self._invoke(self._plugin.poll, call, step))
            except Gone:
                continue
            except ActionFailed as error:
                error.physical_id = None
                raise

    async def _find(self) -> list[str]:
        try:
            return checked_ids(await self._invoke(self._plugin.find, self._call()))
        except Gone:
            return []

    async def _cancel(self) -> None:
        at = self._checkpoint
        if at is not None and at.state != _FOUND and self.attempt.task.verb != "sweep":
            self._shop.journal.check()
            with suppress(ActionFailed, Gone, NeedsReplacement, TimeoutError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await enter(self._plugin.cancel, self._call(), at)

    async def _step(self, method: Callable[..., Awaitable[Step]], *more: object) -> Step:
        step = checked_step(await self._invoke(method, self._call(), *more))
        if step.physical_id is not None:
            self._physical_id = step.physical_id
        return step

    async def _invoke(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        if self._stop is not None:
            raise _Stopped
        if not self._isolated:
            return await self._enter(method, *arguments)
        self._isolated -= 1
        try:
            async with self._shop.isolation.turn(self.attempt):
                return await self._enter(method, *arguments)
        finally:
            if not _dropped():
                await self._shop.isolation.acquit(self.attempt)

    async def _enter(self, method: Callable[..., Awaitable[T]], *arguments: object) -> T:
        self._shop.journal.check()
        try:
            return await self._wait(CALL_GRACE_SECONDS, enter, method, *arguments)
        except _Stopped:
            self._unsure = True
            raise
        except (asyncio.CancelledError, ActionFailed) as error:
            if _dropped():  # Whatever the plug-in made of it, it is no failure of the resource.
                raise asyncio.CancelledError from None
            if isinstance(error, ActionFailed):
                raise
            raise Crashed("the type raised CancelledError") from None

    async def _wait(self, grace: float, function: Callable[..., Awaitable[T]], *arguments: object) -> T:
        """Awaits something that `stop` may cut off after `grace` seconds. Writes never are."""
        if self._stop is not None:
            raise _Stopped
        try:
            async with asyncio.timeout(None) as limit:
                self._waiting = limit, grace
                return await function(*arguments)
        except TimeoutError:
            raise _Stopped from None
        finally:
            self._waiting = None

    def _after_error(self, error: ActionFailed | Gone | NeedsReplacement) -> Ending:
        verb = self.attempt.task.verb
        if isinstance(error, Gone):
            if verb in ("delete", "delete_snapshot"):
                return self._ending("done")
            return self._ending("gone" if verb == "read" else "failed", str(error) or "the object is gone")
        if isinstance(error, NeedsReplacement):
            return self._ending("replace" if verb == "update" else "failed", str(error))
        if isinstance(error.physical_id, str):
            self._physical_id = error.physical_id
        if isinstance(error, Crashed) or (error.retry and self._checkpoint is None):
            self._unsure = True
        return self._retry(error) if error.retry else self._ending("failed", str(error))

    def _retry(self, error: ActionFailed) -> Ending:
        attempt, policy = self.attempt, self._shop.policy
        if self._stop == "cancelled":
            return self._ending("cancelled", str(error))
        if attempt.failures >= policy.failures:
            return self._ending("failed", f"{error} (tried {attempt.failures + 1} times)")
        checkpoint = self._checkpoint
        if checkpoint is None and attempt.task.verb == "create" and isinstance(error.physical_id, str):
            checkpoint = Checkpoint(dict(_FOUND), error.physical_id)
        ending = self._ending("retry", str(error))
        ending.delay = policy.delay(attempt.failures, attempt.task_id)
        ending.next = replace(
            attempt,
            number=attempt.number + 1,
            failures=attempt.failures + 1,
            checkpoint=checkpoint,
            unsure=self._unsure,
        )
        return ending

    def _ending(self, kind: Any, reason: str = "", **results: Any) -> Ending:
        attempt, task = self.attempt, self.attempt.task
        outcome = Outcome(
            task.id, task.resource_id, attempt.number, kind, reason, self._physical_id, **results
        )
        outcome.unsure, outcome.executor = self._unsure, self._shop.name
        return Ending(attempt, outcome)

    def _call(self) -> Call:
        attempt, task = self.attempt, self.attempt.task
        return Call(
            verb=task.verb,
            token=task.token,
            action_id=f"{task.token[:24]}{task.id:012x}",
            project=attempt.project,
            root_id=attempt.root_id,
            resource_id=task.resource_id,
            stack_id=task.stack_id,
            stack_name=task.stack_name,
            name=task.name,
            properties=task.properties,
            host=self._shop.host,
            now=self._shop.clock(),
            previous=task.previous,
            physical_id=self._physical_id,
            attributes=task.attributes,
            data=task.data,
            metadata=task.metadata,
            attempt=attempt.number,
            asked=task.asked,
        )


def _dropped() -> bool:
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0
