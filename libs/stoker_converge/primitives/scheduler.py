"""A deterministic scheduler for the engine's coroutines. It has no threads, clock or I/O.

Coroutines let an operation be written in the order in which it happens: withdraw a batch, wait, publish.
Their state is never stored. Each workflow can start again from the stored rows, so superseding an
operation closes its scheduler, and another planner resumes an operation by starting its workflow again.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Node = TypeVar("Node", bound=Hashable)
Routine: TypeAlias = Coroutine[Any, Any, None]


class Halted(Exception):
    """Unwinds a coroutine after a failure that has already been recorded."""


class Future(Generic[T]):
    """A value that is set once, and that coroutines of any scheduler can await."""

    __slots__ = ("done", "value", "waiters")
    value: T

    def __init__(self) -> None:
        self.done = False
        self.waiters: list[tuple[Scheduler, Routine]] = []

    def set(self, value: T) -> None:
        """Set the value and wake the waiters. A second call does nothing."""
        if not self.done:
            self.done, self.value = True, value
            for scheduler, routine in self.waiters:
                scheduler.wake(routine)
            self.waiters.clear()

    def __await__(self) -> Generator["Future[T]", None, T]:
        if not self.done:
            yield self
        return self.value


class _Yield:
    """Moves the coroutine that awaits it to the back of the ready queue."""

    def __await__(self) -> Generator[None, None, None]:
        yield None


class Scheduler:
    """Runs coroutines in first-in, first-out order, within a budget of work for each call of `run`."""

    def __init__(self) -> None:
        self.ready: deque[Routine] = deque()
        self.budget = 0.0
        self.closed = False
        self._routines: dict[Routine, None] = {}

    def spawn(self, routine: Routine) -> None:
        self._routines[routine] = None
        self.ready.append(routine)

    def wake(self, routine: Routine) -> None:
        if routine in self._routines:
            self.ready.append(routine)

    async def spend(self, cost: float) -> None:
        """Charge `cost` to the budget, and suspend the caller until the next `run` if none is left."""
        self.budget -= cost
        if self.budget <= 0:
            await _Yield()

    def run(self, budget: float, extra_cost: Callable[[], float] = float) -> float:
        """Resume ready coroutines until the budget is spent, and return the budget that is left.

        Each resumption costs 1, plus the amount by which `extra_cost()` grew during it.
        """
        self.budget, before = budget, extra_cost()
        while self.ready and self.budget > 0:
            self.budget -= 1
            routine = self.ready.popleft()
            try:
                awaited = routine.send(None)
            except (StopIteration, Halted):
                del self._routines[routine]
            else:
                if awaited is None:
                    self.ready.append(routine)
                else:
                    awaited.waiters.append((self, routine))
            self.budget -= (after := extra_cost()) - before
            before = after
        return self.budget

    def close(self) -> None:
        """Close every coroutine at the point where it is suspended."""
        routines, self._routines, self.closed = self._routines, {}, True
        self.ready.clear()
        for routine in routines:
            routine.close()

    async def visit_in_order(
        self, predecessors: Mapping[Node, Iterable[Node]], visit: Callable[[Node], Awaitable[None]]
    ) -> None:
        """Visit each node, concurrently, as soon as the visits of its predecessors have ended.

        Raises `Halted` as soon as one visit does. The visits that are running then are not stopped.
        """
        if not predecessors:
            return
        waiting = dict.fromkeys(predecessors, 0)
        successors: dict[Node, list[Node]] = {}
        for node, earlier in predecessors.items():
            for other in earlier:
                if other in waiting:
                    waiting[node] += 1
                    successors.setdefault(other, []).append(node)
        succeeded: Future[bool] = Future()
        running = 0

        async def run(node: Node) -> None:
            nonlocal running
            try:
                await visit(node)
            except Halted:
                succeeded.set(False)
                return
            del waiting[node]
            for successor in successors.pop(node, ()):
                waiting[successor] -= 1
                if not waiting[successor]:
                    running += 1
                    self.spawn(run(successor))
            running -= 1
            if not running:
                succeeded.set(True)

        for node, count in waiting.items():
            if not count:
                running += 1
                self.spawn(run(node))
        if running and not await succeeded:
            raise Halted
        if waiting:
            raise RuntimeError(f"a cycle keeps {len(waiting)} nodes waiting")

    async def visit_all(self, nodes: Iterable[Node], visit: Callable[[Node], Awaitable[None]]) -> None:
        """Visit all the nodes concurrently."""
        await self.visit_in_order(dict.fromkeys(nodes, ()), visit)
