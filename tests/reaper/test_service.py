"""Tests a reaper on PostgreSQL."""

import time
from dataclasses import replace

import pytest

from stoker_bus.memory import MemoryBus
from stoker_bus.messages import AttemptsEnded, Wake
from stoker_reaper import service
from stoker_store.core import leases
from stoker_store.maintenance import reaping
from tests.support.work import running_service, task


@pytest.fixture
def bus():
    return MemoryBus()


@pytest.fixture
def reaper(settings, bus, monkeypatch):
    monkeypatch.setattr(service, "RESYNC_SECONDS", 0.05)
    return lambda: running_service(service.run, replace(settings, lease_seconds=0.5), bus)


async def test_two_reapers_requeue_a_lost_executors_work_once_and_leave_a_live_ones(root, reaper, bus):
    await root.step(tasks=[task(1), task(2)])
    dead, live = await root.lease(seconds=-1), await root.lease()
    await root.claim(dead, 1)
    await root.claim(live, 2)

    async with reaper(), reaper(), bus.consume(["tasks.default"], "executor") as tasks:
        assert [message.task_ids for message in await tasks.poll()] == [[1]]

    [outcome] = await root.outcomes()
    assert (outcome.kind, outcome.executor.endswith(f"/{dead}")) == ("lost", True)
    assert [(row["attempt"], row["lease"]) for row in await root.rows()] == [(2, None), (1, live)]
    async with bus.consume(["inbox"], "planner") as inbox:
        assert AttemptsEnded(root.id, [1]) in await inbox.poll()


async def test_a_lost_message_is_sent_again_at_growing_intervals(root):
    await root.step(tasks=[task(1), task(2, not_before=time.time() + 600)])
    assert await reaping.attempts_to_announce(root.pool) == []
    await root.pool.execute("UPDATE attempts SET due_at = due_at - 100, resend_at = resend_at - 100")

    assert [(hint.task_id, again) for hint, again in await reaping.attempts_to_announce(root.pool)] == [
        (1, True)
    ]

    assert (await root.rows())[0]["resend_at"] > time.time() + 50


async def test_a_stored_timer_wakes_the_planner(root, reaper, bus):
    root.state.wake_at = time.time() - 60
    await root.step()
    async with reaper(), bus.consume(["inbox"], "planner") as inbox:
        assert (await inbox.poll())[0] == Wake(root.id, "overdue")


async def test_work_that_no_executor_will_end_fails_with_its_cause(root, reaper):
    long_ago = time.time() - 60
    await root.step(
        tasks=[
            task(1, deadline=long_ago),
            task(2, deadline=long_ago),
            task(3, pool="local", not_before=long_ago),
            task(4),
        ],
        cancels=[4],
    )
    await root.claim(await root.lease(), 2)

    async with reaper():
        unclaimed, hung, unserved, cancelled = await root.wait_for_outcomes()

    assert "waiting for an executor of the pool 'default'" in unclaimed.reason
    assert (hung.reason, hung.uncertain, cancelled.kind) == ("the action timed out", True, "cancelled")
    assert "the pool 'local', which no executor serves" in unserved.reason


async def test_a_pool_is_still_served_while_its_executor_restarts(database):
    await leases.end_lease(database.pool, await leases.open_lease(database.pool, "executor", 5, ["local"]))
    assert await leases.served_pools(database.pool) == {"default", "local"}
    await database.pool.execute("UPDATE leases SET renewed_at = renewed_at - $1", leases.POOL_MEMORY_SECONDS)
    assert await leases.served_pools(database.pool) == {"default"}
