"""One traversal: the state that its stories share. All of it can be lost and worked out again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

from stoker_converge.loop import Future, Halted, Loop
from stoker_converge.operation import Operation
from stoker_converge.rows import Action, Cleanup, Resource, Stack
from stoker_converge.tree import Tree
from stoker_hot.stack.scope import Scope
from stoker_hot.values import JsonMap

if TYPE_CHECKING:
    from stoker_converge.compare import Comparison, Want
    from stoker_converge.first import Fate


@dataclass(slots=True)
class Gate:
    """Closed by the first failure behind it; after that nothing new is dispatched there."""

    closed: bool = False

    def check(self) -> None:
        if self.closed:
            raise Halted


@dataclass(frozen=True, slots=True)
class Context:
    """What a nested stack or group hands down to all that is inside it."""

    gate: Gate
    cleanup: Cleanup = "deferred"
    chosen: bool = False
    """A template has set the policy, so a rolling update does not change it."""
    batch: int | None = None
    """The group that deletes what is retired here, once its readers have moved on."""
    following: bool = False
    """These are a group's readers, updated from their stored definitions."""
    adopt: JsonMap | None = None


@dataclass(frozen=True, slots=True)
class Place:
    """A stack, under one of its bindings."""

    stack: Stack
    scope: Scope
    revision: int
    binding: int
    context: Context


@dataclass(eq=False)
class Walk:
    tree: Tree
    operation: Operation
    observe: "Callable[[Place, Resource, Want, Comparison], None] | None" = None
    """Set in a dry run, which waits for no hook and no pause."""
    foresee: "Callable[[], Mapping[int, Fate]]" = dict
    """What a dry run of this operation says of each row."""
    loop: Loop = field(default_factory=Loop)
    gate: Gate = field(default_factory=Gate)
    finished: bool = False
    batches: int = 0
    """Batches under way. Each one publishes its members before a failure ends the operation."""
    errors: list[tuple[str, str]] = field(default_factory=list)
    """The path and cause of each failure that no row shows."""
    claimed: dict[str, set[str]] = field(default_factory=dict)
    """By stack, the names that the forward walk has reached."""
    passed: set[int] = field(default_factory=set)
    """The rows that have moved on, or that may be deleted as soon as their users have."""
    passing: dict[int, Future[None]] = field(default_factory=dict)
    clearing: dict[int, Future[None]] = field(default_factory=dict)
    eager: set[int] = field(default_factory=set)
    alarms: list[tuple[float, Future[None]]] = field(default_factory=list)

    @property
    def traversal(self) -> int:
        return self.operation.traversal

    @property
    def dry(self) -> bool:
        return self.observe is not None

    def mark_passed(self, row: Resource) -> None:
        self.passed.add(row.id)
        if self.passing and (future := self.passing.pop(row.id, None)):
            future.set(None)

    def has_failed(self, row: Resource) -> bool:
        return row.status == "FAILED" and row.acted == self.traversal

    def halt(self, gate: Gate) -> NoReturn:
        gate.closed = True
        raise Halted

    def fail(self, gate: Gate, row: Resource, action: Action, cause: str) -> NoReturn:
        """The planner cannot go on with this resource. Its object is as sound as it was."""
        row.acted = self.traversal
        self.tree.set_status(row, action, "FAILED", self.tree.scrub(cause, row))
        self.halt(gate)

    async def sleep_until(self, moment: float) -> None:
        if moment > self.tree.now and not self.dry:
            future: Future[None] = Future()
            self.alarms.append((moment, future))
            await future

    def ring(self) -> None:
        for moment, future in self.alarms:
            if moment <= self.tree.now:
                future.set(None)
        self.alarms = [alarm for alarm in self.alarms if not alarm[1].done]

    async def lock(self, key: object) -> None:
        while key in self.tree.locks:
            await self.tree.locks[key]
        self.tree.locks[key] = Future()

    def unlock(self, key: object) -> None:
        self.tree.locks.pop(key).set(None)
