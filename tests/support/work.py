"""Builds tasks and their rows, to test the store, an executor or a reaper without a planner."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager
from itertools import count

from stoker_converge.model.effects import Effects
from stoker_converge.model.identifiers import derive_action_id, derive_token
from stoker_converge.model.rows import RootState
from stoker_converge.model.tasks import Outcome, Task
from stoker_store.core import leases
from stoker_store.core.connect import connect
from stoker_store.formats.blob_columns import OUTCOME
from stoker_store.planner import steps
from stoker_store.tasks import attempts
from stoker_store.tasks.model import Attempt, AttemptEnd
from stoker_store.tasks.rows import decrypt_attempts
from tests.support.waiting import eventually_async

ROOT = "00000000-0000-4000-8000-000000000001"


def task(id=1, verb="create", type="Test::Thing", **fields):
    """Return a task for the resource `r<id>` of the tree `ROOT`."""
    given = {"pool": "default", "deadline": time.time() + 3600, "properties": {}, "resource_id": id, **fields}
    location = {"stack_id": ROOT, "stack_name": "shop", "name": f"r{id}", "path": f"r{id}"}
    token = derive_token(ROOT, given["resource_id"], "")
    action_id = derive_action_id(token, id, "")
    return Task(id=id, action_id=action_id, verb=verb, type=type, token=token, **location, **given)


def attempt(task, **fields):
    """Return an attempt at the task."""
    fields = {"task_id": task.id, "deadline": task.deadline, **fields}
    return Attempt(root_id=ROOT, project="project", task=task, **fields)


def done(attempt, **fields):
    """Return the successful end of the attempt."""
    ids = {"task_id": attempt.task.id, "resource_id": attempt.task.resource_id, "attempt": attempt.number}
    return AttemptEnd(attempt, Outcome(kind="done", **ids, **fields))


class StoredTree:
    """A tree without a planner. The test writes the tree's rows, as a planner would."""

    def __init__(self, database, project="project"):
        self.database, self.vault, self.pool = database, database.vault, database.pool
        self.id = str(uuid.uuid4())
        self.state = RootState(root_id=self.id, project=project)
        self._versions = count()

    async def add(self):
        """Insert the tree's row in `roots`, and return self."""
        await self.pool.execute(
            "INSERT INTO roots (id, project, name) VALUES ($1, $2, $1)", self.id, self.state.project
        )
        return self

    def encrypt_step(self, working=False, read_outcomes=(), **effects):
        """Return the tree's next step with these effects, ready to store."""
        step, version = Effects(self.state, **effects), next(self._versions)
        return steps.encrypt_step(
            self.vault, step, version=version, working=working, read_outcomes=read_outcomes
        )

    async def step(self, lease=0, **effects):
        """Store a step with these effects, and return whether the store accepted it."""
        async with self.database.transaction() as connection:
            return self.id in await steps.store_steps(connection, lease, [self.encrypt_step(**effects)])

    async def lease(self, seconds=600, service="executor"):
        """Open a lease that serves the default pool, and return its id."""
        return await leases.open_lease(self.pool, service, seconds, ["default"])

    async def claim(self, lease, *ids):
        """Claim the attempts of these tasks under the lease."""
        return decrypt_attempts(
            self.vault, await attempts.claim(self.pool, lease, [(self.id, id) for id in ids])
        )

    async def rows(self):
        """Return the tree's rows in `attempts`."""
        return await self.pool.fetch("SELECT * FROM attempts WHERE root_id = $1 ORDER BY task_id", self.id)

    async def outcomes(self):
        """Return the tree's stored outcomes, ordered by task and attempt."""
        query = "SELECT body, root_id, task_id, attempt FROM outcomes WHERE root_id = $1 ORDER BY 3, 4"
        rows = await self.pool.fetch(query, self.id)
        return [self.vault.decrypt(OUTCOME, tuple(key), body) for body, *key in rows]

    async def wait_for_outcomes(self):
        """Wait until no attempt is left, and return the outcomes."""

        async def empty():
            return not await self.rows()

        await eventually_async(empty)
        return await self.outcomes()


@asynccontextmanager
async def open_test_database(settings):
    """Yield a connection pool, opened as the services open theirs."""
    database = await connect(settings, "test", 6, asyncio.Event())
    try:
        yield database
    finally:
        await database.close()


@asynccontextmanager
async def running_service(run, settings, bus, **options):
    """Run a service in this event loop. Leaving the block stops the service as SIGTERM would."""
    stop, ready = asyncio.Event(), asyncio.Event()
    service = asyncio.create_task(run(settings, bus, stop, ready.set, **options))
    await eventually_async(lambda: ready.is_set() or service.done())
    try:
        yield
    finally:
        stop.set()
        await service
