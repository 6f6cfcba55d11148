"""A simulated executor, which runs the real `AttemptRunner` and can fail around each call and each write."""

import asyncio

from stoker_executor.attempt_runner import AttemptRunner, RunContext
from stoker_executor.recorder import Fenced
from stoker_resources.contract import ActionFailed, Gone, NeedsReplacement
from tests.proof.simulation.clock import Process
from tests.proof.simulation.provider import RESOURCE_TYPES

LEASE_SECONDS = 5
SLOWEST_REQUEST_SECONDS = 30
"""Less than the delay of the orphan sweep, which misses a duplicate that a slower request makes."""
_FAULTS = ("is killed",) * 3 + ("freezes",) * 2 + ("is stopped",)


class SimulatedExecutor(Process):
    """An executor under one lease. It is also its runners' `AttemptRecorder` and its types' `Host`."""

    def __init__(self, cluster, name):
        super().__init__(cluster.clock)
        self.cluster, self.name = cluster, name
        self.lease_expires_at = None
        """None while the executor renews its lease."""
        self.lease_ended = False
        self.dead = False
        self.suspect = None
        """The key of the attempt that is running in isolation."""
        self._knows_lease_is_lost = False
        self._running = {}
        """The runner and the asyncio task of each claimed attempt, by the attempt's key."""
        self._context = RunContext(
            executor_name=name, types=RESOURCE_TYPES, recorder=self, host=self, clock=self.time
        )

    def claim(self, store, task_id):
        """Start the task's attempt, if this executor is healthy and the attempt is free and due."""
        if self.lease_expires_at is None and (attempt := store.claim(self, task_id)):
            runner = AttemptRunner(self._context, attempt)
            self._running[attempt.key] = runner, self.create_task(self._run_attempt(runner))

    async def _run_attempt(self, runner):
        key = runner.attempt.key
        try:
            await self._fault_window("after a claim")
            await runner.run()
        except Exception as error:
            self.clock.call_later(0, _raise, error)  # Outside the asyncio task, the error ends the run.
        finally:
            if key in self._running and self._running[key][0] is runner:
                del self._running[key]

    def resync(self):
        """Stop the attempts that are cancelled or overdue.

        Call this on the executor's own event loop, because stopping an attempt moves an asyncio timer.
        """
        for (root_id, task_id), (runner, _) in self._running.items():
            row = self.cluster.trees[root_id].store.attempts.get(task_id)
            if row is not None and row.executor is self:
                runner.attempt.deadline = row.deadline
                if row.cancelled or row.deadline + 2 <= self.clock.now:
                    runner.stop("cancelled" if row.cancelled else "timed out")

    # Faults

    async def _fault_window(self, window):
        """Maybe inject a fault here, and then yield so that a kill or a freeze takes effect at once."""
        if self._maybe_inject_fault(window):
            await asyncio.sleep(0)

    def _maybe_inject_fault(self, window):
        """Kill, freeze or stop the executor if the seed says so, and return whether that happened."""
        cluster = self.cluster
        if self.lease_expires_at is not None or not cluster.draw_executor_fault():
            return False
        fault = cluster.choice(_FAULTS)
        cluster.count_and_log(f"fault: an executor {fault}", self.name, window)
        cluster.count(f"window: {window}")
        self.lease_expires_at = self.clock.now + LEASE_SECONDS - cluster.random()
        if fault == "freezes":
            self.frozen = True
            seconds = cluster.choice((3, 8, 15, 150)) * (0.5 + cluster.random())
            self.clock.call_later(seconds, self._end_freeze)
        elif fault == "is stopped":
            self.clock.call_later(0.03 * cluster.random(), self._drain)
        else:
            self.dead = True
            self.abandon_attempts()
            cluster.replace_executor(self)
        cluster.resync_within(1)
        return True

    def _end_freeze(self):
        """Continue after a freeze: renew the lease, or drain soon if the lease has expired."""
        self.unfreeze()
        if self.clock.now < self.lease_expires_at:
            self.lease_expires_at = None
        else:
            self.cluster.count_and_log("state: an executor wakes after its lease", self.name)
            self._knows_lease_is_lost = True
            self.clock.call_later(0.5 * self.cluster.random(), self._drain)
        self.cluster.resync_within(1)

    def _drain(self):
        """End the lease, and release this executor's attempts to other executors."""
        self.abandon_attempts()
        self.lease_ended = True
        for tree in self.cluster.trees.values():
            tree.store.release(tree.store.claimed_by(self))
        self.cluster.replace_executor(self)
        self.cluster.resync_within(0.02)

    def abandon_attempts(self):
        for _, task in self._running.values():
            task.cancel()

    # Host

    def signal_url(self, call):
        return f"signal/{call.resource_id}"

    async def call_provider(self, method, kind, call):
        """Send a request over a network that may be slow. The request arrives even if the executor dies."""
        cluster = self.cluster
        if cluster.faults.executor_faults:
            await self._fault_window("before an outside call")
        slow = not self._knows_lease_is_lost and cluster.chance(cluster.faults.slow_requests)
        if slow:
            cluster.count_and_log("provider: a request is held up", method, call.physical_id or call.name)
        response = self.create_future()
        delay = cluster.random() * (SLOWEST_REQUEST_SECONDS if slow else 0.05)
        self.clock.call_later(delay, self._deliver_request, response, method, kind, call, slow)
        if slow:
            self._maybe_inject_fault("with a request on its way")
        return await response

    def _deliver_request(self, response, method, kind, call, slow):
        late = slow or self.lease_expires_at is not None
        try:
            result = self.cluster.trees[call.root_id].provider.handle_request(method, kind, call, late)
        except (ActionFailed, Gone, NeedsReplacement) as error:
            if not response.done():
                response.set_exception(error)
        else:
            if not response.done():
                response.set_result(result)
        self._maybe_inject_fault("after an outside call")

    # AttemptRecorder

    def _store_of(self, attempt):
        return self.cluster.trees[attempt.root_id].store

    def check_lease(self):
        if self._knows_lease_is_lost:
            raise Fenced

    async def _fenced_write(self, write, *arguments):
        """Call one of the store's fenced writes, and raise `Fenced` if the store refuses the write."""
        if self.cluster.faults.executor_faults:
            await self._fault_window("before a write")
        if not write(self, *arguments):
            self.cluster.count_and_log("state: an executor's write is fenced", self.name)
            raise Fenced
        self.cluster.resync_within(1)
        if self.cluster.faults.executor_faults:
            await self._fault_window("after a commit, before its message")

    async def save_checkpoint(self, attempt, checkpoint):
        await self._fenced_write(self._store_of(attempt).save_checkpoint, attempt, checkpoint)

    async def park(self, attempt, checkpoint):
        await self._fenced_write(self._store_of(attempt).park, attempt, checkpoint)

    async def end(self, ending):
        await self._fenced_write(self._store_of(ending.attempt).end, ending)
        self.cluster.send_message(self.cluster.trees[ending.attempt.root_id].wake_planner)

    def queue_orphan_sweep(self, attempt):
        if not self.dead:
            self.cluster.count_and_log("state: a dropped create queues its own sweep", attempt.task.path)
            self._store_of(attempt).queue_orphan_sweep(attempt)
            self.cluster.resync_within(1)

    async def kept_objects(self, attempt):
        return self._store_of(attempt).kept_objects(attempt)

    async def set_suspect(self, suspect):
        self.cluster.count("state: a suspect runs in isolation")
        self.suspect = suspect


def _raise(error):
    raise error
