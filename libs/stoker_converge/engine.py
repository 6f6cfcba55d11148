"""The planner's step for one tree: rows and inputs in; row changes, tasks and events out."""

from collections.abc import Iterable, Mapping, Sequence

from stoker_converge import actions
from stoker_converge.commands import obey
from stoker_converge.conduct import Conductor
from stoker_converge.journal import MAX_REASON_CHARS
from stoker_converge.messages import STARTS, Command, Effects, Outcome
from stoker_converge.rows import Progress, Resource, Stack
from stoker_converge.tree import Tree
from stoker_converge.walk import Walk
from stoker_hot.diagnostics.limits import WORK_PER_DECISION
from stoker_hot.schema import Catalog
from stoker_hot.stack.template_set import TemplateSet


class Engine:
    """After a commit that failed or may have, throw it away and build another from the rows.

    `stacks` are the root and the nested stacks that are not deleted. `libraries` stays the caller's:
    before each step it must hold `revisions()`, and those that the step's commands name.
    """

    def __init__(
        self,
        progress: Progress,
        stacks: Iterable[Stack],
        resources: Iterable[Resource],
        libraries: Mapping[int, TemplateSet],
        catalog: Catalog,
        *,
        sweep_delay: float = 60,
    ) -> None:
        self._conductor: Conductor | None = None
        self._tree = Tree(progress, stacks, resources, libraries, catalog)
        self._sweep_delay = sweep_delay

    def __del__(self) -> None:
        for walk in self._conductor.walks if self._conductor else ():
            walk.loop.close()

    def revisions(self) -> set[int]:
        progress = self._tree.progress
        targets = (stored["revision"] for stored in (progress.operation, *progress.queue) if stored)
        return {
            revision
            for revision in (*self._tree.revision_counts, progress.good_revision, *targets)
            if revision
        }

    @property
    def idle(self) -> bool:
        progress = self._tree.progress
        return not (progress.operation or progress.chores or self._tree.running)

    def step(
        self,
        now: float,
        commands: Sequence[Command] = (),
        outcomes: Sequence[Outcome] = (),
        budget: int = 2000,
    ) -> Effects:
        """Reads all the inputs, and makes about `budget` decisions. An input seen before is ignored."""
        tree = self._tree
        tree.journal.now = now
        conductor = self._conductor = self._conductor or Conductor(tree)
        for outcome in outcomes:
            self._apply(conductor, outcome)
        commands = [command for command in commands if command.number > tree.progress.taken]
        updates = [one.number for one in commands if one.kind == "update" and one.stack_id == tree.root.id]
        for command in commands:
            tree.progress.taken = command.number
            conductor.update_follows = bool(updates) and updates[-1] > command.number
            self._obey(conductor, command)
        conductor.update_follows = False
        more = self._run(conductor, budget)
        moments = [walk.operation.deadline for walk in conductor.walks]
        moments += [moment for walk in conductor.walks for moment, _ in walk.alarms]
        tree.progress.wake_at = now if more else min(moments, default=None)
        effects = tree.journal.take()
        effects.more = more
        return effects

    def _apply(self, conductor: Conductor, outcome: Outcome) -> None:
        tree = self._tree
        acted = tree.rows[outcome.resource_id].acted if outcome.resource_id in tree.rows else 0
        for walk in conductor.walks:
            if walk.traversal == acted or walk is conductor.main:
                conductor.attend(walk.operation)
        row = actions.apply(tree, outcome, self._sweep_delay)
        # A stack fails with its first resource. Those that were in flight join its reason as they fail.
        late = row and outcome.kind == "failed" and not conductor.walks and acted == tree.progress.traversal
        if row and late and tree.root.status == "FAILED" and len(tree.root.reason) < MAX_REASON_CHARS - 1000:
            tree.root.reason += f"; {row.path}: {row.reason}"[:1000]
            tree.journal.save_stack(tree.root)

    def _obey(self, conductor: Conductor, command: Command) -> None:
        try:
            obey(conductor, command)
        except Exception as error:
            reason, stack = self._fault(error), self._tree.stacks.get(command.stack_id)
            if stack and command.kind in STARTS and not conductor.main:
                self._tree.set_stack_status(stack, STARTS[command.kind], "FAILED", reason)

    def _run(self, conductor: Conductor, budget: float) -> bool:
        """Says whether work is left. Every walk gets a share, so a large scaling starves no other."""
        while True:
            for walk in list(conductor.walks):
                if walk in conductor.walks:
                    budget -= self._run_walk(conductor, walk, max(budget / len(conductor.walks), 1))
            more = any(walk.loop.ready for walk in conductor.walks)
            if budget <= 0 or not more:
                return more

    def _run_walk(self, conductor: Conductor, walk: Walk, budget: float) -> float:
        conductor.attend(walk.operation)
        try:
            walk.ring()
            spent = budget - walk.loop.run(budget, self._effort)
        except Exception as error:
            conductor.fail(walk, self._fault(error))
            return 1
        conductor.conclude(walk)
        return spent

    def _effort(self) -> float:
        """Evaluation so far, in decisions, so that a costly template takes many short steps."""
        return sum(library.work for library in self._tree.libraries.values()) / WORK_PER_DECISION

    def _fault(self, error: Exception) -> str:
        self._tree.journal.effects.faults.append(error)
        return self._tree.scrub(f"Internal error in the planner: {type(error).__name__}: {error}")
