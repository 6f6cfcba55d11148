"""The definition of an intrinsic function, and checks of argument types."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from stoker_hot.diagnostics.errors import Fault, UnknownName, quoted
from stoker_hot.expressions.context import EvaluationContext
from stoker_hot.marks import Marks
from stoker_hot.values import Json, JsonMap

MANY = 1 << 30
"""The maximum of an `item_count` that has no upper bound."""


class Function(NamedTuple):
    """An intrinsic function: its implementation, its documentation and the form of its argument."""

    run: Callable[[Json, EvaluationContext], Json]
    summary: str
    """The description that the API and the manual show."""
    usage: str
    """The form of the argument, for hints and for the manual."""
    item_count: tuple[int, int] | None = None
    """If set, the argument must be a list whose length is between these two numbers."""
    keys: tuple[str, ...] | None = None
    """If set, the argument must be a map that has these keys."""
    optional_keys: tuple[str, ...] | None = None
    """The other keys that the map may have. None allows any key."""
    needs_known: Literal["all", "items", "nothing"] = "all"
    """How much of the argument `run` needs to know. If less is known, the call's value is UNKNOWN.

    "items" means that each item of the argument is a list, a map or null, whose contents may be unknown.
    """
    role: Literal["value", "resource", "attribute", "ref", "if", "file", "substitution"] = "value"
    """Tells the compiler whether a call refers to a resource or a file, branches, or fills in a text."""
    source_marks: Callable[[list[Json], EvaluationContext], Marks] | None = None
    """For a function that reads the stack: returns the marks of what it reads.

    It is given the arguments as a list, with UNKNOWN for each one that is computed.
    """
    quotes_freely: bool = False
    """Its errors come from a library, and may quote any value that it derived from its argument."""

    def check_argument(self, name: str, argument: Json) -> None:
        """Raise `Fault` unless the argument has the right number of items or the right keys."""
        hint: str | UnknownName = f"Write {name}: {self.usage}"
        if self.item_count is not None:
            if isinstance(argument, list) and self.item_count[0] <= len(argument) <= self.item_count[1]:
                return
            low, high = self.item_count
            count = f"at least {low}" if high == MANY else low if low == high else f"{low} or {high}"
            problem = f"takes a list of {count} items" if low else "takes a list"
        elif self.keys is None:
            return
        elif not isinstance(argument, dict):
            problem = "takes a map"
        elif missing := [key for key in self.keys if key not in argument]:
            problem = f"needs the key {quoted(missing[0])}"
        elif self.optional_keys is not None and (
            extra := sorted(argument.keys() - self.keys - {*self.optional_keys})
        ):
            problem = f"has no key {quoted(extra[0])}"
            hint = UnknownName(extra[0], self.keys + self.optional_keys)
        else:
            return
        raise Fault(f"{name} {problem}", hint=hint, unconditional=True)


def require_string(value: Json, what: str) -> str:
    """Return `value` if it is a string. Otherwise raise a fault that calls the value `what`."""
    if not isinstance(value, str):
        raise Fault(f"{what} must be a string, not {quoted(value)}")
    return value


def require_list(value: Json, what: str) -> list[Json]:
    """Return `value` if it is a list, or an empty list for null. Otherwise raise `Fault`."""
    if value is not None and not isinstance(value, list):
        raise Fault(f"{what} must be a list, not {quoted(value)}")
    return value or []


def require_map(value: Json, what: str) -> JsonMap:
    """Return `value` if it is a map, or an empty map for null. Otherwise raise `Fault`."""
    if value is not None and not isinstance(value, dict):
        raise Fault(f"{what} must be a map, not {quoted(value)}")
    return value or {}
