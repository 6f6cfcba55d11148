"""Limits concurrency separately for each key, such as a project or a stack."""

import asyncio
from weakref import WeakValueDictionary


class KeyedSemaphores:
    """One semaphore for each key. A semaphore is discarded when no task holds it or waits for it."""

    def __init__(self, limit: int = 1) -> None:
        self._limit = limit
        self._semaphores: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, key: str) -> asyncio.Semaphore:
        """Return the key's semaphore."""
        return self._semaphores.setdefault(key, asyncio.Semaphore(self._limit))
