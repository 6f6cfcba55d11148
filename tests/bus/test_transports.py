"""Tests the contract of `Bus` on both transports."""

import asyncio
import uuid

import pytest

from stoker_bus.kafka import KafkaBus
from stoker_bus.memory import MemoryBus
from stoker_bus.messages import INBOX, AttemptsEnded, CommandAccepted, TasksQueued, Wake, tasks_topic
from stoker_runtime.settings import Settings
from tests.support.bus import receive
from tests.support.waiting import eventually_async

ROOT = str(uuid.UUID(int=1))
ROOTS = [str(uuid.UUID(int=n)) for n in range(40)]


@pytest.fixture(params=["memory", "kafka"])
async def bus(request):
    if request.param == "memory":
        bus = MemoryBus()
    else:
        address, prefix = map(request.getfixturevalue, ("kafka_address", "topic_prefix"))
        bus = KafkaBus(Settings(kafka=address, topic_prefix=prefix, partitions=4, kafka_session_seconds=4))
    async with bus:
        yield bus


async def test_messages_sent_before_a_group_exists_reach_it_in_order(bus):
    sent = [CommandAccepted(ROOT, 1, "create"), AttemptsEnded(ROOT, [1, 2]), Wake(ROOT, "timer")]
    bus.publish(*sent)

    async with bus.consume([INBOX], "planner") as consumer:
        assert await receive(consumer, 3) == sent
        assert await consumer.poll(0.01) == []


async def test_an_executor_gets_the_tasks_of_its_pools_only(bus):
    async with bus.consume([tasks_topic("default"), tasks_topic("local")], "executor") as consumer:
        bus.publish(*(TasksQueued(ROOT, pool, [1]) for pool in ("other", "default", "local")))

        assert {message.pool for message in await receive(consumer, 2)} == {"default", "local"}


async def test_a_group_splits_the_roots_and_the_remaining_member_takes_them_all(bus):
    async with bus.consume([INBOX], "planner") as first:
        async with bus.consume([INBOX], "planner") as second:
            await eventually_async(lambda: bus.joined)
            bus.publish(*map(Wake, ROOTS * 2))
            shares = {first: [], second: []}

            async def all_arrived():
                for consumer, share in shares.items():
                    share += [message.root_id for message in await consumer.poll(0.01)]
                    consumer.commit()
                return sum(map(len, shares.values())) == 2 * len(ROOTS)

            await eventually_async(all_arrived)
            assert shares[first] and shares[second]
            assert set(shares[first]).isdisjoint(shares[second])

        bus.publish(*(Wake(root, "later") for root in ROOTS))
        waited_for = set(ROOTS)
        while waited_for:
            waited_for -= {message.root_id for message in await receive(first, 1) if message.reason}


async def test_the_tasks_of_one_root_spread_evenly(bus):
    topics = [tasks_topic("default")]
    async with bus.consume(topics, "executor") as first, bus.consume(topics, "executor") as second:
        await eventually_async(lambda: bus.joined)
        bus.publish(*(TasksQueued(ROOT, "default", [n]) for n in range(40)))

        assert [len(await receive(consumer, 20)) for consumer in (first, second)] == [20, 20]


async def test_only_what_was_not_committed_is_delivered_again(bus):
    async with bus.consume([INBOX], "planner") as consumer:
        bus.publish(Wake(ROOT, "handled"))
        await receive(consumer, 1)
        consumer.commit()
        bus.publish(Wake(ROOT, "dropped"))
        await receive(consumer, 1)

    async with bus.consume([INBOX], "planner") as successor:
        assert await receive(successor, 1) == [Wake(ROOT, "dropped")]


async def test_a_paused_consumer_gets_nothing_until_it_resumes(bus):
    async with bus.consume([INBOX], "planner") as paused, bus.consume([INBOX], "other") as other:
        paused.pause()
        polling = asyncio.ensure_future(paused.poll())
        bus.publish(Wake(ROOT))
        await receive(other, 1)
        assert await paused.poll(0.05) == []
        assert not polling.done()

        paused.resume()

        assert await polling == [Wake(ROOT)]


async def test_a_cancelled_poll_loses_nothing(bus):
    async with bus.consume([INBOX], "planner") as consumer:
        polling = asyncio.ensure_future(consumer.poll())
        await asyncio.sleep(0)
        bus.publish(Wake(ROOT))
        polling.cancel()

        assert await receive(consumer, 1) == [Wake(ROOT)]


async def test_no_number_of_tasks_is_too_large_for_a_message(bus):
    wanted = list(range(10**12, 10**12 + 200_000))
    async with bus.consume([INBOX], "planner") as consumer:
        bus.publish(AttemptsEnded(ROOT, wanted))
        found = []
        while len(found) < len(wanted):
            found += [task for message in await receive(consumer, 1) for task in message.task_ids]

    assert found == wanted
