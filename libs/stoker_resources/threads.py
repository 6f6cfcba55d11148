"""Runs long computations, such as building a large config, outside the executor's event loop."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")

_threads: "WeakValueDictionary[str, ThreadPoolExecutor]" = WeakValueDictionary()
"""By project. A thread ends when no computation refers to its pool."""


async def compute_in_thread(project: str, compute: Callable[[], T]) -> T:
    """Return the result of `compute`, which runs in the project's thread.

    Each project has one thread, so a project's computations wait only for each other.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    pool = _threads.get(project) or _threads.setdefault(project, ThreadPoolExecutor(1, "compute"))

    def run(_: ThreadPoolExecutor) -> T:
        """Refer to the pool, so that the project gets no second thread if the action is cancelled."""
        return compute()

    return await asyncio.get_running_loop().run_in_executor(pool, run, pool)
