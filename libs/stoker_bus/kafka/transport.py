"""The bus over Kafka: it keeps a link open, and hides outages from the services."""

import asyncio
import logging
import random
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from typing import Any, Self

import orjson
from aiokafka.errors import KafkaConnectionError, NodeNotReadyError

from stoker_bus import wire
from stoker_bus.bus import BusUnavailable
from stoker_bus.cloudevents import CONTENT_TYPE, cloud_event
from stoker_bus.kafka.consumer import KafkaConsumer
from stoker_bus.kafka.link import FAILURES, REQUEST_SECONDS, Link, client_options, key_hash
from stoker_bus.messages import EVENTS, INBOX, Message, TasksQueued, topic_of
from stoker_converge.messages import Event
from stoker_runtime import metrics
from stoker_runtime.settings import Settings
from stoker_runtime.shutdown import cancel, run_until, wait_for

log = logging.getLogger(__name__)

OUTBOX_MESSAGES = 20_000
CHECK_SECONDS = 3.0
CHECK_TRIES = 6
RETRY_SECONDS = 0.5
FLUSH_SECONDS = 1.0
EVENT_BYTES = 256 * 1024
EVENT_TEXT_CHARACTERS = 8 * 1024

_EVENT_HEADERS = [("content-type", CONTENT_TYPE.encode())]


class KafkaBus:
    """Use it with `async with`. Entering does not wait for the broker."""

    def __init__(self, settings: Settings) -> None:
        settings.require("kafka")
        self._settings = settings
        self._options = client_options(settings)
        self._link: Link | None = None
        self._linked = asyncio.Event()
        self._outbox: deque[Message] = deque(maxlen=OUTBOX_MESSAGES)
        self._has_mail = asyncio.Event()
        self._all_queued = asyncio.Event()
        self._all_queued.set()
        self._consumers: set[KafkaConsumer] = set()
        self._turns = count(random.randrange(1 << 16))

    async def __aenter__(self) -> Self:
        self._keeper = asyncio.create_task(self._keep_linked())
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.connected:
            await wait_for(self._all_queued, FLUSH_SECONDS)
        await cancel(self._keeper)

    @property
    def connected(self) -> bool:
        return self._link is not None

    @property
    def joined(self) -> bool:
        return self.connected and all(consumer.joined for consumer in self._consumers)

    async def wait_connected(self, seconds: float) -> bool:
        return self.connected or await wait_for(self._linked, seconds)

    def publish(self, *messages: Message) -> None:
        if (excess := len(self._outbox) + len(messages) - OUTBOX_MESSAGES) > 0:
            metrics.DROPPED.inc(excess)
        self._outbox.extend(messages)
        self._all_queued.clear()
        self._has_mail.set()

    async def publish_events(self, root_id: str, project: str, events: Sequence[Event]) -> None:
        await self.wait_connected(RETRY_SECONDS * 4)
        if (link := self._link) is None:
            raise BusUnavailable("Kafka cannot be reached")
        try:
            partition = key_hash(root_id) % await link.partitions(EVENTS)
            for batch in _event_batches(link, root_id, project, events):
                async with asyncio.timeout(REQUEST_SECONDS):
                    acknowledged = await link.producer.send_batch(
                        batch, link.name(EVENTS), partition=partition
                    )
                    await acknowledged
        except FAILURES as error:
            raise BusUnavailable(f"Kafka did not take the events: {error!r}") from error
        metrics.PUBLISHED.labels(EVENTS).inc(len(events))

    @asynccontextmanager
    async def consume(self, topics: Sequence[str], group: str) -> AsyncIterator[KafkaConsumer]:
        consumer = KafkaConsumer(topics, group)
        self._consumers.add(consumer)
        feeder = asyncio.create_task(self._feed(consumer))
        try:
            yield consumer
        finally:
            self._consumers.discard(consumer)
            await cancel(feeder)

    async def _keep_linked(self) -> None:
        reported = ""
        while True:
            link = Link(self._settings, self._options)
            try:
                await link.open()
                for topic in (INBOX, EVENTS):
                    await link.partitions(topic)
                log.info("Connected to Kafka at %s", self._settings.kafka)
                reported = ""
                self._set_link(link)
                await run_until(link.closed, self._send_outbox(link), _watch(link))
            except Exception as error:
                if reported != (reported := repr(error)):
                    log.warning(
                        "Kafka at %s is unavailable: %s",
                        self._settings.kafka,
                        reported,
                        exc_info=not isinstance(error, FAILURES),
                    )
            finally:
                self._set_link(None)
                await link.close()
            await asyncio.sleep(RETRY_SECONDS)

    def _set_link(self, link: Link | None) -> None:
        self._link = link
        metrics.BUS_CONNECTED.set(link is not None)
        if link is None:
            self._linked.clear()
        else:
            self._linked.set()

    async def _send_outbox(self, link: Link) -> None:
        while await self._has_mail.wait():
            self._has_mail.clear()
            try:
                while self._outbox:
                    await self._send(link, self._outbox.popleft())
            except BaseException:
                metrics.DROPPED.inc()
                self._has_mail.set()
                raise
            self._all_queued.set()

    async def _send(self, link: Link, message: Message) -> None:
        """Only queues. The producer's own task then sends all that was queued in this turn of the loop."""
        topic = topic_of(message)
        partitions = await link.partitions(topic)
        for record in wire.encode(message):
            turn = next(self._turns) if isinstance(message, TasksQueued) else key_hash(message.root_id)
            sent = await link.producer.send(
                link.name(topic), record, message.root_id.encode(), turn % partitions
            )
            sent.add_done_callback(partial(_count, topic))

    async def _feed(self, consumer: KafkaConsumer) -> None:
        while await self._linked.wait():
            if (link := self._link) is None:
                continue
            try:
                await consumer.follow(link)
            except Exception as error:
                log.warning(
                    "A consumer starts again after %r", error, exc_info=not isinstance(error, FAILURES)
                )
            await asyncio.sleep(RETRY_SECONDS)


async def _watch(link: Link) -> None:
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        # Each check asks any one broker, and the loss of one is no reason to start again.
        for tries_left in reversed(range(CHECK_TRIES)):
            try:
                await link.check()
                break
            except (KafkaConnectionError, NodeNotReadyError):
                if not tries_left:
                    raise


def _count(topic: str, sent: "asyncio.Future[object]") -> None:
    failed = sent.cancelled() or sent.exception()
    (metrics.DROPPED if failed else metrics.PUBLISHED.labels(topic)).inc()


def _event_batches(link: Link, root_id: str, project: str, events: Sequence[Event]) -> Iterator[Any]:
    """Whole batches cost far less than one `send`, and one future, for each event."""
    key = root_id.encode()
    batch = link.producer.create_batch()
    for event in events:
        value = _encode_event(cloud_event(root_id, project, event))
        if batch.append(timestamp=None, key=key, value=value, headers=_EVENT_HEADERS) is None:
            yield batch
            batch = link.producer.create_batch()
            batch.append(timestamp=None, key=key, value=value, headers=_EVENT_HEADERS)
    if batch.record_count():
        yield batch


def _encode_event(envelope: dict[str, Any]) -> bytes:
    """Never fails, and always fits: an event that Kafka refused would hold up all after it."""
    with suppress(orjson.JSONEncodeError):
        if len(value := orjson.dumps(envelope)) <= EVENT_BYTES:
            return value
    return orjson.dumps(_sendable(envelope))


def _sendable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sendable(item) for key, item in value.items()}
    return (
        value[:EVENT_TEXT_CHARACTERS].encode(errors="replace").decode() if isinstance(value, str) else value
    )
