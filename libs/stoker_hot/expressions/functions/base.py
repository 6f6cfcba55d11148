"""What a function is: the form of its arguments, and how to work out its value."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from stoker_hot.diagnostics.errors import Fault, Miss, show
from stoker_hot.values import Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.evaluation import Evaluation

MANY = 1 << 30


class Function(NamedTuple):
    run: Callable[[Json, "Evaluation"], Json]
    summary: str
    usage: str
    items: tuple[int, int] | None = None
    """The argument is a list, of at least and at most so many items."""
    keys: tuple[str, ...] | None = None
    """The argument is a map, with these keys."""
    optional: tuple[str, ...] | None = None
    """The other keys that it may have; None allows any."""
    needs: Literal["all", "items", "nothing"] = "all"
    """How much of the argument must be known for `run` to be called; else the value is UNKNOWN."""
    role: Literal["value", "resource", "attribute", "ref", "if"] = "value"

    def check(self, name: str, argument: Json) -> None:
        hint: str | Miss = f"Write {name}: {self.usage}"
        if self.items is not None:
            if isinstance(argument, list) and self.items[0] <= len(argument) <= self.items[1]:
                return
            low, high = self.items
            count = f"at least {low}" if high == MANY else low if low == high else f"{low} or {high}"
            problem = f"takes a list of {count} items" if low else "takes a list"
        elif self.keys is None:
            return
        elif not isinstance(argument, dict):
            problem = "takes a map"
        elif missing := [key for key in self.keys if key not in argument]:
            problem = f"needs the key {show(missing[0])}"
        elif self.optional is not None and (extra := sorted(argument.keys() - self.keys - {*self.optional})):
            problem, hint = f"has no key {show(extra[0])}", Miss(extra[0], self.keys + self.optional)
        else:
            return
        raise Fault(f"{name} {problem}", hint=hint, certain=True)


def text(value: Json, what: str) -> str:
    if not isinstance(value, str):
        raise Fault(f"{what} must be a string, not {show(value)}")
    return value


def list_or_null(value: Json, what: str) -> list[Json]:
    if value is not None and not isinstance(value, list):
        raise Fault(f"{what} must be a list, not {show(value)}")
    return value or []


def map_or_null(value: Json, what: str) -> JsonMap:
    if value is not None and not isinstance(value, dict):
        raise Fault(f"{what} must be a map, not {show(value)}")
    return value or {}
