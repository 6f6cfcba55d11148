"""A planner around the real engine. It can crash or freeze between a decision and its commit, or after."""

from stoker_converge.engine import Engine
from tests.proof.simulation.judge import Violation

_MOST_STEPS = 20_000
"""In a row with no input. A loop that runs actions takes time, and so fails at its operation's timeout."""


class Planner:
    def __init__(self, world):
        self.world, self.store = world, world.store
        self.engine = None
        self.busy = self.poked = False
        self._steps = 0

    def poke(self):
        if self.busy:
            self.poked = True
            return
        world, store = self.world, self.store
        fresh = self.engine is None
        if fresh:
            self._acquire()
        commands, keys, outcomes = store.inputs(self.taken, world.weather.budget)
        if not (
            fresh or commands or outcomes or (self.wake_at is not None and self.wake_at <= world.clock.now)
        ):
            return
        self.templates.update((c.revision, store.templates[c.revision]) for c in commands if c.revision)
        effects = self.engine.step(world.clock.now, commands, outcomes, world.weather.budget)
        for fault in effects.internal_errors:
            raise fault
        self._steps = 0 if commands or outcomes else self._steps + 1
        if self._steps > _MOST_STEPS:
            raise Violation("never stuck", "the planner takes step after step, with no end")
        was_idle, self.idle = self.idle, self.engine.idle and not effects.more
        revisions = self.engine.revisions_in_use() if commands or (self.idle and not was_idle) else None
        for number in () if revisions is None else self.templates.keys() - revisions:
            del self.templates[number]
        self.busy, self.taken, self.wake_at = (
            True,
            effects.root_state.last_command,
            effects.root_state.wake_at,
        )
        fault = world.planner_fault()
        if fault == "crashes before its commit":
            self._crash()
        elif fault == "freezes before its commit":
            world.replace_planner(self)
            world.clock.after(20 * world.random(), self._commit, effects, keys, revisions, None)
        else:
            world.clock.after(0.02 * world.random(), self._commit, effects, keys, revisions, fault)

    def _acquire(self):
        self.store.version += 1
        self.version = self.store.version
        tree = self.store.load()
        tree.salt = f"{self.version * 40503 % 2**16:04x}{self.version:08x}"  # Unique, and in no order.
        self.engine, self.templates = Engine(tree), tree.templates
        self.taken, self.wake_at = tree.root_state.last_command, tree.root_state.wake_at
        self.idle = self.engine.idle

    def _commit(self, effects, keys, revisions, fault):
        world = self.world
        stored = self.store.commit(self.version, effects, keys, revisions)
        self.busy = False
        if stored:
            self.version += 1
            world.committed(effects)
        else:
            world.note("state: a planner's commit is refused")
        if fault == "crashes before it publishes":
            self._crash()
        elif not stored or fault == "loses the answer to its commit":
            self.engine = None
            world.planner.poke()
        else:
            self._publish(effects)

    def _publish(self, effects):
        world = self.world
        if effects.tasks:
            world.send(world.offer, [task.id for task in effects.tasks if task.not_before is None])
        # A reload starts the walk again, so one after every short step would never let a long walk end.
        if not effects.more and world.chance(world.weather.reloads):
            world.count("fault: a planner reloads its tree")
            self.engine = None
        if effects.more or self.poked:
            self.poked = False
            world.planner.poke()

    def _crash(self):
        self.engine, self.busy = None, True
        self.world.replace_planner(self)
