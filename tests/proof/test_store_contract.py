"""Runs the same cases on the simulator's model of the store and on PostgreSQL, so that the two stay equal."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from msgspec import structs
from tests.proof.simulation.store import SimulatedStore

from stoker_converge.model.commands import Command, DeleteStack
from stoker_converge.model.effects import Effects
from stoker_converge.model.rows import InFlight, Resource, RootState, Stack
from stoker_resources.contract import Checkpoint
from stoker_store.core import leases
from stoker_store.core.rows import decrypt_root_state
from stoker_store.planner import inputs, steps, trees
from stoker_store.tasks import attempts, orphans
from tests.support.work import done, task

LATER = 600
"""A delay in seconds that does not end during a test."""


class _WallClock:
    @property
    def now(self):
        return time.time()


class ModelStore:
    """The calls of the contract, on the simulator's model."""

    def __init__(self):
        self.state = RootState(root_id="root", project="project")
        self._store = SimulatedStore(_WallClock(), "root", "project")

    async def accept_operation(self, number):
        self._store.add_command(Command(number=number, stack_id="root", request=DeleteStack()))

    async def take_over(self):
        self._store.version += 1
        return self._store.version

    async def commit(self, version, read=(), **effects):
        return self._store.commit_step(version, Effects(self.state, **effects), read, None)

    async def load(self):
        tree = self._store.load_tree()
        return tree.root_state, list(tree.stacks.values()), list(tree.rows.values())

    async def outcome_keys(self, limit):
        return self._store.read_inputs(0, limit)[1]

    async def open_lease(self):
        return SimpleNamespace(lease_ended=False)

    async def end_lease(self, lease):
        lease.lease_ended = True

    async def claim(self, lease, task_id):
        return self._store.claim(lease, task_id)

    async def save(self, lease, attempt, checkpoint):
        return self._store.save_checkpoint(lease, attempt, checkpoint)

    async def park(self, lease, attempt, checkpoint):
        return self._store.park(lease, attempt, checkpoint)

    async def end(self, lease, ending):
        return self._store.end(lease, ending)

    async def release(self, lease):
        self._store.release(self._store.claimed_by(lease))

    async def queue_sweep(self, create):
        self._store.queue_orphan_sweep(create)

    async def kept_objects(self, sweep):
        return self._store.kept_objects(sweep)

    async def schedule(self):
        return {id: (row.due_at, row.deadline, row.detached) for id, row in self._store.attempts.items()}


class PostgresStore:
    """The calls of the contract, on `stoker_store`."""

    def __init__(self, root):
        self.state, self._root, self._pool, self._vault = root.state, root, root.pool, root.vault

    async def accept_operation(self, number):
        await self._pool.execute("UPDATE roots SET accepted = $1, last_operation = $1", number)

    async def take_over(self):
        [acquired] = await trees.acquire(self._pool, 1, {self._root.id: True})
        return acquired.version

    async def commit(self, version, read=(), **effects):
        effects = Effects(self.state, **effects)
        step = steps.encrypt_step(self._vault, effects, version=version, working=True, read_outcomes=read)
        async with self._root.database.transaction() as connection:
            return bool(await steps.store_steps(connection, 1, [step]))

    async def load(self):
        [acquired] = await trees.acquire(self._pool, 1, {self._root.id: True})
        state = decrypt_root_state(self._vault, self._root.id, acquired.project, acquired.state_blob)
        return tuple(await trees.load_rows(self._pool, self._vault, state))

    async def outcome_keys(self, limit):
        return list((await inputs.read_inputs(self._pool, {self._root.id: 0}, limit))[self._root.id].outcomes)

    async def open_lease(self):
        return await self._root.lease()

    async def end_lease(self, lease):
        await leases.end_lease(self._pool, lease)

    async def claim(self, lease, task_id):
        return next(iter(await self._root.claim(lease, task_id)), None)

    async def save(self, lease, attempt, checkpoint):
        return bool(await attempts.save(self._pool, self._vault, lease, [(attempt, checkpoint)]))

    async def park(self, lease, attempt, checkpoint):
        return bool(await attempts.park(self._pool, self._vault, lease, [(attempt, checkpoint)]))

    async def end(self, lease, ending):
        return bool(await attempts.end(self._pool, self._vault, lease, [ending]))

    async def release(self, lease):
        await attempts.release(self._pool, lease)

    async def queue_sweep(self, create):
        await orphans.queue_sweeps(self._pool, self._vault, [create])

    async def kept_objects(self, sweep):
        return await orphans.kept_objects(self._pool, self._vault, sweep)

    async def schedule(self):
        rows = await self._root.rows()
        return {row["task_id"]: (row["due_at"], row["deadline"], row["detached"]) for row in rows}


@pytest.fixture(params=["model", "PostgreSQL"])
def store(request):
    return ModelStore() if request.param == "model" else PostgresStore(request.getfixturevalue("root"))


async def step(store, **effects):
    assert await store.commit(await store.take_over(), **effects)


async def running(store, *tasks):
    """Queue the tasks, and return a new lease, followed by the attempts that it has claimed."""
    await step(store, tasks=list(tasks))
    lease = await store.open_lease()
    return lease, *[await store.claim(lease, each.id) for each in tasks]


def retried(attempt, delay=0, **changes):
    return replace(done(attempt), next=replace(attempt, number=attempt.number + 1, **changes), delay=delay)


def resource(store, id, **fields):
    texts = dict.fromkeys(("name", "path", "type", "resolved_type"), f"r{id}")
    return Resource(id=id, stack_id=store.state.root_id, created_at=1.0, **texts, **fields)


def soon(seconds):
    """Return what equals a time that was `seconds` ahead at some moment of the test."""
    return pytest.approx(time.time() + seconds, abs=25)


async def test_a_tree_is_loaded_as_its_steps_left_it(store):
    root = Stack(id=store.state.root_id, name="root", created_at=1.0)
    nested = [Stack(id=id, name=id, parent_id=root.id, depth=1, created_at=1.0) for id in ("kept", "deleted")]
    await step(store, stacks=[root, *nested], added=[resource(store, 1), resource(store, 2)])
    changed, store.state.last_id = resource(store, 1, status="FAILED"), 2
    deleted = structs.replace(nested[1], deleted_at=2.0)

    await step(store, stacks=[deleted], changed=[changed, resource(store, 3)], removed=[2])

    state, stacks, rows = await store.load()
    assert (state, sorted(stacks, key=lambda stack: stack.depth), rows) == (
        store.state,
        [root, nested[0]],
        [changed],
    )


async def test_a_step_is_stored_only_with_the_latest_version(store):
    old, new = await store.take_over(), await store.take_over()

    assert not await store.commit(old, tasks=[task(1)])
    assert await store.commit(new, tasks=[task(2)])
    assert not await store.commit(new, tasks=[task(3)])
    assert await store.commit(new + 1, tasks=[task(4)])
    assert (await store.schedule()).keys() == {2, 4}


async def test_a_final_event_is_refused_until_the_latest_operation_has_been_read(store):
    await store.accept_operation(1)
    version = await store.take_over()

    assert not await store.commit(version, ends_operation=True)
    store.state.last_command = 1
    assert await store.commit(version, ends_operation=True)


async def test_an_attempt_is_claimed_once_when_it_is_due_and_by_an_open_lease(store):
    queued = task(1)
    await step(store, tasks=[queued, task(2, not_before=time.time() + LATER)])
    ended, first, second = [await store.open_lease() for _ in range(3)]
    await store.end_lease(ended)

    assert await store.claim(ended, 1) is None
    attempt = await store.claim(first, 1)
    assert (attempt.task, attempt.number, attempt.deadline) == (queued, 1, queued.deadline)
    assert [await store.claim(second, id) for id in (1, 2, 3)] == [None] * 3


async def test_a_write_needs_the_lease_and_the_number_of_the_attempt(store):
    lease, old = await running(store, task())
    await store.release(lease)
    new, other = await store.claim(lease, 1), await store.open_lease()

    for writer, attempt in ((lease, old), (other, new), (None, new)):
        assert not await store.save(writer, attempt, Checkpoint())
        assert not await store.park(writer, attempt, Checkpoint(channel="door"))
        assert not await store.end(writer, retried(attempt))
        assert not await store.end(writer, done(attempt))
    assert await store.end(lease, done(new))
    assert (await store.outcome_keys(10), await store.schedule()) == ([(1, 2)], {})


async def test_an_attempt_that_is_not_running_can_only_be_ended_for_good(store):
    lease, attempt = await running(store, task())
    await store.park(lease, attempt, Checkpoint(channel="door", delay=LATER))

    assert not await store.save(None, attempt, Checkpoint())
    assert not await store.park(None, attempt, Checkpoint(channel="door"))
    assert not await store.end(None, retried(attempt))
    assert await store.end(None, done(attempt))


async def test_a_retry_keeps_its_checkpoint_and_counters_and_waits_for_its_delay(store):
    lease, first, second = await running(store, task(1), task(2))
    ending = retried(
        first, checkpoint=Checkpoint({"job": 7}, "disk"), uncertain=True, failures=1, losses=2, kills=3
    )

    assert await store.end(lease, ending) and await store.end(lease, retried(second, LATER))

    assert (await store.claim(lease, 1), await store.claim(lease, 2)) == (ending.next, None)


async def test_a_released_attempt_is_uncertain_only_without_a_checkpoint(store):
    lease, first, second = await running(store, task(1), task(2))
    await store.save(lease, first, checkpoint := Checkpoint({"job": 7}, "disk"))

    await store.release(lease)

    assert await store.claim(lease, 1) == replace(first, number=2, checkpoint=checkpoint)
    assert await store.claim(lease, 2) == replace(second, number=2, uncertain=True)
    assert await store.outcome_keys(10) == []


async def test_a_parked_attempt_is_due_after_its_delay_or_soon_after_its_deadline(store):
    lease, *claimed = await running(store, task(1), task(2, deadline=time.time() + 100))

    for attempt in claimed:
        assert await store.park(lease, attempt, Checkpoint(channel="door", delay=LATER))

    schedule = await store.schedule()
    assert (schedule[1][0], schedule[2][0]) == (soon(LATER), claimed[1].deadline + 2)


async def test_a_cancelled_attempt_never_waits(store):
    lease, parked, to_park, to_retry = await running(store, task(1), task(2), task(3))
    await store.park(lease, parked, Checkpoint(channel="door", delay=LATER))

    await step(store, cancels=[1, 2, 3])
    await store.park(lease, to_park, Checkpoint(channel="door", delay=LATER))
    await store.end(lease, retried(to_retry, LATER))

    for id in (1, 2, 3):
        attempt = await store.claim(lease, id)
        assert (attempt.cancelled, attempt.deadline) == (True, soon(steps.CANCEL_SECONDS))


async def test_a_new_deadline_spares_detached_and_cancelled_tasks(store):
    await step(store, tasks=[task(1, deadline=5.0), task(2, deadline=5.0, detached=True)])

    await step(store, tasks=[task(3)], cancels=[3], renewed_deadline=1e10)

    schedule = await store.schedule()
    assert [schedule[id][1] for id in (1, 2, 3)] == [1e10, 5.0, soon(steps.CANCEL_SECONDS)]


async def test_outcomes_are_read_in_order_until_a_step_has_stored_them(store):
    lease, *claimed = await running(store, task(1), task(2), task(3, detached=True), task(4))
    for attempt in reversed(claimed):
        await store.end(lease, done(attempt))

    assert await store.outcome_keys(2) == [(1, 1), (2, 1)]
    await step(store, read=[(1, 1), (2, 1)])
    assert await store.outcome_keys(2) == [(4, 1)]


async def test_an_orphan_sweep_is_queued_once_for_each_attempt(store):
    _, create = await running(store, task())

    for attempt in (create, create, replace(create, number=2)):
        await store.queue_sweep(attempt)

    sweeps = [row for id, row in (await store.schedule()).items() if id != 1]
    assert sweeps == [(soon(2), create.deadline + 86_400, True)] * 2


async def test_an_orphan_sweep_keeps_the_result_of_an_uncertain_create_and_the_current_object(store):
    lease, certain, uncertain = await running(store, task(1), task(2))
    assert await store.kept_objects(uncertain) == "create is running"

    await store.end(lease, done(certain, physical_id="a"))
    await store.end(lease, done(uncertain, physical_id="b", uncertain=True))
    assert (await store.kept_objects(certain), await store.kept_objects(uncertain)) == (
        "create was certain",
        ["b"],
    )

    await step(store, added=[resource(store, 2, physical_id="c")])
    assert await store.kept_objects(uncertain) == ["b", "c"]

    again = InFlight(task_id=3, verb="create", action="CREATE", traversal=2)
    await step(store, changed=[resource(store, 2, in_flight=again)])
    assert await store.kept_objects(uncertain) == "create is running"
