"""The worker pool: fairness between projects, limits, and recovery from a failed job."""

import asyncio
from contextlib import asynccontextmanager

import psutil
import pytest

from stoker_api.errors import ApiError, OverLimit, Unavailable
from stoker_api.workers.context import load_worker_config
from stoker_api.workers.pool import WorkerPool
from tests.api import jobs
from tests.support.stokers import make_settings
from tests.support.waiting import eventually_async


@asynccontextmanager
async def workers_with(**settings):
    workers = WorkerPool(load_worker_config(make_settings(**settings)))
    try:
        yield workers
    finally:
        await workers.close()


async def test_one_projects_slow_templates_leave_a_worker_for_the_others(tmp_path):
    started, until = tmp_path / "started", tmp_path / "until"
    async with workers_with(validators=2) as workers:
        slow = [
            asyncio.create_task(workers.run("greedy", jobs.wait_for_file, started, until)) for _ in range(5)
        ]
        await eventually_async(started.exists)

        pid = await workers.run("other", jobs.pid)

        assert not any(task.done() for task in slow)
        until.touch()
        await asyncio.gather(*slow)
    assert not psutil.pid_exists(pid)


async def test_a_job_that_exceeds_the_time_limit_is_stopped(tmp_path):
    async with workers_with(validation_seconds=0.1) as workers:
        with pytest.raises(OverLimit, match=r"0\.1 s"):
            await workers.run("p", jobs.wait_for_file, tmp_path / "started", tmp_path / "never")


async def test_a_failed_job_does_not_affect_the_next_job(caplog):
    secret = "planted"
    async with workers_with(validation_megabytes=256) as workers:
        with pytest.raises(OverLimit, match="256 MiB"):
            await workers.run("p", jobs.exceed_memory_limit)
        with pytest.raises(ApiError) as failure:
            await workers.run("p", jobs.raise_with_secret, secret)
        with pytest.raises(Unavailable):
            await workers.run("p", jobs.exit_process)

        assert psutil.pid_exists(await workers.run("p", jobs.pid))
    logged = str([vars(record) for record in caplog.records])
    assert "KeyError" in logged and secret not in logged + str(failure.value)


async def test_a_pool_that_two_projects_use_starts_a_spare_worker_before_it_is_needed():
    async with workers_with(validators=2) as workers:
        first = await workers.run("a", jobs.pid)

        async def another_worker_answers():
            return await workers.run("b", jobs.pid) != first

        await eventually_async(another_worker_answers)
