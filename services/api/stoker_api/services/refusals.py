"""Records the refused requests of known callers in the audit trail, at a bounded rate."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Final

from stoker_api.auth import Caller
from stoker_api.services import audit
from stoker_runtime import metrics
from stoker_runtime.audit import Actor, Details
from stoker_store.api import stacks
from stoker_store.core.database import UNAVAILABLE, Database

WINDOW_SECONDS: Final = 60.0
MAX_CALLERS: Final = 10_000
"""The most callers whose refusals one process counts at a time. Those of others are only in the metric."""
_CHECK_SECONDS: Final = 5.0
_WRITE_SECONDS: Final = 2.0
"""The longest that a refusal's response, or the shutdown, waits for the database."""

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Window:
    """The refusals of one caller since `started_at`."""

    started_at: float
    last_caller: Caller
    recorded: int = 0
    omitted: int = 0


class RefusalRecorder:
    """Records each caller's first refusals in a minute, and then one record that counts the others."""

    def __init__(
        self, database: Database, per_minute: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._database = database
        self._per_minute = per_minute
        self._clock = clock
        self._windows: dict[Actor, _Window] = {}

    async def record(self, caller: Caller, action: str, stack_name_or_id: str, details: Details) -> None:
        """Record a refusal, or count it as omitted. An outage of the database does not raise."""
        window = self._windows.get(caller.actor)
        if window is None and len(self._windows) < MAX_CALLERS:
            window = self._windows[caller.actor] = _Window(self._clock(), caller)
        if window is not None and window.recorded < self._per_minute:
            window.recorded += 1
            with suppress(*UNAVAILABLE):
                async with asyncio.timeout(_WRITE_SECONDS):
                    await self._write(caller, action, stack_name_or_id, details)
                metrics.AUDIT_REFUSALS.labels("recorded").inc()
                return
        metrics.AUDIT_REFUSALS.labels("omitted").inc()
        if window is not None:
            window = self._windows.setdefault(caller.actor, window)  # It may have ended during the write.
            window.omitted += 1
            window.last_caller = caller

    async def run(self) -> None:
        """Keep ending the windows that are a minute old."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with suppress(*UNAVAILABLE):  # The counts are kept for the next try.
                await self.end_windows(WINDOW_SECONDS)

    async def close(self) -> None:
        """Record the counts of the open windows, before the process ends."""
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                await self.end_windows(0)
        except UNAVAILABLE as error:
            log.warning("The counts of omitted refusals were not recorded: %s", type(error).__name__)

    async def end_windows(self, min_age_seconds: float) -> None:
        """End the windows of at least this age, and record how many refusals each has omitted."""
        for actor, window in list(self._windows.items()):
            if self._clock() - window.started_at < min_age_seconds:
                continue
            if count := window.omitted:
                async with self._database.connection() as connection:
                    await audit.record(
                        connection,
                        window.last_caller.in_own_project(),
                        "refusals.omitted",
                        details={"count": count},
                        outcome="refused",
                    )
            if omitted_meanwhile := window.omitted - count:
                self._windows[actor] = _Window(self._clock(), window.last_caller, omitted=omitted_meanwhile)
            else:
                del self._windows[actor]

    async def _write(self, caller: Caller, action: str, name_or_id: str, details: Details) -> None:
        async with self._database.connection() as connection:
            stack = None
            if name_or_id:
                stack = await stacks.by_id(connection, caller.project, name_or_id)
                stack = stack or await stacks.by_name(connection, caller.project, name_or_id)
                if stack is None:
                    details = {**details, "requested_stack": name_or_id}
            await audit.record(connection, caller, action, stack=stack, details=details, outcome="refused")
