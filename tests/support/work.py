"""Tasks and their rows, for testing the store, an executor or a reaper with no planner."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager
from itertools import count

from stoker_converge.messages import Effects, Outcome, Task, create_token
from stoker_converge.rows import Progress
from stoker_store import attempts, leases, steps
from stoker_store.outages import connect
from stoker_store.work import Attempt, Ending
from tests.support.waiting import soon

ROOT = "00000000-0000-4000-8000-000000000001"


def task(id=1, verb="create", type="Test::Thing", **fields):
    given = {"pool": "default", "deadline": time.time() + 3600, "properties": {}, "resource_id": id, **fields}
    place = {"stack_id": ROOT, "stack_name": "shop", "name": f"r{id}", "path": f"r{id}"}
    return Task(id=id, verb=verb, type=type, token=create_token(ROOT, given["resource_id"]), **place, **given)


def attempt(task, **fields):
    return Attempt(ROOT, "project", task, **{"task_id": task.id, "deadline": task.deadline, **fields})


def done(attempt, **fields):
    return Ending(
        attempt, Outcome(attempt.task.id, attempt.task.resource_id, attempt.number, "done", **fields)
    )


class Root:
    """Writes one tree's rows as its planner would."""

    def __init__(self, database, project="project"):
        self.database, self.vault, self.pool = database, database.vault, database.pool
        self.id = str(uuid.uuid4())
        self.progress = Progress(self.id, project)
        self._versions = count()

    async def add(self):
        await self.pool.execute(
            "INSERT INTO roots (id, project, name) VALUES ($1, $2, $1)", self.id, self.progress.project
        )
        return self

    def seal(self, working=False, read=(), **effects):
        step = Effects(self.progress, **effects)
        return steps.seal_step(self.vault, step, version=next(self._versions), working=working, read=read)

    async def step(self, lease=0, **effects):
        async with self.database.transaction() as connection:
            return self.id in await steps.store_steps(connection, lease, [self.seal(**effects)])

    async def lease(self, seconds=600, service="executor"):
        return await leases.open_lease(self.pool, service, seconds, ["default"])

    async def claim(self, lease, *ids):
        return await attempts.claim(self.pool, self.vault, lease, [(self.id, id) for id in ids])

    async def rows(self):
        return await self.pool.fetch("SELECT * FROM attempts WHERE root_id = $1 ORDER BY task_id", self.id)

    async def outcomes(self):
        query = "SELECT body FROM outcomes WHERE root_id = $1 ORDER BY task_id, attempt"
        return [Outcome(**self.vault.open(row[0])) for row in await self.pool.fetch(query, self.id)]

    async def settled(self):
        """The outcomes, once no attempt is left."""

        async def empty():
            return not await self.rows()

        await soon(empty)
        return await self.outcomes()


@asynccontextmanager
async def opened(settings):
    database = await connect(settings, "test", 4, asyncio.Event())
    try:
        yield database
    finally:
        await database.close()


@asynccontextmanager
async def serving(run, settings, bus, **options):
    """Runs a service in this loop; leaving stops it as SIGTERM would."""
    stop, ready = asyncio.Event(), asyncio.Event()
    service = asyncio.create_task(run(settings, bus, stop, ready.set, **options))
    await soon(lambda: ready.is_set() or service.done())
    try:
        yield
    finally:
        stop.set()
        await service
