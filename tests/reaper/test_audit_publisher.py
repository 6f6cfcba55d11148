"""Tests how reapers publish the audit trail, and how long they keep it."""

import asyncio
import json
import random
from dataclasses import replace

import jsonschema
import pytest

from stoker_bus.kafka import KafkaBus
from stoker_bus.memory import MemoryBus
from stoker_cli.local.processes import free_port
from stoker_reaper import audit_publisher, service
from stoker_reaper.audit_publisher import AuditPublisher
from stoker_runtime.audit import Actor, AuditEntry, RequestSource
from stoker_store.api.audit import add_record
from stoker_store.maintenance import audit_outbox, retention
from tests.support.bus import kcat, metric_value
from tests.support.commands import REPOSITORY
from tests.support.waiting import eventually_async
from tests.support.work import running_service

SCHEMA = json.loads((REPOSITORY / "docs" / "schemas" / "audit.v1.json").read_text())


async def add(connection, project="shop", **details):
    actor = Actor(user="ada", project=project, authentication="token")
    entry = AuditEntry(
        project=project, action="stack.update", actor=actor, source=RequestSource(), details=details
    )
    await add_record(connection, entry)


async def claim(database, seconds=600):
    async with database.transaction() as connection:
        return await audit_outbox.claim_page(connection, "shop", limit=10, claim_seconds=seconds)


async def is_published(database):
    return not await database.pool.fetchval("SELECT count(*) FROM audit_outbox")


@pytest.fixture
def with_kafka(settings, kafka_address, topic_prefix):
    return replace(settings, kafka=kafka_address, topic_prefix=topic_prefix)


async def test_a_record_that_commits_late_follows_the_page_that_may_have_been_sent(database):
    async with database.transaction() as slow:
        await add(slow, name="slow")
        await add(database.pool, name="fast")
        first = await claim(database, seconds=-1)  # Its reaper dies, or only seems to.

    assert await claim(database) == first
    assert await claim(database) == []
    await audit_outbox.mark_published(database.pool, "shop", 1)
    second = await claim(database)
    await audit_outbox.mark_published(database.pool, "shop", 1)  # The first reaper has woken up.

    assert [(n, record["details"]["name"]) for n, record in first + second] == [(1, "fast"), (2, "slow")]
    assert await claim(database) == []
    assert not await is_published(database)


@pytest.mark.parametrize("claim_seconds", [600, 0], ids=["claims hold", "claims expire at once"])
async def test_two_reapers_publish_concurrent_writes_in_order(
    database, with_kafka, monkeypatch, claim_seconds
):
    monkeypatch.setattr(audit_publisher, "PAGE_RECORDS", 7)
    monkeypatch.setattr(audit_publisher, "PROJECTS_AT_ONCE", 2)
    projects, writers, count = ("a", "b", "c d"), 3, 60
    written = asyncio.Event()

    async def write(writer):
        for number in range(count):
            async with database.transaction() as connection:
                await add(connection, projects[number % 3], writer=writer, number=number)
                await connection.execute("SELECT pg_sleep($1)", random.random() / 100)

    async def write_all():
        await asyncio.gather(*map(write, range(writers)))
        written.set()

    async def publish():
        async with KafkaBus(with_kafka) as bus:
            publisher = AuditPublisher(database, bus, claim_seconds)
            await eventually_async(lambda: bus.connected)

            async def is_done():
                await publisher.publish()
                return written.is_set() and await is_published(database)

            await eventually_async(is_done)

    await asyncio.gather(write_all(), publish(), publish())

    first_copies = {}
    for message in kcat(with_kafka.kafka, f"{with_kafka.topic_prefix}.audit.v1"):
        event = json.loads(message["payload"])
        assert first_copies.setdefault(event["id"], event) == event
        assert message["key"] == event["data"]["project"]
    for project in projects:
        stream = [event["data"] for event in first_copies.values() if event["partitionkey"] == project]
        assert [data["sequence"] for data in stream] == list(range(1, writers * count // 3 + 1))
        for writer in range(writers):
            numbers = [data["details"]["number"] for data in stream if data["details"]["writer"] == writer]
            assert numbers == sorted(numbers)


async def test_records_wait_while_kafka_is_down_and_then_fit_the_schema(database, with_kafka, monkeypatch):
    monkeypatch.setattr(service, "RESYNC_SECONDS", 0.05)  # Other tests' reapers set the same gauge.
    await add(database.pool, odd="\ud800\x00" + "x" * 10**6, many=["y" * 999] * 999)
    await add(database.pool, **{f"key{n}": ["z" * 999] * 99 for n in range(99)})
    await database.pool.execute("UPDATE audit_records SET at = at - 1000")
    unreachable = replace(with_kafka, kafka=f"127.0.0.1:{free_port()}")

    async with KafkaBus(unreachable) as bus, running_service(service.run, unreachable, bus):
        await eventually_async(lambda: metric_value("stoker_audit_lag_seconds") >= 1000)
    async with KafkaBus(with_kafka) as bus, running_service(service.run, with_kafka, bus):
        await eventually_async(lambda: is_published(database))
    assert await audit_outbox.lag_seconds(database.pool) == 0

    messages = kcat(with_kafka.kafka, f"{with_kafka.topic_prefix}.audit.v1")
    cut, too_large = (json.loads(message["payload"]) for message in messages)
    jsonschema.validate(cut, SCHEMA)
    assert cut.keys() == SCHEMA["properties"].keys()
    assert cut["data"].keys() == SCHEMA["properties"]["data"]["properties"].keys()
    assert cut["data"]["details"] == {"odd": "\ufffd\ufffd" + "x" * 253, "many": ["y" * 255] * 32}
    assert too_large["data"]["details"] == {"truncated": True}


async def test_only_old_records_that_have_been_published_are_purged(database):
    for _ in range(2):
        await add(database.pool)
    await database.pool.execute("UPDATE audit_records SET at = at - 1000")
    await add(database.pool)
    assert await retention.purge_audit_trail(database.pool, 500) == 0

    await AuditPublisher(database, MemoryBus(), 600).publish()

    assert await retention.purge_audit_trail(database.pool, 500) == 2


def test_the_manuals_example_fits_the_schema():
    example = (REPOSITORY / "docs" / "audit.md").read_text().split("```json")[1].split("```")[0]

    jsonschema.validate(json.loads(example) | {"sequence": 1}, SCHEMA["properties"]["data"])
