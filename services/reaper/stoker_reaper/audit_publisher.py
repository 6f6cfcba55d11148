"""Publishes the audit trail from its outbox to the bus."""

import asyncio
import logging

from stoker_bus.bus import Bus, BusUnavailable
from stoker_runtime import metrics
from stoker_runtime.audit import NumberedRecord
from stoker_store.core.database import Database
from stoker_store.maintenance import audit_outbox

log = logging.getLogger(__name__)

PAGE_RECORDS = 500
PROJECTS_AT_ONCE = 20


class AuditPublisher:
    """Publishes each project's records in order, at least once. It holds no lock while it waits for the bus.

    A page that the bus does not acknowledge stays claimed for `claim_seconds`, and is then sent again.
    """

    def __init__(self, database: Database, bus: Bus, claim_seconds: float) -> None:
        self._database, self._bus, self._claim_seconds = database, bus, claim_seconds
        self._last_error = ""

    async def publish(self) -> None:
        """Publish one page of each project in turn, until no project has filled its page."""
        while self._bus.connected and await self._publish_round():
            pass

    async def measure_lag(self) -> None:
        async with self._database.connection() as connection:
            metrics.AUDIT_LAG_SECONDS.set(await audit_outbox.lag_seconds(connection))

    async def _publish_round(self) -> bool:
        """Publish one page of each project, and return whether more records may be waiting."""
        has_more, after = False, None
        while True:
            async with self._database.connection() as connection:
                projects = await audit_outbox.waiting_projects(connection, after, PROJECTS_AT_ONCE)
            pages = {project: page for project in projects if (page := await self._claim(project))}
            acknowledged = await asyncio.gather(*(self._send(*each) for each in pages.items()))
            for (project, page), is_acknowledged in zip(pages.items(), acknowledged, strict=True):
                if is_acknowledged:
                    async with self._database.connection() as connection:
                        await audit_outbox.mark_published(connection, project, page[-1].sequence)
                    has_more |= len(page) == PAGE_RECORDS
            if len(projects) < PROJECTS_AT_ONCE:
                return has_more
            after = projects[-1]

    async def _claim(self, project: str) -> list[NumberedRecord]:
        async with self._database.transaction() as connection:
            return await audit_outbox.claim_page(
                connection, project, limit=PAGE_RECORDS, claim_seconds=self._claim_seconds
            )

    async def _send(self, project: str, page: list[NumberedRecord]) -> bool:
        """Return whether the bus has acknowledged the page. A repeated error is logged once."""
        try:
            await self._bus.publish_audit(project, page)
        except BusUnavailable as error:
            if str(error) != self._last_error:
                log.warning("audit records wait in the database: %s", error)
            self._last_error = str(error)
            return False
        self._last_error = ""
        return True
