"""Connects the simulated services, and models the message bus, the resync and the reaper's loop."""

from collections import Counter
from random import Random

from stoker_reaper import decisions
from stoker_store.tasks.model import RetryPolicy
from tests.proof.simulation.clock import Clock
from tests.proof.simulation.executor import SimulatedExecutor
from tests.proof.simulation.planner import PlannerFault
from tests.proof.simulation.scenario import FaultProfile

MAX_EXECUTOR_FAULTS = 8
"""Fewer than the number of executors that a task may lose before it fails permanently."""
MAX_PLANNER_FAULTS = 12
_RETRY_POLICY = RetryPolicy()
_NEVER = float("inf")


class SimulatedCluster:
    """The state of one run: the clock, the executors, the trees and the random numbers."""

    def __init__(self, scenario, trace=None):
        generator = Random(scenario.seed)
        self.random, self.choice = generator.random, generator.choice
        self.faults, self.trace = scenario.faults, trace
        self.coverage = Counter()
        """How often each case has occurred. A case is named `kind: description`."""
        self.clock = Clock()
        self.trees = {}
        """Every tree of every project, by the id of its root stack."""
        self.all_executors = [SimulatedExecutor(self, f"executor-{number}") for number in (1, 2)]
        """Every executor that has started, including those that have died."""
        self.executors = list(self.all_executors)
        """The two executors that receive messages."""
        self._executor_fault_count = self._planner_fault_count = 0
        self._resync_at, self._resync_timer = _NEVER, None
        self._reaper_down_until = 0

    def chance(self, probability):
        """Return whether something with this probability happens. Zero draws no random number."""
        return probability and self.random() < probability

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
        self._planner_fault_count += 1
        fault = self.choice(tuple(PlannerFault))
        self.count_and_log(f"fault: a planner {fault}")
        return fault

    def replace_executor(self, executor):
        successor = SimulatedExecutor(self, f"executor-{len(self.all_executors) + 1}")
        self.all_executors.append(successor)
        self.executors[self.executors.index(executor)] = successor

    # Messages

    def send_message(self, receiver, *arguments):
        """Call the receiver after a short delay. A fault loses, repeats or delays the call."""
        delay = 0.02 * self.random()
        if self.chance(self.faults.message_faults):
            fault = self.choice(("lost", "repeated", "late"))
            self.count(f"fault: a message is {fault}")
            if fault != "lost":
                self.clock.call_later(10 * self.random(), receiver, *arguments)
            if fault != "repeated":
                return
        self.clock.call_later(delay, receiver, *arguments)

    def offer_tasks(self, store, task_ids):
        """Deliver each task to a random executor."""
        for task_id in task_ids:
            self.executors[self.random() < 0.5].claim(store, task_id)

    # The resync and the reaper, which need no message

    def resync_within(self, seconds):
        """Schedule a resync, unless an earlier one is already scheduled."""
        if self.clock.now + seconds < self._resync_at:
            if self._resync_timer is not None:
                self._resync_timer.cancel()
            self._resync_at = self.clock.now + seconds
            self._resync_timer = self.clock.call_later(seconds, self._resync)

    def _resync(self):
        """Run the reaper, then give the executors and the planner the work that waits in the store.

        The real services resync every second. This model skips the seconds in which they would find nothing.
        """
        now = self.clock.now
        self._resync_at, self._resync_timer = _NEVER, None
        if now >= self._reaper_down_until:
            self._run_reaper(now)
        due_times = [
            executor.lease_expires_at
            for executor in self.all_executors
            if executor.lease_expires_at and not executor.lease_ended
        ]
        for tree in self.trees.values():
            due_times += self._resync_tree(tree, now)
        if due_times:
            self.resync_within(max(min(due_times) - now, 1))

    def _resync_tree(self, tree, now):
        """Deliver one tree's waiting work, and return the times at which the tree needs another resync."""
        store, planner = tree.store, tree.planner
        due_times = [store.wake_at] if store.wake_at else []
        for row in list(store.attempts.values()):
            if row.executor is None:
                self.offer_tasks(store, [row.task_id])
            elif row.cancelled or row.deadline + 2 <= now:
                row.executor.call_soon(row.executor.resync)
            due_times.append(row.deadline if row.executor else min(row.due_at, row.deadline))
        if store.outcomes or store.has_unread_commands or (store.wake_at or _NEVER) <= now:
            if planner.engine and planner.version != store.version and not planner.busy:
                planner.engine = None
            planner.wake()
            due_times.append(now)
        return due_times

    def _run_reaper(self, now):
        """End expired leases and overdue attempts, with the real reaper's decisions."""
        for executor in self.all_executors:
            expired = executor.lease_expires_at is not None and executor.lease_expires_at < now
            if expired and not executor.lease_ended:
                self._end_lease(executor)
        for store in (tree.store for tree in self.trees.values()):
            for row in list(store.attempts.values()):
                cancelled_before_start = row.cancelled and row.executor is None and row.checkpoint is None
                if cancelled_before_start or row.deadline < now - decisions.OVERDUE_GRACE_SECONDS:
                    self.count_and_log("state: the reaper ends an overdue or cancelled attempt", row.task_id)
                    ending = decisions.after_deadline(row.to_attempt(), running=row.executor is not None)
                    store.end(row.executor, ending)

    def _end_lease(self, executor):
        executor.lease_ended = True
        self.log("the reaper ends the lease of {}", executor.name)
        for tree in self.trees.values():
            for row in tree.store.claimed_by(executor):
                attempt = row.to_attempt()
                if executor.suspect == attempt.key:
                    tree.checker.failures.on_suspect_killed(attempt.task)
                ending = decisions.after_executor_loss(
                    attempt, executor.name, executor.suspect, _RETRY_POLICY
                )
                tree.store.end(executor, ending)

    def abort(self):
        """Cancel the attempts that are still running after a violation, so that no coroutine is left open."""
        self.trace, self.faults = None, FaultProfile()
        for executor in self.all_executors:
            executor.dead = True
            executor.unfreeze()
            executor.abandon_attempts()
        self.clock.discard_timers()
        self.clock.run(until=self.clock.now)
