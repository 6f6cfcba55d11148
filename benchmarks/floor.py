"""Measures a lower bound for Stoker: the same messages and durable commits, without an engine.

One process queues tasks and records their results, with two events for each task. A second process claims
and completes the tasks.
"""

import asyncio
import multiprocessing
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
import msgspec
import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from benchmarks.harness import Harness, Rows
from benchmarks.speed import StepTimes, median_rows

# A task's state is 0 when queued, 1 when claimed, 2 when done, and 3 once its result is recorded.
_CREATE_TABLES = "CREATE TABLE work (id int PRIMARY KEY, state int); CREATE TABLE events (id int, state int)"
_STORE_STEP = """
    WITH queued AS (INSERT INTO work SELECT unnest($1::int[]), 0),
         ended AS (UPDATE work SET state = 3 WHERE id = ANY($2::int[]))
    INSERT INTO events SELECT unnest($1::int[]), 0 UNION ALL SELECT unnest($2::int[]), 3"""
_SET_STATE = "UPDATE work SET state = $2 WHERE id = ANY($1::int[])"


def floor(harness: Harness) -> Rows:
    """Time Kafka and PostgreSQL alone, on the wide and chain workloads."""
    with harness.storage() as (url, prefix), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        addresses = (url, harness.kafka, prefix)
        runner.run(_prepare(*addresses))
        executor = multiprocessing.get_context("spawn").Process(target=_run_executor, args=addresses)
        executor.start()
        connections = _connect(*addresses, "results")
        try:
            planner = _Planner(prefix, *runner.run(connections.__aenter__()))
            runner.run(planner.run_tasks(1, 200))

            def wide(size: int) -> StepTimes:
                yield "create", runner.run(planner.run_tasks(size, 1))

            def chain(size: int) -> StepTimes:
                yield "create", runner.run(planner.run_tasks(1, size))

            for size, run in ((1000, wide), (10_000, wide), (100, chain)):
                yield from median_rows(harness, run.__name__, harness.scaled(size), run)
            runner.run(connections.__aexit__(None, None, None))
        finally:
            executor.kill()
            executor.join()


class _Planner:
    """Makes a planner's commits and sends its messages, but decides nothing."""

    def __init__(self, prefix: str, database: Any, producer: Any, consumer: Any) -> None:
        self._prefix, self._database, self._producer, self._consumer = prefix, database, producer, consumer
        self._next_id = 0

    async def run_tasks(self, width: int, depth: int) -> float:
        """Run `depth` successive batches of `width` tasks, and return the seconds taken."""
        started = time.perf_counter()
        ended: list[int] = []
        for _ in range(depth):
            ids, self._next_id = list(range(self._next_id, self._next_id + width)), self._next_id + width
            await self._step(ids, ended)
            ended = []
            while len(ended) < width:
                ended += await _receive(self._consumer)
        await self._step([], ended)
        return time.perf_counter() - started

    async def _step(self, queued: list[int], ended: list[int]) -> None:
        """Commit new tasks and recorded results together, and then send the tasks and the events."""
        await self._database.execute(_STORE_STEP, queued, ended)
        if queued:
            await self._producer.send(f"{self._prefix}.tasks", msgspec.json.encode(queued))
        for id in queued + ended:
            await self._producer.send(f"{self._prefix}.events", b"%d" % id, partition=0)


def _run_executor(url: str, kafka: str, prefix: str) -> None:
    """Claim and complete each batch of tasks, in two commits, until the process is killed."""

    async def serve() -> None:
        async with _connect(url, kafka, prefix, "tasks") as (database, producer, consumer):
            while True:
                if ids := await _receive(consumer):
                    await database.execute(_SET_STATE, ids, 1)
                    await database.execute(_SET_STATE, ids, 2)
                    await producer.send(f"{prefix}.results", msgspec.json.encode(ids))

    uvloop.run(serve())


async def _receive(consumer: Any) -> list[int]:
    """Return the task ids that arrive within a second."""
    batches = (await consumer.getmany(timeout_ms=1000)).values()
    return [id for records in batches for record in records for id in msgspec.json.decode(record.value)]


async def _prepare(url: str, kafka: str, prefix: str) -> None:
    """Create the tables and topics."""
    database = await asyncpg.connect(url)
    await database.execute(_CREATE_TABLES)
    await database.close()
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()
    await admin.create_topics([NewTopic(f"{prefix}.{name}", 1, 1) for name in ("tasks", "results", "events")])
    await admin.close()


@asynccontextmanager
async def _connect(url: str, kafka: str, prefix: str, topic: str) -> AsyncIterator[tuple[Any, Any, Any]]:
    """Yield a database connection, a producer, and a consumer of `topic`."""
    database = await asyncpg.connect(url, server_settings={"enable_seqscan": "off", "jit": "off"})
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka, acks="all") as producer,
        AIOKafkaConsumer(bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer,
    ):
        consumer.assign([TopicPartition(f"{prefix}.{topic}", 0)])
        yield database, producer, consumer
    await database.close()
