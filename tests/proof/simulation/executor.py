"""A simulated executor process, which runs the real service loops and can fail around each call and write."""

import asyncio

from stoker_executor.backlog import Backlog, ConcurrencyLimits
from stoker_executor.context import ExecutorContext
from stoker_executor.lease_session import DEADLINE_GRACE_SECONDS, OVERDUE_SECONDS, LeaseSession
from stoker_executor.recorder import Fenced
from stoker_executor.service import serve
from stoker_resources.contract import ActionFailed, Gone, NeedsReplacement
from stoker_runtime.settings import Settings
from tests.proof.simulation.bus import SimulatedConsumer
from tests.proof.simulation.clock import Process
from tests.proof.simulation.model.executor_store import ModelExecutorStore
from tests.proof.simulation.provider import RESOURCE_TYPES

LEASE_SECONDS = 5
SLOWEST_REQUEST_SECONDS = 30
"""Less than the delay of the orphan sweep, which misses a duplicate that a slower request makes."""
_FAULTS = ("is killed",) * 3 + ("freezes",) * 2 + ("is stopped",)
_SETTINGS = Settings()


class SimulatedExecutor(Process):
    """One executor process."""

    def __init__(self, cluster):
        super().__init__(cluster.clock)
        self.cluster, self.consumer = cluster, SimulatedConsumer()
        self.heartbeat = None
        """The heartbeat of the current lease."""
        self._stop = asyncio.Event()
        self._context = ExecutorContext(
            settings=_SETTINGS,
            store=_FaultyStore(self),
            bus=cluster.bus,
            consumer=self.consumer,
            types=RESOURCE_TYPES,
            backlog=Backlog(ConcurrencyLimits(_SETTINGS.executor_capacity, _SETTINGS.project_limit)),
            clock=cluster.clock,
        )
        self.start(serve(self._context, self._open_session, self._stop), on_error=cluster.fail)

    async def _open_session(self):
        self.heartbeat = heartbeat = _Heartbeat(self.cluster.tables.open_lease("executor"))
        return LeaseSession(self._context, heartbeat, _Host(self, heartbeat), f"executor-{heartbeat.lease}")

    async def fault_window(self, window):
        """Maybe inject a fault here, and then yield so that a kill or a freeze takes effect at once."""
        if self.maybe_inject_fault(window):
            await asyncio.sleep(0)

    def maybe_inject_fault(self, window):
        """Kill, freeze or stop the executor if the seed says so, and return whether that happened."""
        cluster, lease = self.cluster, self.heartbeat.row
        if lease.expires_at is not None or not cluster.draw_executor_fault():
            return False
        fault = cluster.choice(_FAULTS)
        cluster.count_and_log(f"fault: an executor {fault}", f"executor-{lease.id}", window)
        cluster.count(f"window: {window}")
        lease.expires_at = self.clock.now + LEASE_SECONDS - cluster.random()
        if fault == "is stopped":
            self._stop.set()
        else:
            self.frozen = True
        if fault == "freezes":
            seconds = cluster.choice((3, 8, 15, 150)) * (0.5 + cluster.random())
            self.clock.call_later(seconds, self._end_freeze)
        else:
            cluster.replace_executor(self)
        cluster.resync_within(1)
        return True

    def _end_freeze(self):
        """Continue after a freeze: renew the lease, or notice soon that it has expired."""
        self.unfreeze()
        heartbeat = self.heartbeat
        if heartbeat.row.has_expired(self.clock.now):
            self.cluster.count_and_log("state: an executor wakes after its lease", heartbeat.lease)
            heartbeat.lease_lost = True
            self.call_later(0.5 * self.cluster.random(), heartbeat.loss_noticed.set)
        else:
            heartbeat.row.expires_at = None
        self.cluster.resync_within(1)


class _Heartbeat:
    """Stands for `stoker_executor.heartbeat.Heartbeat`, which runs in a thread."""

    connection_count = 1

    def __init__(self, row):
        self.row, self.lease = row, row.id
        self.lease_lost = False
        self.resync_requested, self.loss_noticed = asyncio.Event(), asyncio.Event()
        self.wait_until_lost = self.loss_noticed.wait

    def check_lease(self):
        if self.lease_lost:
            raise Fenced

    def start(self):
        """Do nothing: the model's lease stays valid until a fault sets its expiry."""

    def stop(self):
        """Do nothing: only a fault ends a session, and that fault has set the expiry."""


class _Host:
    """The types' `Host`, through which they reach the simulated provider."""

    def __init__(self, executor, heartbeat):
        self.cluster, self._executor, self._heartbeat = executor.cluster, executor, heartbeat

    def signal_url(self, call):
        return f"signal/{call.resource_id}"

    async def call_provider(self, method, kind, call):
        """Send a request over a network that may be slow. The request arrives even if the executor dies."""
        cluster, executor = self.cluster, self._executor
        if cluster.faults.executor_faults:
            await executor.fault_window("before an outside call")
        slow = not self._heartbeat.lease_lost and cluster.chance(cluster.faults.slow_requests)
        if slow:
            cluster.count_and_log("provider: a request is held up", method, call.physical_id or call.name)
        delay = cluster.random() * (SLOWEST_REQUEST_SECONDS if slow else 0.05)
        response = executor.call_remote(delay, self._handle_request, method, kind, call, slow)
        if slow:
            executor.maybe_inject_fault("with a request on its way")
        return await response

    def _handle_request(self, method, kind, call, slow):
        late = slow or self._heartbeat.row.expires_at is not None
        try:
            result = self.cluster.trees[call.root_id].provider.handle_request(method, kind, call, late)
        except (ActionFailed, Gone, NeedsReplacement) as error:
            result = error
        self._executor.maybe_inject_fault("after an outside call")
        return result


class _FaultyStore(ModelExecutorStore):
    """Adds delays and faults to the model, and lets a resync wait until it would find something."""

    def __init__(self, executor):
        super().__init__(executor.cluster.tables)
        self._executor, self._cluster = executor, executor.cluster

    async def count_peers(self, pools):
        """Begin a resync, of which this is the first call."""
        await self._cluster.wait_until(self._resync_matters)
        return await super().count_peers(pools)

    def _resync_matters(self):
        lease, cutoff = self._executor.heartbeat.lease, self._clock.now - DEADLINE_GRACE_SECONDS
        return any(
            row.cancelled or row.deadline < cutoff
            if row.lease == lease
            else self.is_overdue(row, OVERDUE_SECONDS)
            for row in self.tables.attempts()
        )

    async def commit(self, write, *arguments):
        cluster = self._cluster
        if cluster.faults.executor_faults:
            await self._executor.fault_window("before a claim" if write == self._claim else "before a write")
        return await self._executor.call_remote(0.02 * cluster.random(), self._commit, write, arguments)

    def _commit(self, write, arguments):
        cluster, result = self._cluster, write(*arguments)
        cluster.resync_within(1)
        if write in (self._save, self._park, self.end_attempts) and len(result) < len(arguments[1]):
            cluster.count_and_log("state: an executor's write is fenced", arguments[0])
        elif write == self._queue_sweeps:
            cluster.count_and_log("state: a dropped create queues its own sweep")
        elif write == self._end_lease:
            cluster.notify_executors()
        elif write is setattr:
            cluster.count("state: a suspect runs in isolation")
        self._executor.maybe_inject_fault("after a claim" if write == self._claim else "after a commit")
        if cluster.chance(cluster.faults.lost_replies):
            cluster.count_and_log("fault: an executor loses the answer to its commit", write.__name__)
            return ConnectionResetError()
        return result
