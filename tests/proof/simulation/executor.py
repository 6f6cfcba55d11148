"""An executor under one lease, around the real `Run`. It is that run's journal, and its plug-in's host."""

import asyncio

from stoker_executor.attempt_runner import AttemptRunner, RunContext
from stoker_executor.recorder import Fenced
from stoker_resources.contract import ActionFailed, Gone, NeedsReplacement
from tests.proof.simulation.clock import Process
from tests.proof.simulation.provider import PLUGINS

LEASE_SECONDS = 5
SLOWEST_REQUEST_SECONDS = 30
"""Less than the delay of the sweep for twins: the guarantee holds only for such requests."""
_FAULTS = ("is killed",) * 3 + ("freezes",) * 2 + ("is stopped",)


class Executor(Process):
    def __init__(self, world, name):
        super().__init__(world.clock)
        self.world, self.store, self.name = world, world.store, name
        self.runs = {}
        self.expires_at = None
        """Of its lease, once it has stopped renewing it."""
        self.ended = self.dead = self.lost = False
        self.accused = None
        self._shop = RunContext(executor_name=name, types=PLUGINS, recorder=self, host=self, clock=self.time)

    def take(self, task_ids):
        for task_id in task_ids:
            if self.expires_at is None and (attempt := self.store.claim(self, task_id)):
                run = AttemptRunner(self._shop, attempt)
                self.runs[task_id] = run, self.create_task(self._run(run))

    async def _run(self, run):
        try:
            await self._window("after a claim")
            await run.run()
        except Exception as error:
            self.clock.after(0, _throw, error)
        finally:
            if self.runs.get(run.attempt.task_id, (None,))[0] is run:
                del self.runs[run.attempt.task_id]

    def patrol(self):
        """In its own loop, since a stop moves a timer."""
        for task_id, (run, _) in self.runs.items():
            row = self.store.attempts.get(task_id)
            if row is not None and row.lease is self:
                run.attempt.deadline = row.deadline
                if row.cancelled or row.deadline + 2 <= self.clock.now:
                    run.stop("cancelled" if row.cancelled else "timed out")

    # Faults

    async def _window(self, where):
        if self._strike(where):
            await asyncio.sleep(0)

    def _strike(self, where):
        world = self.world
        if self.expires_at is not None or not world.executor_fault():
            return False
        fault = world.choice(_FAULTS)
        world.note(f"fault: an executor {fault}", self.name, where)
        world.count(f"window: {where}")
        self.expires_at = self.clock.now + LEASE_SECONDS - world.random()
        if fault == "freezes":
            self.frozen = True
            self.clock.after(world.choice((3, 8, 15, 150)) * (0.5 + world.random()), self._wake)
        elif fault == "is stopped":
            self.clock.after(0.03 * world.random(), self._resign)
        else:
            self.dead = True
            self.drop_runs()
            world.replace_executor(self)
        world.patrol_within(1)
        return True

    def _wake(self):
        self.thaw()
        if self.clock.now < self.expires_at:
            self.expires_at = None
        else:
            self.world.note("state: an executor wakes after its lease", self.name)
            self.lost = True
            self.clock.after(0.5 * self.world.random(), self._resign)
        self.world.patrol_within(1)

    def _resign(self):
        self.drop_runs()
        self.ended = True
        self.store.release(self.store.held_by(self))
        self.world.replace_executor(self)
        self.world.patrol_within(0.02)

    def drop_runs(self):
        for _, task in self.runs.values():
            task.cancel()

    # The host

    def signal_url(self, call):
        return f"signal/{call.resource_id}"

    async def request(self, method, kind, call):
        world = self.world
        if world.weather.executor_faults:
            await self._window("before an outside call")
        slow = not self.lost and world.chance(world.weather.slow_requests)
        if slow:
            world.note("provider: a request is held up", method, call.physical_id or call.name)
        answer = self.create_future()
        delay = world.random() * (SLOWEST_REQUEST_SECONDS if slow else 0.05)
        self.clock.after(delay, self._arrive, answer, method, kind, call, slow)
        if slow and not self.lost:
            self._strike("with a request on its way")
        return await answer

    def _arrive(self, answer, method, kind, call, slow):
        late = slow or self.expires_at is not None
        try:
            result = self.world.provider.serve(method, kind, call, late)
        except (ActionFailed, Gone, NeedsReplacement) as error:
            if not answer.done():
                answer.set_exception(error)
        else:
            if not answer.done():
                answer.set_result(result)
        self._strike("after an outside call")

    # The journal

    def check_lease(self):
        if self.lost:
            raise Fenced

    async def _write(self, write, *arguments):
        if self.world.weather.executor_faults:
            await self._window("before a write")
        if not write(self, *arguments):
            self.world.note("state: an executor's write is fenced", self.name)
            raise Fenced
        self.world.patrol_within(1)
        if self.world.weather.executor_faults:
            await self._window("after a commit, before its message")

    async def save_checkpoint(self, attempt, checkpoint):
        await self._write(self.store.save, attempt, checkpoint)

    async def park(self, attempt, checkpoint):
        await self._write(self.store.park, attempt, checkpoint)

    async def end(self, ending):
        await self._write(self.store.end, ending)
        self.world.send(self.world.poke_planner)

    def queue_orphan_sweep(self, attempt):
        if not self.dead:
            self.world.note("state: a dropped create queues its own sweep", attempt.task.path)
            self.store.queue_orphan_sweep(attempt)
            self.world.patrol_within(1)

    async def kept_objects(self, attempt):
        return self.store.kept(attempt)

    async def set_suspect(self, suspect):
        self.world.count("state: a suspect runs in isolation")
        self.accused = suspect


def _throw(error):
    raise error
