"""A scheduler for decisions that are written as coroutines. It is deterministic, and does no I/O.

A traversal reads best as a story: open the group, withdraw a batch, wait, publish. Coroutines give that
without threads or a clock. None of their state is stored: each story can be told again from the rows,
so a traversal is superseded by dropping its loop, and resumed in another planner by starting it again.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
Node = TypeVar("Node", bound=Hashable)
Story: TypeAlias = Coroutine[Any, Any, None]


class Halted(Exception):
    """Unwinds a story after a failure that has been recorded already."""


class Future(Generic[T]):
    __slots__ = ("done", "value", "waiters")
    value: T

    def __init__(self) -> None:
        self.done = False
        self.waiters: list[tuple[Loop, Story]] = []

    def set(self, value: T) -> None:
        if not self.done:
            self.done, self.value = True, value
            for loop, story in self.waiters:
                loop.wake(story)
            self.waiters.clear()

    def __await__(self) -> Generator["Future[T]", None, T]:
        if not self.done:
            yield self
        return self.value


class _Turn:
    def __await__(self) -> Generator[None, None, None]:
        yield None


class Loop:
    def __init__(self) -> None:
        self.ready: deque[Story] = deque()
        self.budget = 0.0
        self.closed = False
        self._stories: dict[Story, None] = {}

    def spawn(self, story: Story) -> None:
        self._stories[story] = None
        self.ready.append(story)

    def wake(self, story: Story) -> None:
        if story in self._stories:
            self.ready.append(story)

    async def spend(self, cost: float) -> None:
        """Accounts for work in a long stretch, and goes on in a later step once the budget is used."""
        self.budget -= cost
        if self.budget <= 0:
            await _Turn()

    def run(self, budget: float, effort: Callable[[], float] = float) -> float:
        """Resumes stories, at a cost of one each plus what `effort` grew by, and returns what is left."""
        self.budget, before = budget, effort()
        while self.ready and self.budget > 0:
            self.budget -= 1
            story = self.ready.popleft()
            try:
                awaited = story.send(None)
            except (StopIteration, Halted):
                del self._stories[story]
            else:
                if awaited is None:
                    self.ready.append(story)
                else:
                    awaited.waiters.append((self, story))
            self.budget -= (after := effort()) - before
            before = after
        return self.budget

    def close(self) -> None:
        stories, self._stories, self.closed = self._stories, {}, True
        self.ready.clear()
        for story in stories:
            story.close()

    async def graph(
        self, after: Mapping[Node, Iterable[Node]], visit: Callable[[Node], Awaitable[None]]
    ) -> None:
        """Visits each node once those that it comes after are done. The first failure ends the wait."""
        if not after:
            return
        waiting = dict.fromkeys(after, 0)
        followers: dict[Node, list[Node]] = {}
        for node, earlier in after.items():
            for other in earlier:
                if other in waiting:
                    waiting[node] += 1
                    followers.setdefault(other, []).append(node)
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
            for follower in followers.pop(node, ()):
                waiting[follower] -= 1
                if not waiting[follower]:
                    running += 1
                    self.spawn(run(follower))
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

    async def each(self, nodes: Iterable[Node], visit: Callable[[Node], Awaitable[None]]) -> None:
        await self.graph(dict.fromkeys(nodes, ()), visit)
