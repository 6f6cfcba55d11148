"""A semaphore for each key, kept only while it is in use."""

import asyncio
from weakref import WeakValueDictionary


class KeyedSemaphores:
    def __init__(self, at_once: int = 1) -> None:
        self._at_once = at_once
        self._semaphores: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, key: str) -> asyncio.Semaphore:
        return self._semaphores.setdefault(key, asyncio.Semaphore(self._at_once))
