"""The lock that lets one thread on the host at a time change the claims and the stacks' folders.

The kernel releases a file lock when its holder dies, but not when its holder is frozen. So the holder
touches the lock's file regularly, and a waiter replaces a file that is no longer touched. A holder that
wakes up learns from `check_lock` that it has lost the lock.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from stoker_resources.contract import ActionFailed

TAKEOVER_SECONDS = 5.0
_TOUCHES_PER_TAKEOVER = 10
_POLL_SECONDS = 0.005


class _OpenLock(NamedTuple):
    path: Path
    descriptor: int

    def is_current(self) -> bool:
        """Return whether the path still names the open file."""
        try:
            return os.path.samestat(os.fstat(self.descriptor), self.path.stat())
        except FileNotFoundError:
            return False


_held: ContextVar[_OpenLock | None] = ContextVar("held_lock", default=None)


@contextmanager
def hold_lock(path: Path) -> Iterator[None]:
    """Wait for the lock at `path`, and hold it."""
    while True:
        with path.open("a") as file:
            lock = _OpenLock(path, file.fileno())
            if _acquire(lock):
                with _holding(lock):
                    yield
                return


def lock_was_lost() -> bool:
    """Return whether this thread held a lock that has been taken over."""
    return (lock := _held.get()) is not None and not lock.is_current()


def check_lock() -> None:
    """Raise a transient error if this thread's lock has been taken over. Call this before each change."""
    if lock_was_lost():
        raise ActionFailed("the executor was frozen, and lost the local types' lock", retry=True)


def _acquire(lock: _OpenLock) -> bool:
    """Lock the open file. Return False if the file was replaced, and so must be opened again.

    Polls are counted instead of reading a clock, so that a waiter that was frozen itself blames no holder.
    """
    touched_at, silent_polls = 0, 0
    while lock.is_current():
        with suppress(BlockingIOError):
            fcntl.flock(lock.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.utime(lock.descriptor)
            return lock.is_current()
        latest = os.fstat(lock.descriptor).st_mtime_ns
        touched_at, silent_polls = latest, silent_polls + 1 if latest == touched_at else 0
        if silent_polls * _POLL_SECONDS > TAKEOVER_SECONDS and lock.is_current():
            lock.path.unlink(missing_ok=True)
        time.sleep(_POLL_SECONDS)
    return False


@contextmanager
def _holding(lock: _OpenLock) -> Iterator[None]:
    """Record that this thread holds the lock, and keep touching the lock's file from another thread."""
    released = threading.Event()

    def keep_touching() -> None:
        while not released.wait(TAKEOVER_SECONDS / _TOUCHES_PER_TAKEOVER):
            os.utime(lock.descriptor)

    toucher = threading.Thread(target=keep_touching, daemon=True)
    toucher.start()
    token = _held.set(lock)
    try:
        yield
    finally:
        _held.reset(token)
        released.set()
        toucher.join()
