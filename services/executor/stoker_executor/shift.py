"""An executor's work under one lease: claim, run, watch for cancels, and at the end hand back."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass

from stoker_bus.bus import Bus, Consumer
from stoker_bus.tasks import task_messages
from stoker_executor.attempt import Run, Workshop
from stoker_executor.backlog import Backlog
from stoker_executor.heartbeat import Heartbeat
from stoker_executor.host import StoreHost
from stoker_executor.watchdog import Watchdog
from stoker_executor.writer import Writer
from stoker_resources.contract import ResourceType
from stoker_runtime import metrics
from stoker_runtime.logs import log_context
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import run_until, wait_for
from stoker_runtime.tracing import span
from stoker_store import attempts, leases
from stoker_store.database import UNAVAILABLE, Database, Line
from stoker_store.outages import RETRY_SECONDS, persist
from stoker_store.reaping import executor_name
from stoker_store.work import Attempt, Hint, Key, RetryPolicy

log = logging.getLogger(__name__)

CLAIM_ROWS = 1000
PATROL_SECONDS = 1.0
PATROL_SECONDS_WITHOUT_BUS = 0.2
OVERDUE_SECONDS = 1.0
"""A task that has waited this long for its message's executor may be taken by any."""
OVERDUE_ROWS = 2000
RECONCILE_SECONDS = 15.0
DEADLINE_GRACE_SECONDS = 2.0
"""The planner's timeout says more, so it gets to go first."""
SETTLE_SECONDS = 0.25
_ALERT_GAP_SECONDS = 0.02


@dataclass(slots=True)
class Executor:
    """What outlives a lease."""

    settings: Settings
    database: Database
    claims: Line
    results: Line
    host_database: Database
    """Plug-ins have their own connections, so that they cannot hold up claims and results."""
    bus: Bus
    consumer: Consumer
    types: Mapping[str, ResourceType]
    backlog: Backlog
    watchdog: Watchdog
    wanted: asyncio.Event
    """Set when a claim may find something."""

    def offer(self, hints: list[Hint]) -> None:
        self.backlog.add(hints)
        self.wanted.set()


class Shift:
    def __init__(self, executor: Executor, lease: int, opened_at: float) -> None:
        settings = executor.settings
        self._executor, self._lease = executor, lease
        self._database, self._backlog = executor.database, executor.backlog
        self._alert = asyncio.Event()
        self._heartbeat = Heartbeat(settings, lease, opened_at, executor.watchdog, self._alert.set)
        self._writer = Writer(
            executor.database, executor.results, executor.bus, self._heartbeat, self._remind
        )
        self._shop = Workshop(
            name=executor_name(socket.gethostname(), os.getpid(), lease),
            types=executor.types,
            journal=self._writer,
            host=StoreHost(settings, executor.host_database, self._writer.check),
            clock=time.time,
            policy=RetryPolicy(failures=settings.retries, first_delay=settings.retry_seconds),
        )
        self._runs: dict[Key, tuple[Run, asyncio.Task[None]]] = {}
        self._held: set[Key] = set()
        self._in_doubt = False
        self._more_overdue = False

    async def work(self, stop: asyncio.Event) -> None:
        """Returns when the lease is lost or `stop` is set, with every action dropped."""
        self._heartbeat.start()
        writing = asyncio.create_task(self._writer.serve())
        try:
            await run_until(stop, self._claim_loop(), self._patrol_loop(), self._lease_loop())
            await self._settle()
        finally:
            tasks = [writing, *(task for _, task in self._runs.values())]
            for task in tasks:
                task.cancel()
            self._heartbeat.stop()
            await asyncio.wait(tasks, timeout=SETTLE_SECONDS)
            for key in self._held:
                self._backlog.release(key)
            self._held.clear()

    async def hand_back(self) -> None:
        """Ends the lease. What the reaper has not already taken is queued again at no cost."""

        async def end() -> list[Hint]:
            async with self._database.transaction() as connection:
                await leases.end_lease(connection, self._lease)
                await attempts.alert_executors(connection)
                return await attempts.hand_back(connection, self._lease)

        await self._writer.flush()
        hints = await persist("hand work back", end)
        self._executor.bus.publish(*task_messages(hints))
        metrics.RUNNING_ACTIONS.set(0)
        log.info("handed back %d actions", len(hints), extra={"lease": self._lease})

    async def _lease_loop(self) -> None:
        while not self._heartbeat.lost:
            await asyncio.sleep(PATROL_SECONDS / 2)
        log.warning("the lease is lost, so its actions are dropped", extra={"lease": self._lease})

    async def _settle(self) -> None:
        """A call that ends now leaves its successor in no doubt."""
        until = time.monotonic() + SETTLE_SECONDS
        while not self._heartbeat.lost and time.monotonic() < until:
            if all(run.resting for run, _ in self._runs.values()):
                return
            await asyncio.sleep(0.01)

    async def _claim_loop(self) -> None:
        wanted, consumer = self._executor.wanted, self._executor.consumer
        paused: bool | None = None
        while not self._heartbeat.lost:
            wanted.clear()
            try:
                if self._in_doubt:
                    await self._reconcile()
                if keys := self._backlog.take(CLAIM_ROWS):
                    await self._claim(keys)
            except UNAVAILABLE:
                self._in_doubt = True
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if paused != (paused := self._backlog.room <= 0):
                (consumer.pause if paused else consumer.resume)()
            if not keys:
                consumer.commit()
                if self._more_overdue:
                    self._alert.set()
                await wanted.wait()

    async def _claim(self, keys: list[Key]) -> None:
        self._held.update(keys)
        try:
            async with self._executor.claims.connection() as connection:
                for attempt in await attempts.claim(connection, self._database.vault, self._lease, keys):
                    run = Run(self._shop, attempt)
                    self._runs[attempt.key] = run, asyncio.create_task(self._run(run))
        finally:
            for key in keys:
                if key not in self._runs:
                    self._release(key)

    async def _reconcile(self) -> None:
        """Hands back rows that name this lease but have no run: a claim's answer was lost."""
        self._in_doubt = False
        held = set(self._runs)
        async with self._database.connection() as connection:
            self._backlog.add(await attempts.hand_back(connection, self._lease, keeping=held))

    async def _run(self, run: Run) -> None:
        attempt, task = run.attempt, run.attempt.task
        ids = {"root_id": attempt.root_id, "stack_id": task.stack_id, "task_id": task.id}
        try:
            with (
                log_context(**ids, attempt=attempt.number),
                span(task.verb, task.trace, type=task.type, path=task.path, attempt=attempt.number),
            ):
                if attempt.number > 1:
                    log.info("resuming a %s", task.verb)
                if ending := await run.run():
                    _ENDED[kind := ending.outcome.kind].inc()
                    if kind in ("failed", "retry"):  # Not the reason, which may quote a hidden value.
                        log.warning("a %s failed%s", task.verb, ", and will be retried" * (kind == "retry"))
        except Exception:
            log.exception("an attempt broke", extra=ids)
        finally:
            del self._runs[attempt.key]
            self._release(attempt.key)

    def _release(self, key: Key) -> None:
        if key in self._held:
            self._held.remove(key)
            self._backlog.release(key)
            if self._backlog or self._backlog.room == 1:
                self._executor.wanted.set()

    def _remind(self, attempt: Attempt, seconds: float) -> None:
        hint = Hint(*attempt.key, attempt.project, attempt.task.type, attempt.task.pool)
        asyncio.get_running_loop().call_later(seconds + 0.01, self._executor.offer, [hint])

    async def _patrol_loop(self) -> None:
        reconciled_at, connections = time.monotonic(), 1
        while not self._heartbeat.lost:
            self._alert.clear()
            self._heartbeat.running = len(self._runs)
            metrics.RUNNING_ACTIONS.set(len(self._runs))
            if (
                connections < self._heartbeat.connections
                or time.monotonic() > reconciled_at + RECONCILE_SECONDS
            ):
                reconciled_at, connections = time.monotonic(), self._heartbeat.connections
                self._in_doubt = True
                self._executor.wanted.set()
            await persist("look for work", self._patrol)
            pause = PATROL_SECONDS if self._executor.bus.connected else PATROL_SECONDS_WITHOUT_BUS
            if await wait_for(self._alert, pause):
                await asyncio.sleep(_ALERT_GAP_SECONDS)

    async def _patrol(self) -> None:
        """Reads what no message is trusted to bring: cancels, deadlines and overdue work."""
        pools, late_at = self._executor.settings.pools, time.time() - DEADLINE_GRACE_SECONDS
        async with self._database.connection() as connection:
            self._backlog.peers = max(await leases.count_peers(connection, pools), 1)
            mine, unclaimed = await attempts.cancelled(connection, self._lease, pools)
            for key in mine & self._runs.keys():
                self._runs[key][0].stop("cancelled")
            if late := [key for key, (run, _) in self._runs.items() if run.attempt.deadline < late_at]:
                self._enforce(await attempts.deadlines(connection, late), late_at)
            overdue = []
            if self._backlog.room > 0:
                saturated = self._backlog.saturated()
                patience = OVERDUE_SECONDS if self._executor.bus.connected else 0
                overdue = await attempts.overdue(connection, pools, patience, saturated, OVERDUE_ROWS)
        self._more_overdue = len(overdue) == OVERDUE_ROWS
        if overdue or unclaimed or self._backlog:
            self._backlog.add_urgent(unclaimed)
            self._executor.offer(overdue)

    def _enforce(self, deadlines: Mapping[Key, float], late_at: float) -> None:
        """A newer request may have renewed a deadline since the claim."""
        for key in deadlines.keys() & self._runs.keys():
            run = self._runs[key][0]
            run.attempt.deadline = deadlines[key]
            if deadlines[key] < late_at:
                run.stop("timed out")


_ENDED = {
    kind: metrics.ATTEMPTS.labels(kind)
    for kind in ("done", "failed", "cancelled", "replace", "gone", "retry")
}
