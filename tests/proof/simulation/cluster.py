"""Connects the simulated services, draws their faults, and models the reaper's loop."""

import asyncio
import logging
import threading
from collections import Counter
from random import Random

from stoker_reaper import decisions
from stoker_store.planner.quarantine import QUARANTINE_AFTER_LOSSES
from stoker_store.tasks.model import RetryPolicy
from tests.proof.guarantees import Guarantee, Violation
from tests.proof.simulation.bus import SimulatedBus
from tests.proof.simulation.clock import Clock
from tests.proof.simulation.executor import SimulatedExecutor
from tests.proof.simulation.model.executor_store import ModelExecutorStore
from tests.proof.simulation.model.tables import Tables
from tests.proof.simulation.planner import PlannerFault, SimulatedPlanner
from tests.proof.simulation.scenario import FaultProfile
from tests.proof.simulation.stalls import Stalls

MAX_EXECUTOR_FAULTS = 8
"""Fewer than the number of executors that a task may lose before it fails permanently."""
MAX_PLANNER_FAULTS = 12
_RETRY_POLICY = RetryPolicy()
_NEVER = float("inf")


class SimulatedCluster:
    """The state of one run: the clock, the services, the tables and the random numbers. Call `close`."""

    def __init__(self, scenario, trace=None):
        generator = Random(scenario.seed)
        self.random, self.choice = generator.random, generator.choice
        self.faults, self.trace = scenario.faults, trace
        self.coverage = Counter()
        """How often each case has occurred. A case is named `kind: description`."""
        self.clock = Clock()
        self.trees = {}
        """Every tree of every project, by the id of its root stack."""
        self.tables, self.bus, self.stalls = Tables(self.clock), SimulatedBus(self), Stalls(self)
        self.planners = [SimulatedPlanner(self)]
        """Every planner that has started. The last one receives the messages."""
        self.all_executors = [SimulatedExecutor(self), SimulatedExecutor(self)]
        """Every executor that has started, including those that have died."""
        self.executors = list(self.all_executors)
        """The two executors that receive messages."""
        self._executor_fault_count = self._planner_fault_count = 0
        self._resync_at, self._resync_timer = _NEVER, None
        self._reaper_down_until = 0
        self._waiting_calls = []
        """The condition and the future of each call to `wait_until`."""
        self._error_log = _ErrorLog(self)
        logging.getLogger().addHandler(self._error_log)

    def fail(self, error):
        """End the run with an error. Raised inside a service's task, the service would catch it."""
        self.clock.call_later(0, _raise, error)

    def chance(self, probability):
        """Return whether something with this probability happens. Zero draws no random number."""
        return probability and self.random() < probability

    def observed(self, root_id, physical_id):
        """Return the properties that a read reports. Only a change by hand counts as drift."""
        obj = self.trees[root_id].provider.objects[physical_id]
        return {"value": obj.value} if obj.changed_by_hand else None

    # Coverage and the trace

    def count(self, case):
        self.coverage[case] += 1

    def count_and_log(self, case, *details):
        self.count(case)
        self.log(case + " {}" * len(details), *details)

    def log(self, pattern, *details):
        """Add a line to the trace, if this run keeps a trace."""
        if self.trace is not None:
            self.trace.append(f"{self.clock.now:9.3f}  {pattern.format(*details)}")

    # Faults

    def stop_faults(self):
        """Inject no more faults, and let the provider finish the actions that hang."""
        self.log("the faults stop")
        self.faults = FaultProfile(ignores_tokens=self.faults.ignores_tokens)
        for tree in self.trees.values():
            tree.provider.finish_hung_actions()

    def draw_executor_fault(self):
        """Return whether an executor has a fault now. Sometimes the reapers go down at the same time."""
        has_fault = (
            self.chance(self.faults.executor_faults) and self._executor_fault_count < MAX_EXECUTOR_FAULTS
        )
        if has_fault:
            self._executor_fault_count += 1
            if self.chance(0.1):
                self.count_and_log("fault: the reapers are down")
                self._reaper_down_until = self.clock.now + 30 * self.random()
        return has_fault

    def draw_planner_fault(self):
        """Return the fault that hits the planner's current step, or None."""
        if not self.chance(self.faults.planner_faults) or self._planner_fault_count >= MAX_PLANNER_FAULTS:
            return None
        if any(tree.planner_losses >= QUARANTINE_AFTER_LOSSES - 2 for tree in self.tables.trees.values()):
            return None  # Further deaths would count as the tree's fault, and quarantine it.
        self._planner_fault_count += 1
        self.stalls.last_planner_fault_at = self.clock.now
        fault = self.choice(tuple(PlannerFault))
        self.count_and_log(f"fault: a planner {fault}")
        return fault

    def replace_executor(self, executor):
        successor = SimulatedExecutor(self)
        self.all_executors.append(successor)
        self.executors[self.executors.index(executor)] = successor

    # The services' regular calls, and the reaper

    async def wait_until(self, condition):
        """Return once the condition holds, which is checked every second while any work is waiting.

        A service's regular call to the store waits here, which skips the calls that would find nothing.
        """
        if not condition():
            future = asyncio.get_running_loop().create_future()
            self._waiting_calls.append((condition, future))
            await future

    def notify_executors(self):
        for executor in self.executors:
            if executor.heartbeat is not None:
                executor.heartbeat.resync_requested.set()
        self.resync_within(0.02)

    def resync_within(self, seconds):
        """Schedule a resync, unless an earlier one is already scheduled."""
        if self.clock.now + seconds < self._resync_at:
            if self._resync_timer is not None:
                self._resync_timer.cancel()
            self._resync_at = self.clock.now + seconds
            self._resync_timer = self.clock.call_later(seconds, self._resync)

    def _resync(self):
        """Run the reaper, let the calls go on that would now find work, and schedule the next check."""
        now = self.clock.now
        self._resync_at, self._resync_timer = _NEVER, None
        if now >= self._reaper_down_until:
            self._run_reaper(now)
        waiting, self._waiting_calls = self._waiting_calls, []
        for condition, future in waiting:
            if future.done():
                continue
            if condition():
                future.set_result(None)
            else:
                self._waiting_calls.append((condition, future))
        if (due_at := min(self._due_times(now), default=None)) is not None:
            self.resync_within(max(due_at - now, 1))

    def _due_times(self, now):
        """Yield the times at which a resync or the reaper may have work."""
        tables = self.tables
        for lease in tables.leases.values():
            if lease.expires_at is not None and not lease.ended:
                yield lease.expires_at
        for tree in tables.trees.values():
            if tree.wake_at is not None:
                yield tree.wake_at
            if tree.outcomes or tree.has_unread_commands or tree.published < len(tree.events):
                yield now
            if tree.working and not tables.is_live(tree.owner):
                yield now
            for row in tree.attempts.values():
                yield now if row.cancelled else row.deadline if row.lease else min(row.due_at, row.deadline)

    def _run_reaper(self, now):
        """End expired leases and overdue attempts, with the real reaper's decisions."""
        store = ModelExecutorStore(self.tables)
        for lease in self.tables.leases.values():
            if lease.has_expired(now) and not lease.ended:
                self._reap(store, lease)
        for row in self.tables.attempts():
            cancelled_before_start = row.cancelled and row.lease is None and row.checkpoint is None
            if cancelled_before_start or row.deadline < now - decisions.OVERDUE_GRACE_SECONDS:
                self.count_and_log("state: the reaper ends an overdue or cancelled attempt", row.task_id)
                ending = decisions.after_deadline(row.to_attempt(), running=row.lease is not None)
                store.end_attempts(row.lease, [ending])

    def _reap(self, store, lease):
        lease.ended = lease.reaped = True
        name = f"{lease.service}-{lease.id}"
        self.log("the reaper ends the lease of {}", name)
        for attempt in [row.to_attempt() for row in self.tables.attempts() if row.lease == lease.id]:
            if lease.suspect == attempt.key:
                self.trees[attempt.root_id].checker.failures.on_suspect_killed(attempt.task)
            ending = decisions.after_executor_loss(attempt, name, lease.suspect, _RETRY_POLICY)
            store.end_attempts(lease.id, [ending])

    def close(self):
        """Cancel the services' tasks, so that no coroutine is left open."""
        self.trace, self.faults, self.fail = None, FaultProfile(), lambda error: None
        processes = [*self.planners, *self.all_executors]
        for process in processes:
            process.unfreeze()
        while tasks := [task for process in processes for task in process.tasks if not task.done()]:
            for task in tasks:
                task.cancel()
            self.clock.run_ready()
        logging.getLogger().removeHandler(self._error_log)


class _ErrorLog(logging.Handler):
    """Ends the run when a simulated service logs an error."""

    def __init__(self, cluster):
        super().__init__(logging.ERROR)
        self._cluster, self._thread = cluster, threading.get_ident()

    def emit(self, record):
        if record.thread == self._thread:
            self._cluster.fail(Violation(Guarantee.NO_INTERNAL_ERROR, self.format(record)))


def _raise(error):
    raise error
