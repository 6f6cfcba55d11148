"""One run: the services, the network between them, and the reaper's and the sweeps' rounds."""

from collections import Counter
from random import Random

from stoker_reaper import decisions
from stoker_store.tasks.model import RetryPolicy
from tests.proof.simulation.clock import Clock
from tests.proof.simulation.executor import Executor
from tests.proof.simulation.judge import Judge
from tests.proof.simulation.planner import Planner
from tests.proof.simulation.provider import Provider
from tests.proof.simulation.script import Weather
from tests.proof.simulation.store import Store

MOST_EXECUTOR_FAULTS = 8
"""Fewer than a task may lose before it fails for good."""
MOST_PLANNER_FAULTS = 12
_PLANNER_FAULTS = (
    "crashes before its commit",
    "crashes before it publishes",
    "freezes before its commit",
    "loses the answer to its commit",
)
_POLICY = RetryPolicy()
_NEVER = float("inf")


class World:
    def __init__(self, script, story=None):
        generator = Random(script.seed)
        self.random, self.choice = generator.random, generator.choice
        self.weather, self.story = script.weather, story
        self.counts = Counter()
        self.clock = Clock()
        self.store, self.provider, self.judge = Store(self.clock), Provider(self), Judge(self)
        self.planner = Planner(self)
        self.leases = [Executor(self, f"executor-{number}") for number in (1, 2)]
        self.executors = list(self.leases)
        self.awaited = False
        """Whether the clock stops when the stack comes to rest."""
        self._executor_faults = self._planner_faults = 0
        self._patrol_at, self._patrol = _NEVER, None
        self._reaper_back_at = 0

    def chance(self, chance):
        return chance and self.random() < chance

    def count(self, what):
        self.counts[what] += 1

    def note(self, what, *details):
        self.counts[what] += 1
        self.tell(what + " {}" * len(details), *details)

    def tell(self, pattern, *details):
        if self.story is not None:
            self.story.append(f"{self.clock.now:9.3f}  {pattern.format(*details)}")

    def calm(self):
        self.tell("the faults stop")
        self.weather = Weather(ignores_tokens=self.weather.ignores_tokens)
        self.provider.heal()

    # Faults

    def executor_fault(self):
        struck = self.chance(self.weather.executor_faults) and self._executor_faults < MOST_EXECUTOR_FAULTS
        if struck:
            self._executor_faults += 1
            if self.chance(0.1):
                self.note("fault: the reapers are down")
                self._reaper_back_at = self.clock.now + 30 * self.random()
        return struck

    def planner_fault(self):
        if not self.chance(self.weather.planner_faults) or self._planner_faults >= MOST_PLANNER_FAULTS:
            return None
        self._planner_faults += 1
        fault = self.choice(_PLANNER_FAULTS)
        self.note(f"fault: a planner {fault}")
        return fault

    def replace_planner(self, planner):
        if planner is self.planner:
            self.planner = Planner(self)
            self.planner.busy = True
            self.clock.after(6 * self.random(), self._take_over, self.planner)

    def _take_over(self, planner):
        planner.busy = False
        planner.poke()

    def replace_executor(self, executor):
        successor = Executor(self, f"executor-{len(self.leases) + 1}")
        self.leases.append(successor)
        self.executors[self.executors.index(executor)] = successor

    # The bus

    def send(self, receive, *arguments):
        delay = 0.02 * self.random()
        if self.chance(self.weather.message_faults):
            fault = self.choice(("lost", "repeated", "late"))
            self.count(f"fault: a message is {fault}")
            if fault != "lost":
                self.clock.after(10 * self.random(), receive, *arguments)
            if fault != "repeated":
                return
        self.clock.after(delay, receive, *arguments)

    def poke_planner(self):
        self.planner.poke()

    def offer(self, task_ids):
        for task_id in task_ids:
            self.executors[self.random() < 0.5].take((task_id,))

    def committed(self, effects):
        for event in effects.events:
            if self.story is not None:
                place = f"{event.path or 'the root'}" + (
                    f" [{event.resource_id}]" if event.resource_id else ""
                )
                if event.kind != "stack" or not event.path:
                    self.tell("    {} {}_{}: {}", place, event.action, event.status, event.reason)
            self.judge.event(event)
        if effects.cancels:
            self.count("state: an action is cancelled")
        state = effects.root_state
        if (
            self.awaited
            and not (state.operation or state.background_operations)
            and state.last_command == len(self.store.commands)
        ):
            self.clock.interrupted = True
        self.patrol_within(0.02 if effects.cancels else 1)

    # What needs no message

    def patrol_within(self, seconds):
        if self.clock.now + seconds < self._patrol_at:
            if self._patrol is not None:
                self._patrol.cancel()
            self._patrol_at, self._patrol = self.clock.now + seconds, self.clock.after(seconds, self._round)

    def _round(self):
        """The real services look every second. This skips the seconds in which they would find nothing."""
        store, now = self.store, self.clock.now
        self._patrol_at, self._patrol = _NEVER, None
        if now >= self._reaper_back_at:
            self._reap(now)
        moments = [lease.expires_at for lease in self.leases if lease.expires_at and not lease.ended]
        for row in list(store.attempts.values()):
            if row.lease is None:
                self.offer([row.task_id])
            elif row.cancelled or row.deadline + 2 <= now:
                row.lease.call_soon(row.lease.patrol)
            moments.append(row.deadline if row.lease else min(row.due_at, row.deadline))
        if store.outcomes or store.taken < len(store.commands) or (store.wake_at or _NEVER) <= now:
            if self.planner.engine and self.planner.version != store.version and not self.planner.busy:
                self.planner.engine = None
            self.planner.poke()
            moments.append(now)
        if moments or store.wake_at:
            self.patrol_within(max(min(*moments, store.wake_at or _NEVER, _NEVER) - now, 1))

    def _reap(self, now):
        store = self.store
        for lease in self.leases:
            if lease.expires_at is not None and lease.expires_at < now and not lease.ended:
                lease.ended = True
                self.tell("the reaper ends the lease of {}", lease.name)
                for row in store.held_by(lease):
                    store.end(
                        lease, decisions.after_executor_loss(row.read(), lease.name, lease.accused, _POLICY)
                    )
        for row in list(store.attempts.values()):
            unstarted = row.cancelled and row.lease is None and row.checkpoint is None
            if unstarted or row.deadline < now - decisions.OVERDUE_GRACE_SECONDS:
                self.note("state: the reaper ends an overdue or cancelled attempt", row.task_id)
                store.end(row.lease, decisions.after_deadline(row.read(), running=row.lease is not None))

    def close(self):
        """After a violation, ends the runs that were under way."""
        self.story, self.weather = None, Weather()
        for lease in self.leases:
            lease.dead = True
            lease.thaw()
            lease.drop_runs()
        self.clock.discard_timers()
        self.clock.run(until=self.clock.now)
