"""A consumer that outlives links, and always has a fetch waiting on all of its partitions.

aiokafka leaves a partition with unread records out of its next fetch, and that partition then waits
for the fetch to time out. So a pump moves records into the mailbox at once, however busy the service
is. That is what lets the fetch wait be long, and an idle service quiet, at no cost in latency.
"""

import asyncio
import logging
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition

from stoker_bus import wire
from stoker_bus.kafka.link import FAILURES, Link, stop_client
from stoker_bus.mailbox import Mailbox
from stoker_bus.messages import REJECTED, Message, topic_of
from stoker_runtime import metrics
from stoker_runtime.shutdown import run_until

log = logging.getLogger(__name__)

FETCH_WAIT_MS = 500
COMMIT_SECONDS = 1.0
JOIN_SESSIONS = 5
"""A rebalance takes at most one session, when a member has died."""
MAILBOX_MESSAGES = 10_000
"""Beyond this, the backlog stays in Kafka."""
REJECTED_BYTES = 256 * 1024


class KafkaConsumer(Mailbox, ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, topics: Sequence[str], group: str) -> None:
        super().__init__()
        self.joined = False
        self._topics = topics
        self._group = group
        self._client: Any = None
        # The next offset of each partition, at three stages.
        self._delivered: dict[TopicPartition, int] = {}
        self._polled: dict[TopicPartition, int] = {}
        self._handled: dict[TopicPartition, int] = {}
        self._commit_due = asyncio.Event()
        for topic in topics:
            metrics.SET_ASIDE.labels(topic)  # So that the first one shows as an increase.

    def commit(self) -> None:
        if self._polled:
            self._handled |= self._polled
            self._polled.clear()
            self._commit_due.set()

    def pause(self) -> None:
        super().pause()
        self._throttle()

    def resume(self) -> None:
        super().resume()
        self._throttle()

    async def follow(self, link: Link) -> None:
        """Consumes until the link is closed."""
        for topic in self._topics:
            await link.partitions(topic)
        self._client = self._new_client(link)
        try:
            await run_until(
                link.closed, self._pump(link), self._commit_regularly(), self._insist_on_joining(link)
            )
        finally:
            if not link.closed.is_set():
                await self._store_offsets()
            client, self._client = self._client, None
            self._forget_partitions()
            await stop_client(client)

    async def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        await self._store_offsets()
        self._forget_partitions()

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self._throttle()
        self.joined = True
        log.info("Consuming %d partitions of %s", len(assigned), ", ".join(self._topics))

    def _new_client(self, link: Link) -> Any:
        session_ms = int(link.settings.kafka_session_seconds * 1000)
        return AIOKafkaConsumer(
            group_id=link.name(self._group),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=min(1000, session_ms // 4),
            consumer_timeout_ms=5000,
            # A request to join is answered only when the slowest member has joined or timed out.
            **link.options | {"request_timeout_ms": link.options["request_timeout_ms"] + session_ms},
        )

    async def _pump(self, link: Link) -> None:
        self._client.subscribe([link.name(topic) for topic in self._topics], listener=self)
        await self._client.start()
        while True:
            unreadable = []
            for partition, records in (await self._client.getmany(timeout_ms=30_000)).items():
                for record in records:
                    try:
                        self.deliver(_read(link, record))
                    except wire.Unreadable as error:
                        unreadable.append((record, error))
                self._delivered[partition] = records[-1].offset + 1
            if len(self._messages) >= MAILBOX_MESSAGES:
                self._throttle()
            for record, problem in unreadable:
                await _set_aside(link, record, problem)

    def _handed_over(self) -> None:
        self._polled |= self._delivered
        self._delivered.clear()
        self._throttle()

    def _throttle(self) -> None:
        if self._client is not None and (partitions := self._client.assignment()):
            if self._paused or len(self._messages) >= MAILBOX_MESSAGES:
                self._client.pause(*partitions)
            elif paused := self._client.paused():
                self._client.resume(*paused)

    def _forget_partitions(self) -> None:
        """What was not committed goes to the partitions' next owner."""
        self.joined = False
        for stage in (self._messages, self._delivered, self._polled, self._handled):
            stage.clear()

    async def _insist_on_joining(self, link: Link) -> None:
        """aiokafka retries a join for ever, in silence. A new client is the one sure way to start again."""
        looks_outside = 0
        while looks_outside < JOIN_SESSIONS * 4:
            await asyncio.sleep(link.settings.kafka_session_seconds / 4)
            looks_outside = 0 if self.joined else looks_outside + 1
        raise TimeoutError("it could not join its group")

    async def _commit_regularly(self) -> None:
        while await self._commit_due.wait():
            await asyncio.sleep(COMMIT_SECONDS)
            self._commit_due.clear()
            await self._store_offsets()

    async def _store_offsets(self) -> None:
        """A failure only means that some messages come again."""
        offsets, self._handled = self._handled, {}
        if offsets and self._client is not None:
            with suppress(*FAILURES):
                async with asyncio.timeout(COMMIT_SECONDS):
                    await self._client.commit(offsets)


def _read(link: Link, record: ConsumerRecord) -> Message:
    message = wire.decode(record.value)
    if link.name(topic_of(message)) != record.topic:
        raise wire.Unreadable("it belongs on another topic")
    return message


async def _set_aside(link: Link, record: ConsumerRecord, error: wire.Unreadable) -> None:
    topic = record.topic.removeprefix(link.name(""))
    origin = f"{record.topic}/{record.partition}/{record.offset}"
    metrics.SET_ASIDE.labels(topic).inc()
    log.warning("Set a message aside: %s", error, extra={"origin": origin})
    with suppress(*FAILURES):
        await link.partitions(REJECTED)
        sent = await link.producer.send(
            link.name(REJECTED),
            (record.value or b"")[:REJECTED_BYTES],
            headers=[("origin", origin.encode()), ("reason", str(error).encode())],
        )
        sent.add_done_callback(lambda done: done.cancelled() or done.exception())
