"""The connections and state that an executor process keeps from one lease to the next."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field

from stoker_bus.bus import Bus, Consumer
from stoker_executor.backlog import Backlog
from stoker_resources.contract import ResourceType
from stoker_runtime.clock import Clock
from stoker_runtime.settings import Settings
from stoker_store.tasks.model import TaskHint
from stoker_store.tasks.store import ExecutorStore


@dataclass(slots=True, kw_only=True)
class ExecutorContext:
    """The dependencies that all lease sessions of one executor share."""

    settings: Settings
    store: ExecutorStore
    bus: Bus
    consumer: Consumer
    types: Mapping[str, ResourceType]
    backlog: Backlog
    clock: Clock
    claim_requested: asyncio.Event = field(default_factory=asyncio.Event)
    """Wakes the claim loop. It is set when the backlog gains attempts or free capacity."""

    def enqueue(self, hints: list[TaskHint]) -> None:
        """Add attempts to the backlog, and wake the claim loop."""
        self.backlog.add(hints)
        self.claim_requested.set()
