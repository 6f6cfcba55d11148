"""Refills the events topic from the database, with the ids that the events had the first time."""

from collections.abc import AsyncIterator, Sequence

from stoker_bus.bus import Bus
from stoker_store.core.database import Database
from stoker_store.planner import outbox

_PAGE_ROWS = 2000


async def republish(database: Database, bus: Bus, root_ids: Sequence[str] | None = None) -> int:
    """Send and count every stored event of these roots, or of all. May raise `BusUnavailable`."""
    count = 0
    async for root_id in _roots(database, root_ids):
        after: int | None = 0
        while after is not None:
            async with database.connection() as connection:
                pages = await outbox.read_pages(connection, {root_id: after}, _PAGE_ROWS)
            after = None
            for page in pages:
                await bus.publish_events(*page)
                count += len(page.events)
                after = page.events[-1].sequence if len(page.events) == _PAGE_ROWS else None
    return count


async def _roots(database: Database, given: Sequence[str] | None) -> AsyncIterator[str]:
    for root_id in given or ():
        yield root_id
    after = ""
    while given is None:
        async with database.connection() as connection:
            found = await outbox.root_ids(connection, after, _PAGE_ROWS)
        if not found:
            return
        for root_id in found:
            yield root_id
        after = found[-1]
