"""The limits on the size and cost of a template, and the meter that enforces them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final

from stoker_hot.diagnostics.errors import LIMIT_EXCEEDED, Fault
from stoker_hot.schema import Ref
from stoker_hot.values import UNKNOWN, Json

MIB: Final = 1024 * 1024
VALUE_BYTES: Final = 16
"""The size that is counted for each value, in addition to the length of its text."""
ITEM_MEMORY_BYTES: Final = 48
"""The memory that is counted for each item of a list or map, in addition to its text."""
WORK_PER_VALUE: Final = 4
"""One evaluation may spend this many times `max_value_bytes`."""
WORK_PER_DECISION: Final = 16 * 1024
"""The work that takes about as long as one decision of the planner."""


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits that protect a service from a huge or hostile template. Settings supply the values."""

    max_request_bytes: int = 32 * MIB
    max_resources: int = 200_000
    max_depth: int = 16
    max_nesting: int = 100
    max_value_bytes: int = 32 * MIB
    max_tree_bytes: int = 1024 * MIB
    max_pattern_seconds: float = 0.25
    max_yaql_steps: int = 5_000
    max_yaql_items: int = 10_000
    max_yaql_bytes: int = MIB


DEFAULT_LIMITS: Final = Limits()


class LimitExceeded(Fault):
    """A template exceeds a limit.

    Validation stops at once, because continuing would only exceed the limit again.
    """

    def __init__(self, what: str, setting: str, limits: Limits) -> None:
        limit = f"{setting} = {getattr(limits, setting):,}"
        super().__init__(f"{what} (the limit is {limit})", kind=LIMIT_EXCEEDED)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause garbage collection.

    A large template creates millions of objects and no garbage, so a collection would only waste time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def measure(value: Json, limits: Limits, *, stop_at: float) -> tuple[int, bool]:
    """Return the size of a value in bytes, and whether any part of the value is unknown.

    Counting stops once the size exceeds `stop_at`. Values share structure, so one that is small in memory can
    be huge when it is serialised.
    """
    size, has_unknown, level = VALUE_BYTES, False, [value]
    for _ in range(limits.max_nesting + 1):
        next_level: list[Json] = []
        for item in level:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict:
                size += VALUE_BYTES * len(item) + sum(map(len, item))
                next_level += item.values()
            elif kind is list:
                size += VALUE_BYTES * len(item)
                next_level += item
            else:
                has_unknown = has_unknown or item is UNKNOWN or kind is Ref
                continue
            if size > stop_at:
                return size, has_unknown
        if not next_level:
            return size, has_unknown
        level = next_level
    raise LimitExceeded("lists and maps are nested too deeply", "max_nesting", limits)


_SIZED_TYPES: Final = frozenset((str, dict, list))


def memory_bytes(*values: Json) -> int:
    """Estimate the memory that values take after they are loaded from the database, with no part shared."""
    size, unseen = 0, list(values)
    while unseen:
        item = unseen.pop()
        kind = type(item)
        if kind is str:
            size += len(item) if item.isascii() else 4 * len(item)
        elif kind is dict:
            size += ITEM_MEMORY_BYTES * len(item)
            for key, value in item.items():
                if type(key) is str and key.isascii():
                    size += len(key)
                else:
                    unseen.append(key)
                if type(value) in _SIZED_TYPES:
                    unseen.append(value)
        elif kind is list:
            size += ITEM_MEMORY_BYTES * len(item)
            unseen += item
    return size


def definition_bytes(properties: Json, metadata: Json) -> int:
    """Return what a resource counts against `max_tree_bytes`: its values, and as much for its results."""
    return 2 * memory_bytes(properties, metadata)


def too_many_resources(limits: Limits) -> LimitExceeded:
    """Return the fault for a tree that exceeds `max_resources`."""
    return LimitExceeded("the tree has too many resources", "max_resources", limits)


def tree_too_large(limits: Limits) -> LimitExceeded:
    return LimitExceeded("the tree's values are too large", "max_tree_bytes", limits)


class WorkMeter:
    """Counts the work of evaluating one resource, or one stack's parameters or outputs, in bytes."""

    __slots__ = ("limits", "spent", "yaql_steps")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.spent = 0
        self.yaql_steps = 0

    def reserve(self, size: int) -> None:
        """Charge for a value of about this size. Call this before building the value."""
        if size > self.limits.max_value_bytes:
            raise LimitExceeded("the value is too large", "max_value_bytes", self.limits)
        self.spend(size)

    def spend(self, work: int) -> None:
        """Charge for work, and raise `LimitExceeded` once the allowance is used up."""
        self.spent += work
        if self.spent > WORK_PER_VALUE * self.limits.max_value_bytes:
            raise LimitExceeded("evaluating the value takes too much work", "max_value_bytes", self.limits)

    def count_value(self, value: Json) -> bool:
        """Charge for a value that already exists, and return whether all of the value is known."""
        size, has_unknown = measure(value, self.limits, stop_at=self.limits.max_value_bytes)
        self.reserve(size)
        return not has_unknown
