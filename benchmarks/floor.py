"""The floor: the same hops and durable commits through Kafka and PostgreSQL, with no engine between them.

One process queues tasks and records results, with two events for each; another claims and ends them.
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

from benchmarks.rig import Rig, Rows
from benchmarks.speed import Steps, medians

_TABLES = "CREATE TABLE work (id int PRIMARY KEY, state int); CREATE TABLE story (id int, state int)"
_PLAN = """
    WITH queued AS (INSERT INTO work SELECT unnest($1::int[]), 0),
         ended AS (UPDATE work SET state = 3 WHERE id = ANY($2::int[]))
    INSERT INTO story SELECT unnest($1::int[]), 0 UNION ALL SELECT unnest($2::int[]), 3"""
_MOVE = "UPDATE work SET state = $2 WHERE id = ANY($1::int[])"


def floor(rig: Rig) -> Rows:
    """Kafka and PostgreSQL alone, on the wide and chain workloads."""
    with rig.storage() as (url, prefix), asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        place = (url, rig.kafka, prefix)
        runner.run(_prepare(*place))
        worker = multiprocessing.get_context("spawn").Process(target=_work, args=place)
        worker.start()
        link = _link(*place, "results")
        try:
            planner = _Planner(prefix, *runner.run(link.__aenter__()))
            runner.run(planner.move(1, 200))

            def wide(size: int) -> Steps:
                yield "create", runner.run(planner.move(size, 1))

            def chain(size: int) -> Steps:
                yield "create", runner.run(planner.move(1, size))

            for size, run in ((1000, wide), (10_000, wide), (100, chain)):
                yield from medians(rig, run.__name__, rig.size(size), run)
            runner.run(link.__aexit__(None, None, None))
        finally:
            worker.kill()
            worker.join()


class _Planner:
    def __init__(self, prefix: str, database: Any, producer: Any, consumer: Any) -> None:
        self._prefix, self._database, self._producer, self._consumer = prefix, database, producer, consumer
        self._last = 0

    async def move(self, width: int, depth: int) -> float:
        began = time.perf_counter()
        ended: list[int] = []
        for _ in range(depth):
            ids, self._last = list(range(self._last, self._last + width)), self._last + width
            await self._step(ids, ended)
            ended = []
            while len(ended) < width:
                ended += await _receive(self._consumer)
        await self._step([], ended)
        return time.perf_counter() - began

    async def _step(self, queued: list[int], ended: list[int]) -> None:
        await self._database.execute(_PLAN, queued, ended)
        if queued:
            await self._producer.send(f"{self._prefix}.tasks", msgspec.json.encode(queued))
        for id in queued + ended:
            await self._producer.send(f"{self._prefix}.events", b"%d" % id, partition=0)


def _work(url: str, kafka: str, prefix: str) -> None:
    async def serve() -> None:
        async with _link(url, kafka, prefix, "tasks") as (database, producer, consumer):
            while True:
                if ids := await _receive(consumer):
                    await database.execute(_MOVE, ids, 1)
                    await database.execute(_MOVE, ids, 2)
                    await producer.send(f"{prefix}.results", msgspec.json.encode(ids))

    uvloop.run(serve())


async def _receive(consumer: Any) -> list[int]:
    batches = (await consumer.getmany(timeout_ms=1000)).values()
    return [id for records in batches for record in records for id in msgspec.json.decode(record.value)]


async def _prepare(url: str, kafka: str, prefix: str) -> None:
    database = await asyncpg.connect(url)
    await database.execute(_TABLES)
    await database.close()
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()
    await admin.create_topics([NewTopic(f"{prefix}.{name}", 1, 1) for name in ("tasks", "results", "events")])
    await admin.close()


@asynccontextmanager
async def _link(url: str, kafka: str, prefix: str, topic: str) -> AsyncIterator[tuple[Any, Any, Any]]:
    database = await asyncpg.connect(url, server_settings={"enable_seqscan": "off", "jit": "off"})
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka, acks="all") as producer,
        AIOKafkaConsumer(bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer,
    ):
        consumer.assign([TopicPartition(f"{prefix}.{topic}", 0)])
        yield database, producer, consumer
    await database.close()
