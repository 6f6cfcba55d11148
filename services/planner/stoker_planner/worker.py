"""The planner's loop: read the inputs of some trees, step each, and store all the steps in one commit."""

import asyncio
import time
from typing import Protocol

from stoker_planner.cached_tree import CachedTree, Decision
from stoker_planner.fair_queue import FairQueue
from stoker_runtime import metrics
from stoker_store.core.database import UNAVAILABLE, Database, PinnedConnection
from stoker_store.core.outages import retry_while_unavailable
from stoker_store.planner import steps
from stoker_store.planner.inputs import StepInputs, read_inputs

STEP_BUDGET = 2000
"""The decisions that the trees of one commit share."""
MIN_BUDGET = 100
MAX_TREES = 50
MAX_DECIDING_SECONDS = 0.1
"""After this long, the trees that are left wait for the next commit."""


class TreeOwner(Protocol):
    """The planner, as its workers and its loader see it."""

    lease: int
    trees: dict[str, CachedTree]

    def enqueue(self, root_id: str) -> None:
        """Have the tree stepped, loading it first if need be."""

    def schedule(self, tree: CachedTree) -> None:
        """Put a loaded tree in the queue of the worker for its size."""

    def on_stored(self, tree: CachedTree, decision: Decision) -> None:
        """Publish what a stored step has queued."""

    def reload(self, tree: CachedTree) -> None:
        """Load the tree again, because its memory and its rows may differ."""

    def on_error(self, root_id: str, error: Exception) -> None:
        """Handle a tree that could not be loaded, stepped or stored."""


class StepWorker:
    """Steps the trees of one size class.

    A planner has two workers. The one for large trees decides in a thread, so that neither small trees nor
    the bus's heartbeats wait for a long step.
    """

    def __init__(self, owner: TreeOwner, database: Database, *, large: bool) -> None:
        self.queue = FairQueue()
        self._owner, self._database, self._large = owner, PinnedConnection(database), large

    async def serve(self) -> None:
        while True:
            ids = await self.queue.take(1 if self._large else MAX_TREES)
            trees = [tree for tree in map(self._reserve, ids) if tree is not None]
            if not trees:
                continue
            try:
                unfinished = await self._step_all(trees)
            finally:
                for tree in trees:
                    tree.busy = False
            for tree in trees:
                if (tree in unfinished or tree.large != self._large) and self._owner.trees.get(
                    tree.id
                ) is tree:
                    self._owner.schedule(tree)

    def _reserve(self, root_id: str) -> CachedTree | None:
        """Mark the tree as busy and return it, unless it must be loaded or belongs to the other worker."""
        tree = self._owner.trees.get(root_id)
        if tree is not None and tree.must_reload and not tree.busy:
            self._owner.reload(tree)
            return None
        if tree is None or (tree.large != self._large and not tree.busy):
            self._owner.enqueue(root_id)
            return None
        if tree.busy:  # It has just changed size class. The other worker schedules it when it is done.
            return None
        tree.busy = True
        return tree

    async def _step_all(self, trees: list[CachedTree]) -> set[CachedTree]:
        """Run one step for each tree, and return the trees that have more work."""
        budget = max(STEP_BUDGET // len(trees), MIN_BUDGET)
        inputs = await retry_while_unavailable("read the planner's inputs", lambda: self._read(trees, budget))
        started = time.monotonic()
        unfinished: set[CachedTree] = set()
        decisions: dict[CachedTree, Decision] = {}
        for tree in trees:
            tree_inputs = inputs[tree.id]
            tree.update_size_class(tree_inputs)
            if tree.large != self._large or (decisions and time.monotonic() > started + MAX_DECIDING_SECONDS):
                unfinished.add(tree)
            elif tree.needs_step(tree_inputs) and (decision := await self._decide(tree, tree_inputs, budget)):
                decisions[tree] = decision
                if decision.more or len(tree_inputs.outcomes) == budget:
                    unfinished.add(tree)
        if decisions:
            await self._store(decisions)
            metrics.STEP_SECONDS.observe(time.monotonic() - started)
        return unfinished

    async def _read(self, trees: list[CachedTree], max_outcomes: int) -> dict[str, StepInputs]:
        async with self._database.connection() as connection:
            return await read_inputs(connection, {tree.id: tree.last_command for tree in trees}, max_outcomes)

    async def _decide(self, tree: CachedTree, inputs: StepInputs, budget: int) -> Decision | None:
        try:
            tree.must_step = False
            decision = (
                await asyncio.to_thread(tree.step, inputs, budget)
                if self._large
                else tree.step(inputs, budget)
            )
        except Exception as error:
            self._owner.on_error(tree.id, error)
            return None
        tree.must_step |= decision.more
        return decision

    async def _store(self, decisions: dict[CachedTree, Decision]) -> None:
        batch = [decision.step for decision in decisions.values()]
        open_connection = (
            self._database.transaction if steps.needs_transaction(batch) else self._database.connection
        )
        try:
            async with open_connection() as connection:
                stored = await steps.store_steps(connection, self._owner.lease, batch)
        except UNAVAILABLE:
            stored = set()
        except Exception as error:  # Nothing was stored. Store each alone, so only the bad one fails.
            if len(decisions) == 1:
                self._owner.on_error(next(iter(decisions)).id, error)
                return
            for tree, decision in decisions.items():
                await self._store({tree: decision})
            return
        for tree, decision in decisions.items():
            if tree.id in stored:
                self._owner.on_stored(tree, decision)
            else:
                self._owner.reload(tree)
