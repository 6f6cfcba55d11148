"""The reaper: ends the leases that ran out, and finds whatever a lost message or a timer left waiting."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence

from stoker_bus.bus import Bus
from stoker_bus.messages import Wake
from stoker_bus.tasks import ended_messages, task_messages
from stoker_reaper import verdicts
from stoker_runtime import metrics
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import run_until
from stoker_store import attempts, leases, planning, reaping, retention
from stoker_store.database import UNAVAILABLE, Database
from stoker_store.outages import connect, report
from stoker_store.work import Ending, RetryPolicy

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
ROUND_SECONDS = 3.0
"""Between the looks that read all attempts."""
NEGLECT_SECONDS = 3.0
"""A root's inputs may wait this long before its planner is reminded."""
_DAY_SECONDS = 86_400


async def run(settings: Settings, bus: Bus, stop: asyncio.Event, ready: Callable[[], None]) -> None:
    if (database := await connect(settings, "reaper", 4, stop)) is None:
        return
    try:
        reaper = Reaper(settings, database, bus)
        ready()
        duties = run_until(
            stop,
            reaper.repeat(min(TICK_SECONDS, settings.lease_seconds / 4), reaper.tick),
            reaper.repeat(ROUND_SECONDS, reaper.round),
            reaper.repeat(settings.retention_seconds, reaper.purge),
        )
        await asyncio.gather(duties, leases.announce(database, "reaper", stop))
    finally:
        await database.close()


class Reaper:
    def __init__(self, settings: Settings, database: Database, bus: Bus) -> None:
        self._settings, self._database, self._vault, self._bus = settings, database, database.vault, bus
        self._watch = verdicts.Watch(settings.lease_seconds)
        self._policy = RetryPolicy(failures=settings.retries, first_delay=settings.retry_seconds)
        self._judging = False

    async def repeat(self, seconds: float, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await duty()
            except UNAVAILABLE as error:
                if self._watch.since is not None:
                    report("reap", error)
                self._watch.outage()
                self._judging = False
            except Exception:
                log.exception("a duty of the reaper failed, and will be tried again")
            await asyncio.sleep(seconds)

    async def tick(self) -> None:
        async with self._database.connection() as connection:
            expired = await reaping.any_expired(connection)
        self._judging = self._watch.contact(time.monotonic())
        while expired and self._judging:
            expired = await self._reap_one()
        async with self._database.connection() as connection:
            due = await reaping.unannounced(connection)
        metrics.REPUBLISHED.inc(sum(again for _, again in due))
        self._bus.publish(*task_messages(hint for hint, _ in due))

    async def _reap_one(self) -> bool:
        async with self._database.transaction() as connection:
            if (lease := await reaping.end_expired_lease(connection)) is None:
                return False
            if lease.service != "executor":
                return True
            orphans = await reaping.orphans(connection, self._vault, lease.id)
            endings = [
                verdicts.after_loss(orphan, lease.name, lease.accused, self._policy) for orphan in orphans
            ]
            await attempts.end(connection, self._vault, lease.id, endings)
            await attempts.hand_back(connection, lease.id)  # Any that this reaper has no key to read.
            await attempts.alert_executors(connection)
        log.warning(
            "executor %s is lost, with %d actions", lease.name, len(endings), extra={"lease": lease.id}
        )
        metrics.LOST_EXECUTORS.inc()
        metrics.REQUEUED.inc(sum(ending.next is not None for ending in endings))
        self._tell_planners(endings)
        return True

    async def round(self) -> None:
        if self._judging:
            await self._end_abandoned()
        async with self._database.connection() as connection:
            roots = await planning.neglected(connection, None, NEGLECT_SECONDS)
            gauges = await reaping.gauges(connection)
        reminders = [Wake(root.root_id, "overdue") for root in roots if root.needs_step]
        metrics.REPUBLISHED.inc(len(reminders))
        self._bus.publish(*reminders)
        metrics.LIVE_EXECUTORS.set(gauges.executors)
        metrics.QUEUED_TASKS.set(gauges.queued)
        metrics.OLDEST_QUEUED_SECONDS.set(gauges.oldest_seconds)

    async def _end_abandoned(self) -> None:
        """Ends the attempts that no executor will: overdue ones, and those of a pool that nobody serves."""
        async with self._database.transaction() as connection:
            late = await reaping.past_deadline(connection, self._vault, verdicts.OVERDUE_GRACE_SECONDS)
            ended = []
            for lease, held in late.items():
                endings = [verdicts.after_deadline(attempt, running=lease is not None) for attempt in held]
                await attempts.end(connection, self._vault, lease, endings)
                ended += endings
            served = await leases.served_pools(connection)
            unserved = await reaping.unserved(connection, self._vault, served, verdicts.UNSERVED_SECONDS)
            endings = [verdicts.without_pool(attempt) for attempt in unserved]
            await attempts.end(connection, self._vault, None, endings)
        self._tell_planners(ended + endings)

    async def purge(self) -> None:
        settings = self._settings
        keep = retention.Retention(
            settings.keep_deleted_days * _DAY_SECONDS,
            settings.keep_history_days * _DAY_SECONDS,
            settings.keep_events,
        )
        async with self._database.connection() as connection:
            if count := await retention.purge(connection, keep):
                log.info("retention deleted %d rows", count)

    def _tell_planners(self, endings: Sequence[Ending]) -> None:
        self._bus.publish(*ended_messages(e.attempt.key for e in endings if not e.attempt.task.detached))
