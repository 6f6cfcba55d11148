"""Frees the event loop from a plug-in that blocks it, at the cost of that plug-in's action alone."""

import asyncio
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stoker_executor.plugins import IN_PLUGIN, Blocked

log = logging.getLogger(__name__)

_LOOKS = 10
"""Looks in one limit. They are counted, not timed, so a process that was frozen blames nobody."""
_LIMITS_BEFORE_GIVING_UP = 3


class Watchdog:
    """A signal makes the blocking call raise `Blocked`. If even that fails, the lease is let go."""

    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._armed = False
        self._answered = True
        self._culprit: object = None

    @contextmanager
    def armed(self) -> Iterator[None]:
        """Only the main thread can be interrupted."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGUSR2, self._interrupt)
        self._armed = True
        try:
            yield
        finally:
            self._armed = False
            signal.signal(signal.SIGUSR2, previous)

    async def watch(self) -> None:
        """Runs in another thread. It returns when the loop is beyond help."""
        holder, looks = None, 0
        while looks < _LOOKS * _LIMITS_BEFORE_GIVING_UP:
            if self._answered:
                self._answered, looks = False, 0
                self._loop.call_soon_threadsafe(self._answer)
            await asyncio.sleep(self._limit / _LOOKS)
            task = asyncio.current_task(self._loop)
            holder, looks = task, looks + 1 if task is holder else 1
            if looks >= _LOOKS and not self._answered and self._armed:
                self._culprit = task
                signal.pthread_kill(self._thread, signal.SIGUSR2)
        log.error("the event loop is stuck, so this executor gives up its lease")

    def _answer(self) -> None:
        self._answered = True

    def _interrupt(self, number: int, frame: object) -> None:
        if IN_PLUGIN.get() and not self._answered and asyncio.current_task(self._loop) is self._culprit:
            raise Blocked(f"the type held the executor's event loop for over {self._limit:g} s")
