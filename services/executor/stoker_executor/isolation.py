"""Finds the task that kills executors, by calling suspects one at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stoker_executor.journal import Journal
from stoker_store.work import Attempt, Key

_TURN_SECONDS = 0.25
_LONGEST_TURN_SECONDS = 8.0


class Isolation:
    """While a suspect is in its plug-in, the lease names it, so a death is charged to it alone.

    A slow call cannot keep the others out: its turn runs out, though it stays accused until the next
    suspect comes. Turns grow with each unexplained death, so a slow killer is caught too.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turns = asyncio.Lock()
        self._holder: object = None
        self._accused: Key | None = None

    @asynccontextmanager
    async def turn(self, attempt: Attempt) -> AsyncIterator[None]:
        await self._turns.acquire()
        self._holder = ticket = object()
        timer = None
        try:
            self._accused = attempt.key
            await self._journal.accuse(attempt.key)
            seconds = min(_TURN_SECONDS * 2.0 ** max(attempt.losses - 2, 0), _LONGEST_TURN_SECONDS)
            timer = asyncio.get_running_loop().call_later(seconds, self._release, ticket)
            yield
        finally:
            if timer is not None:
                timer.cancel()
            self._release(ticket)

    async def acquit(self, attempt: Attempt) -> None:
        if self._accused == attempt.key:
            self._accused = None
            await self._journal.accuse(None)

    def _release(self, ticket: object) -> None:
        if self._holder is ticket:
            self._holder = None
            self._turns.release()
