"""Keeps the trees that this planner owns: when each is stepped, loaded, dropped or given up.

Messages only say where to look. A sweep of the rows finds the same work a second later, so the planner
goes on while the bus is down, and takes over a dead planner's trees without waiting for a rebalance.
"""

import asyncio
import gc
import logging
import time
from collections import Counter
from contextlib import suppress

from stoker_bus.bus import Bus
from stoker_planner.held import Decision, Held, Tools, log_fault
from stoker_planner.lane import Lane
from stoker_planner.loader import Loader
from stoker_planner.outbox import Outbox
from stoker_runtime import metrics
from stoker_store import leases, planning
from stoker_store.database import UNAVAILABLE, Database
from stoker_store.giving_up import give_up
from stoker_store.outages import persist
from stoker_store.vault import UnknownKey

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.5
SWEEP_SECONDS_WITHOUT_BUS = 0.2
PATIENCE_SECONDS = 0.5
"""An input's message gets this long to arrive before a sweep acts on the row."""
IDLE_SECONDS = 120.0
WAITING_SECONDS = 900.0
"""A tree that only waits, for a signal or a slow action, is dropped after this long; its rows suffice."""
IDLE_TREES = 500
IDLE_ROWS = 150_000
LITTER_ROWS = 10_000
_ROWS_IN_AN_EMPTY_TREE = 20
ERRORS_BEFORE_GIVING_UP = 3
LONGEST_PAUSE_SECONDS = 60.0


class Planner:
    def __init__(self, database: Database, bus: Bus, tools: Tools, lease_seconds: float) -> None:
        self.lease = 0
        self.trees: dict[str, Held] = {}
        self._database, self._bus, self._lease_seconds = database, bus, lease_seconds
        self._lanes = {large: Lane(self, database, large=large) for large in (False, True)}
        self._loader = Loader(self, database, tools, self._loaded)
        self._outbox = Outbox(database, bus)
        self._errors: Counter[str] = Counter()
        self._paused: set[str] = set()
        self._hopeless: dict[str, str] = {}
        self._litter = 0

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            for lane in self._lanes.values():
                group.create_task(lane.serve())
            group.create_task(self._loader.serve())
            group.create_task(self._outbox.serve())
            group.create_task(self._keep_lease())
            while True:
                await persist("sweep", self._sweep)
                self._evict()
                self._collect()
                await asyncio.sleep(SWEEP_SECONDS if self._bus.connected else SWEEP_SECONDS_WITHOUT_BUS)

    async def renew_lease(self) -> None:
        """A planner's lease only tells the others whose trees to leave alone; the version is the fence."""
        async with self._database.connection() as connection:
            if not await leases.renew_lease(connection, self.lease, self._lease_seconds, len(self.trees)):
                self.lease = await leases.open_lease(connection, "planner", self._lease_seconds)

    async def resign(self) -> None:
        with suppress(*UNAVAILABLE):
            async with asyncio.timeout(1), self._database.connection() as connection:
                await leases.end_lease(connection, self.lease)
        for tree in list(self.trees.values()):
            self._drop(tree.id)

    def poke(self, root_id: str, *, announced: bool = False) -> None:
        if (tree := self.trees.get(root_id)) is not None:
            tree.announced |= announced
            self.schedule(tree)
        elif root_id not in self._paused:
            self._loader.want(root_id, announced)

    def schedule(self, tree: Held) -> None:
        self._lanes[tree.large].turns.add(tree.project, tree.id)

    def stored(self, tree: Held, decision: Decision) -> None:
        self._bus.publish(*decision.messages)
        tree.version += 1
        tree.announced, tree.used_at = False, time.monotonic()
        self._errors.pop(tree.id, None)
        if decision.has_events:
            self._outbox.add(tree.id)
        for event in decision.milestones:
            ids = {"root_id": tree.id, "project": tree.project, "operation": event.operation}
            log.info("%s_%s", event.action, event.status, extra=ids)
            if event.status != "IN_PROGRESS":
                self._litter += tree.rows
                metrics.OPERATIONS.labels(event.action, event.status).inc()
        if tree.timer is not None:
            tree.timer.cancel()
        if tree.wake_at is not None:
            delay = max(tree.wake_at - time.time(), 0) + 0.002
            tree.timer = asyncio.get_running_loop().call_later(delay, self.schedule, tree)

    def reload(self, tree: Held) -> None:
        self._drop(tree.id)
        self.poke(tree.id, announced=tree.announced)

    def failed(self, root_id: str, error: Exception) -> None:
        """Sets the tree aside for a while, so that it costs the others nothing."""
        self._drop(root_id)
        self._errors[root_id] += 1
        count = self._errors[root_id]
        log_fault(root_id, error)
        if count >= ERRORS_BEFORE_GIVING_UP and not isinstance(error, UnknownKey):
            self._hopeless[root_id] = type(error).__name__
        self._paused.add(root_id)
        pause = min(0.25 * 2.0 ** min(count, 10), LONGEST_PAUSE_SECONDS)
        asyncio.get_running_loop().call_later(pause, self._unpause, root_id)

    def _unpause(self, root_id: str) -> None:
        self._paused.discard(root_id)
        self.poke(root_id)

    def _loaded(self, tree: Held) -> None:
        self.trees[tree.id] = tree
        self.schedule(tree)

    def _drop(self, root_id: str) -> None:
        if (tree := self.trees.pop(root_id, None)) is not None:
            self._litter += tree.most_rows + _ROWS_IN_AN_EMPTY_TREE
            if tree.timer is not None:
                tree.timer.cancel()

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(self._lease_seconds / 4)
            await persist("renew the planner's lease", self.renew_lease)

    async def _sweep(self) -> None:
        patience = PATIENCE_SECONDS if self._bus.connected else 0
        async with self._database.connection() as connection:
            roots = await planning.neglected(connection, self.lease, patience)
        for root_id, needs_step, needs_publishing in roots:
            if needs_step:
                if (tree := self.trees.get(root_id)) is not None:
                    tree.must_step = True  # Storing it shows whether the tree is still ours.
                self.poke(root_id)
            if needs_publishing:
                self._outbox.add(root_id)
        for root_id, what in list(self._hopeless.items()):
            await self._give_up(root_id, what)
            del self._hopeless[root_id]

    async def _give_up(self, root_id: str, what: str) -> None:
        reason = f"Stoker's planner met an internal error ({what}) in this stack; its log has the details"
        try:
            async with self._database.transaction() as connection:
                await give_up(connection, self._database.vault, self.lease, root_id, reason)
        except UNAVAILABLE:
            raise
        except Exception as error:
            log.error("cannot mark a stack as failed: %s", type(error).__name__, extra={"root_id": root_id})

    def _evict(self) -> None:
        now, trees, rows = time.monotonic(), 0, 0
        for tree in sorted(self.trees.values(), key=lambda tree: -tree.used_at):
            trees, rows = trees + tree.idle, rows + tree.idle * tree.rows
            surplus = tree.idle and (tree.deleted or trees > IDLE_TREES or (trees > 1 and rows > IDLE_ROWS))
            stale = now - tree.used_at > (IDLE_SECONDS if tree.idle else WAITING_SECONDS)
            if (surplus or stale) and not tree.busy and not tree.must_step:
                self._drop(tree.id)
        metrics.ACTIVE_TREES.set(len(self.trees))

    def _collect(self) -> None:
        """Graphs have cycles, and the collector is tuned to look at old objects seldom. So it is called
        when enough has been let go to pay for a look at what is held."""
        if self._litter > max(LITTER_ROWS, sum(tree.rows for tree in self.trees.values())):
            self._litter = 0
            gc.collect()
