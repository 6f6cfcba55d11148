"""The bounds on what a template may ask for, and the meter that holds an evaluation to them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final

from stoker_hot.diagnostics.errors import Fault
from stoker_hot.schema import Ref
from stoker_hot.values import UNKNOWN, Json

MIB: Final = 1024 * 1024
VALUE_BYTES: Final = 16
"""What each value weighs, besides its text."""
WORK_PER_VALUE: Final = 4
"""One evaluation may handle this many times the largest value."""
WORK_PER_DECISION: Final = 16 * 1024
"""The work that takes about as long as one decision of the planner."""


@dataclass(frozen=True, slots=True)
class Limits:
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


class OverLimit(Fault):
    """It ends a validation at once: going on would only spend the limit again."""

    def __init__(self, what: str, setting: str, limits: Limits) -> None:
        limit = f"{setting} = {getattr(limits, setting):,}"
        super().__init__(f"{what} (the limit is {limit})", kind="RequestLimitExceeded")


@contextmanager
def no_collection() -> Iterator[None]:
    """A large template is millions of objects and no garbage, so collecting would only take time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def weigh(value: Json, limits: Limits, most: float) -> tuple[int, bool]:
    """The size of a value, and whether some of it is unknown. The walk stops once it is past `most`.

    Values share structure, so a small one in memory can be vast when it is written out.
    """
    size, unknown, level = VALUE_BYTES, False, [value]
    for _ in range(limits.max_nesting + 1):
        inner: list[Json] = []
        for item in level:
            kind = type(item)
            if kind is str:
                size += len(item)
            elif kind is dict:
                size += VALUE_BYTES * len(item) + sum(map(len, item))
                inner += item.values()
            elif kind is list:
                size += VALUE_BYTES * len(item)
                inner += item
            else:
                unknown = unknown or item is UNKNOWN or kind is Ref
                continue
            if size > most:
                return size, unknown
        if not inner:
            return size, unknown
        level = inner
    raise OverLimit("lists and maps are nested too deeply", "max_nesting", limits)


class WorkMeter:
    """Counts the work of evaluating one resource, or one stack's parameters or outputs, in bytes."""

    __slots__ = ("limits", "spent", "yaql_steps")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.spent = 0
        self.yaql_steps = 0

    def make(self, size: int) -> None:
        """Call before building a value of about this size."""
        if size > self.limits.max_value_bytes:
            raise OverLimit("the value is too large", "max_value_bytes", self.limits)
        self.spend(size)

    def spend(self, work: int) -> None:
        self.spent += work
        if self.spent > WORK_PER_VALUE * self.limits.max_value_bytes:
            raise OverLimit("working out the value takes too much", "max_value_bytes", self.limits)

    def admit(self, value: Json) -> bool:
        """Counts a value that exists already, and says whether all of it is known."""
        size, unknown = weigh(value, self.limits, self.limits.max_value_bytes)
        self.make(size)
        return not unknown
