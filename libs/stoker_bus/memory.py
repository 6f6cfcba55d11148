"""The in-process transport of the embedded mode. It keeps nothing on disk, which the rows make safe."""

import zlib
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import count
from typing import Self

from stoker_bus.mailbox import Mailbox
from stoker_bus.messages import EVENTS, Message, TasksQueued, topic_of
from stoker_converge.messages import Event
from stoker_runtime import metrics

BACKLOG_MESSAGES = 10_000
"""How many messages of a topic wait for its next consumer."""


class MemoryConsumer(Mailbox):
    def __init__(self) -> None:
        super().__init__()
        self._uncommitted: list[Message] = []

    async def poll(self, timeout: float | None = None) -> list[Message]:
        messages = await super().poll(timeout)
        self._uncommitted += messages
        del self._uncommitted[:-BACKLOG_MESSAGES]
        return messages

    def commit(self) -> None:
        self._uncommitted.clear()

    def unhandled(self) -> list[Message]:
        return self._uncommitted + self._messages


class MemoryBus:
    """For the services of one event loop."""

    connected = True
    joined = True

    def __init__(self) -> None:
        self._groups: dict[str, dict[str, list[MemoryConsumer]]] = defaultdict(lambda: defaultdict(list))
        self._backlog: dict[str, deque[Message]] = defaultdict(lambda: deque(maxlen=BACKLOG_MESSAGES))
        self._turns = count()

    async def __aenter__(self) -> Self:
        metrics.BUS_CONNECTED.set(1)
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def publish(self, *messages: Message) -> None:
        for message in messages:
            topic = topic_of(message)
            metrics.PUBLISHED.labels(topic).inc()
            for group in self._groups[topic] or ("",):
                self._deliver(message, group)

    async def publish_events(self, root_id: str, project: str, events: Sequence[Event]) -> None:
        """Nothing outside the process can listen; its users follow the API's stream instead."""
        metrics.PUBLISHED.labels(EVENTS).inc(len(events))

    @asynccontextmanager
    async def consume(self, topics: Sequence[str], group: str) -> AsyncIterator[MemoryConsumer]:
        seats = [self._groups[topic][group] for topic in topics]
        consumer = MemoryConsumer()
        for topic, members in zip(topics, seats, strict=True):
            members.append(consumer)
            for message in self._backlog.pop(topic, ()):
                self._deliver(message, group)
        try:
            yield consumer
        finally:
            for members in seats:
                members.remove(consumer)
            for message in consumer.unhandled():
                self._deliver(message, group)

    def _deliver(self, message: Message, group: str) -> None:
        topic = topic_of(message)
        if members := self._groups[topic].get(group):
            turn = (
                next(self._turns)
                if isinstance(message, TasksQueued)
                else zlib.crc32(message.root_id.encode())
            )
            members[turn % len(members)].deliver(message)
        else:
            self._backlog[topic].append(message)
