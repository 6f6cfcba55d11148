"""The planner's loop: read the inputs of some trees, decide, store it all at once, then publish."""

import asyncio
import time
from typing import Protocol

from stoker_planner.held import Decision, Held
from stoker_planner.turns import Turns
from stoker_runtime import metrics
from stoker_store import planning, steps
from stoker_store.database import UNAVAILABLE, Database, Line
from stoker_store.outages import persist
from stoker_store.planning import Inputs

STEP_BUDGET = 2000
"""Shared by the trees of one transaction."""
SMALLEST_BUDGET = 100
MOST_TREES = 50
DECIDING_SECONDS = 0.1
"""After this long, the trees that are left wait for the next transaction."""


class Owner(Protocol):
    lease: int
    trees: dict[str, Held]

    def poke(self, root_id: str) -> None: ...

    def schedule(self, tree: Held) -> None: ...

    def stored(self, tree: Held, decision: Decision) -> None: ...

    def reload(self, tree: Held) -> None:
        """Its memory and its rows may differ."""

    def failed(self, root_id: str, error: Exception) -> None: ...


class Lane:
    """A planner has two. Large trees take the one that decides in a thread, so that neither the small
    ones nor the bus's heartbeats wait for a long parse."""

    def __init__(self, owner: Owner, database: Database, *, large: bool) -> None:
        self.turns = Turns()
        self._owner, self._database, self._large = owner, Line(database), large

    async def serve(self) -> None:
        while True:
            ids = await self.turns.take(1 if self._large else MOST_TREES)
            trees = [tree for tree in map(self._find, ids) if tree is not None]
            if not trees:
                continue
            try:
                again = await self._turn(trees)
            finally:
                for tree in trees:
                    tree.busy = False
            for tree in trees:
                if (tree in again or tree.large != self._large) and self._owner.trees.get(tree.id) is tree:
                    self._owner.schedule(tree)

    def _find(self, root_id: str) -> Held | None:
        tree = self._owner.trees.get(root_id)
        if tree is None or (tree.large != self._large and not tree.busy):
            self._owner.poke(root_id)
            return None
        if tree.busy:  # It is changing lanes, and the other schedules it again when it is done.
            return None
        tree.busy = True
        return tree

    async def _turn(self, trees: list[Held]) -> set[Held]:
        """Returns the trees that need another."""
        budget = max(STEP_BUDGET // len(trees), SMALLEST_BUDGET)
        inputs = await persist("read the planner's inputs", lambda: self._read(trees, budget))
        started = time.monotonic()
        again: set[Held] = set()
        decisions: dict[Held, Decision] = {}
        for tree in trees:
            own = inputs[tree.id]
            tree.reconsider_size(own)
            if tree.large != self._large or (decisions and time.monotonic() > started + DECIDING_SECONDS):
                again.add(tree)
            elif tree.needs_step(own) and (decision := await self._decide(tree, own, budget)):
                decisions[tree] = decision
                if decision.more or len(own.outcomes) == budget:
                    again.add(tree)
        if decisions:
            await self._store(decisions)
            metrics.STEP_SECONDS.observe(time.monotonic() - started)
        return again

    async def _read(self, trees: list[Held], most: int) -> dict[str, Inputs]:
        async with self._database.connection() as connection:
            return await planning.read_inputs(connection, {tree.id: tree.taken for tree in trees}, most)

    async def _decide(self, tree: Held, inputs: Inputs, budget: int) -> Decision | None:
        try:
            tree.must_step = False
            decision = (
                await asyncio.to_thread(tree.step, inputs, budget)
                if self._large
                else tree.step(inputs, budget)
            )
        except Exception as error:
            self._owner.failed(tree.id, error)
            return None
        tree.must_step |= decision.more
        return decision

    async def _store(self, decisions: dict[Held, Decision]) -> None:
        batch = [decision.step for decision in decisions.values()]
        database = self._database
        try:
            async with (
                database.transaction() if steps.needs_transaction(batch) else database.connection() as c
            ):
                stored = await steps.store_steps(c, self._owner.lease, batch)
        except UNAVAILABLE:
            stored = set()
        except Exception as error:  # Nothing was stored, so each can try alone, and only the bad one fails.
            if len(decisions) == 1:
                self._owner.failed(next(iter(decisions)).id, error)
                return
            for tree, decision in decisions.items():
                await self._store({tree: decision})
            return
        for tree, decision in decisions.items():
            if tree.id in stored:
                self._owner.stored(tree, decision)
            else:
                self._owner.reload(tree)
