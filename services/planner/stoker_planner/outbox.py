"""Sends stored events to the bus, in order for each root, and marks how far they were acknowledged.

The events are read back from their table, so an outage of the bus costs no memory, and a new owner of a tree
does exactly what the old one would have done.
"""

import asyncio
import logging
from itertools import islice

from stoker_bus.bus import Bus, BusUnavailable
from stoker_store.core.database import UNAVAILABLE
from stoker_store.planner.outbox import EventPage
from stoker_store.planner.store import PlannerStore

log = logging.getLogger(__name__)

LINGER_SECONDS = 0.1
"""Gathers the events of many small steps, so that they do not compete with those steps."""
RETRY_SECONDS = 1.0
MAX_ROOTS = 50
MAX_EVENTS = 2000


class Outbox:
    """Publishes the events of the roots that have been added."""

    def __init__(self, store: PlannerStore, bus: Bus) -> None:
        self._store, self._bus = store, bus
        self._roots: dict[str, None] = {}
        self._has_roots = asyncio.Event()
        self._unmarked: dict[str, int] = {}
        """By root: the last acknowledged event, where the root's row does not say so yet."""

    def add(self, root_id: str) -> None:
        self._roots[root_id] = None
        self._has_roots.set()

    async def serve(self) -> None:
        while await self._has_roots.wait():
            await asyncio.sleep(LINGER_SECONDS)
            self._has_roots.clear()
            behind = True
            while self._roots and behind:
                behind = len(self._roots) > MAX_ROOTS
                try:
                    behind |= await self._send_batch()
                except (BusUnavailable, *UNAVAILABLE):
                    await asyncio.sleep(RETRY_SECONDS)  # The planner's resync adds these roots again.

    async def _send_batch(self) -> bool:
        """Send one page of events for each of some roots, and return whether any of them has more."""
        roots = list(islice(self._roots, MAX_ROOTS))
        for root_id in roots:
            del self._roots[root_id]
        if not self._bus.connected:
            raise BusUnavailable
        limit = max(MAX_EVENTS // len(roots), 100)
        pages = await self._store.read_event_pages({id: self._unmarked.get(id) for id in roots}, limit)
        acknowledged = await asyncio.gather(*map(self._send, pages))
        sent = [page for page, done in zip(pages, acknowledged, strict=True) if done]
        self._unmarked |= {page.root_id: page.events[-1].sequence for page in sent}
        if self._unmarked:  # A locked root stays unmarked, so the planner's resync adds it again.
            for root_id in await self._store.mark_published(self._unmarked):
                del self._unmarked[root_id]
        unfinished = [page.root_id for page in sent if len(page.events) == limit]
        self._roots |= dict.fromkeys(unfinished)
        return bool(unfinished)

    async def _send(self, page: EventPage) -> bool:
        try:
            await self._bus.publish_events(*page)
        except BusUnavailable:
            return False
        except Exception:
            log.exception("cannot publish a stack's events", extra={"root_id": page.root_id})
            return False
        return True
