"""What a service may ask of either transport."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from stoker_bus.messages import Message
from stoker_converge.messages import Event


class BusUnavailable(Exception):
    """The events may or may not have been stored: send them again."""


class Consumer(Protocol):
    async def poll(self, timeout: float | None = None) -> list[Message]:
        """All that has arrived, as soon as there is any. It is safe to cancel, and outages do not raise."""

    def commit(self) -> None:
        """Marks all that `poll` has returned as handled. The offsets are stored in the background."""

    def pause(self) -> None:
        """Until `resume`, `poll` returns nothing. It lasts through a rebalance."""

    def resume(self) -> None: ...


class Bus(Protocol):
    @property
    def connected(self) -> bool: ...

    @property
    def joined(self) -> bool:
        """Connected, and each open consumer has been told its partitions."""

    def publish(self, *messages: Message) -> None:
        """Returns at once and never raises. In a long outage messages are dropped, and counted."""

    async def publish_events(self, root_id: str, project: str, events: Sequence[Event]) -> None:
        """Returns when all are acknowledged, or raises `BusUnavailable` within a few seconds.

        They stay in order if the caller has one call at a time for each root.
        """

    def consume(self, topics: Sequence[str], group: str) -> AbstractAsyncContextManager[Consumer]:
        """Entering never waits for the broker. A new group starts at the oldest message.

        While a group's members stay the same, all of a root's inbox messages go to one of them.
        """
