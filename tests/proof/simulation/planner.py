"""A simulated planner, which runs the real engine and can fail before or after each commit."""

from enum import StrEnum

from stoker_converge.engine import Engine
from tests.proof.guarantees import Guarantee, Violation

_MAX_STEPS_WITHOUT_INPUT = 20_000
"""Detects an endless loop of steps. A loop that runs actions takes time, and so ends in a timeout instead."""


class PlannerFault(StrEnum):
    """What can go wrong with one step. The value completes the sentence "a planner ..."."""

    CRASH_BEFORE_COMMIT = "crashes before its commit"
    CRASH_BEFORE_PUBLISH = "crashes before it publishes"
    FREEZE_BEFORE_COMMIT = "freezes before its commit"
    LOSE_COMMIT_REPLY = "loses the answer to its commit"


class SimulatedPlanner:
    """Loads the tree, runs one step at a time, commits the step and publishes the step's tasks."""

    def __init__(self, cluster, tree):
        self._cluster, self._tree, self._store = cluster, tree, tree.store
        self.engine = None
        """None if the tree must be loaded before the next step."""
        self.version = None
        """The tree's version as this planner last saw it, which fences the planner's commits."""
        self.busy = False
        """Whether the planner cannot step now: it has not started, is committing, or has crashed."""
        self._woken_while_busy = False
        self._steps_without_input = 0

    def wake(self):
        """Run a step if there is anything to do, and schedule the step's commit."""
        if self.busy:
            self._woken_while_busy = True
            return
        cluster, store = self._cluster, self._store
        now, budget = cluster.clock.now, cluster.faults.step_budget
        just_loaded = self.engine is None
        if just_loaded:
            self._acquire_tree()
        commands, outcome_keys, outcomes = store.read_inputs(self._last_command, budget)
        timer_is_due = self._wake_at is not None and self._wake_at <= now
        if not (just_loaded or commands or outcomes or timer_is_due):
            return
        self._templates.update((c.revision, store.templates[c.revision]) for c in commands if c.revision)
        effects = self.engine.step(now, commands, outcomes, budget)
        for error in effects.internal_errors:
            raise error
        self._steps_without_input = 0 if commands or outcomes else self._steps_without_input + 1
        if self._steps_without_input > _MAX_STEPS_WITHOUT_INPUT:
            raise Violation(Guarantee.NEVER_STUCK, "the planner takes step after step, with no end")
        was_idle, self._idle = self._idle, self.engine.idle and not effects.more
        revisions = self.engine.revisions_in_use() if commands or (self._idle and not was_idle) else None
        for number in () if revisions is None else self._templates.keys() - revisions:
            del self._templates[number]
        self.busy = True
        self._last_command, self._wake_at = effects.root_state.last_command, effects.root_state.wake_at
        self._schedule_commit(effects, outcome_keys, revisions)

    def _acquire_tree(self):
        """Load the tree, and raise its version so that the previous owner can no longer commit."""
        self._store.version += 1
        self.version = self._store.version
        tree = self._store.load_tree()
        tree.salt = f"{self.version * 40503 % 2**16:04x}{self.version:08x}"  # Unique, and in no order.
        self.engine, self._templates = Engine(tree), tree.templates
        self._last_command, self._wake_at = tree.root_state.last_command, tree.root_state.wake_at
        self._idle = self.engine.idle

    def _schedule_commit(self, effects, outcome_keys, revisions):
        cluster = self._cluster
        fault = cluster.draw_planner_fault()
        if fault is PlannerFault.CRASH_BEFORE_COMMIT:
            self._crash()
            return
        longest_delay = 0.02
        if fault is PlannerFault.FREEZE_BEFORE_COMMIT:
            self._tree.replace_planner(self)
            longest_delay = 20
        delay = longest_delay * cluster.random()
        cluster.clock.call_later(delay, self._commit, effects, outcome_keys, revisions, fault)

    def _commit(self, effects, outcome_keys, revisions, fault):
        cluster = self._cluster
        stored = self._store.commit_step(self.version, effects, outcome_keys, revisions)
        self.busy = False
        if stored:
            self.version += 1
            self._tree.on_step_committed(effects)
        else:
            cluster.count_and_log("state: a planner's commit is refused")
        if fault is PlannerFault.CRASH_BEFORE_PUBLISH:
            self._crash()
        elif not stored or fault is PlannerFault.LOSE_COMMIT_REPLY:
            self.engine = None
            self._tree.wake_planner()
        else:
            self._publish(effects)

    def _publish(self, effects):
        """Send the step's tasks to the executors, and start the next step if one is needed."""
        cluster = self._cluster
        if effects.tasks:
            task_ids = [task.id for task in effects.tasks if task.not_before is None]
            cluster.send_message(cluster.offer_tasks, self._store, task_ids)
        # A reload restarts the traversal, so a reload after every partial step would never let it finish.
        if not effects.more and cluster.chance(cluster.faults.reloads):
            cluster.count("fault: a planner reloads its tree")
            self.engine = None
        if effects.more or self._woken_while_busy:
            self._woken_while_busy = False
            self._tree.wake_planner()

    def _crash(self):
        self.engine, self.busy = None, True
        self._tree.replace_planner(self)
