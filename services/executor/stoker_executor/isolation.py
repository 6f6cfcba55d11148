"""Identifies a poison task, which kills the executors that run it, by running suspects one at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stoker_executor.recorder import AttemptRecorder
from stoker_store.tasks.model import Attempt, AttemptKey

_FIRST_SLOT_SECONDS = 0.25
_MAX_SLOT_SECONDS = 8.0


class SuspectIsolation:
    """Gives each suspect's plug-in call a time slot in which no other suspect's call starts.

    A suspect is an attempt whose earlier executors died. During the slot the lease names the suspect, so
    if this executor dies too, the reaper counts the death against that attempt alone.

    The slot expires so that a slow call cannot block the other suspects; the lease still names the slow
    call until the next slot begins. The slot doubles with each unexplained death, so a task that takes
    longer to kill its executor is identified too.
    """

    def __init__(self, recorder: AttemptRecorder) -> None:
        self._recorder = recorder
        self._lock = asyncio.Lock()
        self._current_slot: object = None
        self._suspect: AttemptKey | None = None

    @asynccontextmanager
    async def isolate(self, attempt: Attempt) -> AsyncIterator[None]:
        """Wait for a slot, and record the attempt as the lease's suspect before the body runs."""
        await self._lock.acquire()
        self._current_slot = slot = object()
        timer = None
        try:
            self._suspect = attempt.key
            await self._recorder.set_suspect(attempt.key)
            seconds = min(_FIRST_SLOT_SECONDS * 2.0 ** max(attempt.losses - 2, 0), _MAX_SLOT_SECONDS)
            timer = asyncio.get_running_loop().call_later(seconds, self._end_slot, slot)
            yield
        finally:
            if timer is not None:
                timer.cancel()
            self._end_slot(slot)

    async def clear_suspect(self, attempt: Attempt) -> None:
        """Remove the attempt from the lease, unless another suspect has already replaced it."""
        if self._suspect == attempt.key:
            self._suspect = None
            await self._recorder.set_suspect(None)

    def _end_slot(self, slot: object) -> None:
        if self._current_slot is slot:
            self._current_slot = None
            self._lock.release()
