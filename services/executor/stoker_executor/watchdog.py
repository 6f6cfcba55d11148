"""Interrupts a plug-in that blocks the event loop, so that only that plug-in's action fails."""

import asyncio
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from stoker_executor.plugins import IN_PLUGIN, EventLoopBlocked

log = logging.getLogger(__name__)

_CHECKS_PER_LIMIT = 10
"""The watchdog counts checks instead of reading a clock, so a pause of the process blames no plug-in."""
_LIMITS_BEFORE_GIVING_UP = 3


class Watchdog:
    """Pings the event loop from another thread, and sends SIGUSR2 if one task blocks the loop for too long.

    The signal handler raises `EventLoopBlocked` inside the blocking plug-in call.
    """

    def __init__(self, limit_seconds: float) -> None:
        self._limit_seconds = limit_seconds
        self._loop = asyncio.get_running_loop()
        self._loop_thread_id = threading.get_ident()
        self._handler_installed = False
        self._ping_answered = True
        self._blocking_task: object = None

    @contextmanager
    def signal_handler(self) -> Iterator[None]:
        """Install the signal handler, if this is the main thread. No other thread can be interrupted."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGUSR2, self._interrupt)
        self._handler_installed = True
        try:
            yield
        finally:
            self._handler_installed = False
            signal.signal(signal.SIGUSR2, previous)

    async def watch(self) -> None:
        """Watch the loop from the heartbeat's thread, and return if signals do not unblock the loop.

        The heartbeat then stops renewing the lease, so other executors take over the attempts.
        """
        previous_task, checks = None, 0
        while checks < _CHECKS_PER_LIMIT * _LIMITS_BEFORE_GIVING_UP:
            if self._ping_answered:
                self._ping_answered, checks = False, 0
                self._loop.call_soon_threadsafe(self._answer_ping)
            await asyncio.sleep(self._limit_seconds / _CHECKS_PER_LIMIT)
            task = asyncio.current_task(self._loop)
            checks = checks + 1 if task is previous_task else 1
            previous_task = task
            if checks >= _CHECKS_PER_LIMIT and not self._ping_answered and self._handler_installed:
                self._blocking_task = task
                signal.pthread_kill(self._loop_thread_id, signal.SIGUSR2)
        log.error("the event loop is blocked, so this executor stops renewing its lease")

    def _answer_ping(self) -> None:
        self._ping_answered = True

    def _interrupt(self, signal_number: int, frame: object) -> None:
        still_blocked = not self._ping_answered and asyncio.current_task(self._loop) is self._blocking_task
        if still_blocked and IN_PLUGIN.get():
            raise EventLoopBlocked(
                f"the type held the executor's event loop for over {self._limit_seconds:g} s"
            )
