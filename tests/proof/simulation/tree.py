"""The parts of the simulated cluster that belong to one root stack."""

from tests.proof.simulation.checker import GuaranteeChecker
from tests.proof.simulation.planner import SimulatedPlanner
from tests.proof.simulation.store import SimulatedStore


class SimulatedTree:
    """One tree's tables, the planner that owns the tree, and the checker that watches the tree."""

    def __init__(self, cluster, provider, project):
        root_id = f"00000000-0000-4000-8000-{len(cluster.trees) + 1:012}"
        self._cluster, self.provider = cluster, provider
        self.store = SimulatedStore(cluster.clock, root_id, project)
        self.checker = provider.checker = GuaranteeChecker(cluster, provider, root_id)
        self.planner = SimulatedPlanner(cluster, self)
        """The planner that owns the tree, or is about to take it over."""
        self.interrupt_when_idle = False
        """Whether the clock stops as soon as the tree has no operation and no unread command."""
        cluster.trees[root_id] = self

    def wake_planner(self):
        """Deliver a message to whichever planner owns the tree when the message arrives."""
        self.planner.wake()

    def replace_planner(self, planner):
        """Let a new planner take the tree over after a delay, unless this planner was already replaced."""
        if planner is self.planner:
            self.planner = SimulatedPlanner(self._cluster, self)
            self.planner.busy = True
            self._cluster.clock.call_later(6 * self._cluster.random(), self._start_planner, self.planner)

    def _start_planner(self, planner):
        planner.busy = False
        planner.wake()

    def on_step_committed(self, effects):
        """Pass a stored step's events to the checker, and schedule the resync that follows the step."""
        cluster, state = self._cluster, effects.root_state
        for event in effects.events if cluster.trace is not None else ():
            if event.kind != "stack" or not event.path:
                subject = f"{event.path} [{event.resource_id}]" if event.path else "the root"
                status = f"{event.action}_{event.status}"
                cluster.log("    {}: {} {}: {}", self.store.project, subject, status, event.reason)
        self.checker.on_events(effects.events)
        for task in effects.tasks:
            if task.verb in ("prepare_replace", "undo_prepare"):
                self.checker.failures.on_preparation_started(task, state.last_event)
        for row in filter(None, map(self.store.attempts.get, effects.cancels)):
            cluster.count("state: an action is cancelled")
            self.checker.failures.on_task_cancelled(row.to_attempt().task)
        is_idle = not (state.operation or state.background_operations or self.store.has_unread_commands)
        if self.interrupt_when_idle and is_idle:
            cluster.clock.interrupted = True
        cluster.resync_within(0.02 if effects.cancels else 1)
