"""Compiles a template's values once. What holds no function stays plain data, and costs nothing later."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, Final, NamedTuple, TypeAlias

from stoker_hot.diagnostics.errors import Fault, Miss, Path, TemplateError, show
from stoker_hot.diagnostics.limits import OverLimit
from stoker_hot.expressions.functions import lookups
from stoker_hot.expressions.functions.base import Function
from stoker_hot.expressions.versions import LATEST, VERSIONS, Version
from stoker_hot.values import UNKNOWN, Json, JsonMap

if TYPE_CHECKING:
    from stoker_hot.stack.evaluation import Evaluation

Expression: TypeAlias = Json
"""A `Node`, or plain data."""
OMIT: Final = object()
"""The value of a two-argument `if` whose condition is false."""


class Node:
    __slots__ = ()

    def evaluate(self, on: "Evaluation") -> Json:
        raise NotImplementedError


def evaluate(expression: Expression, on: "Evaluation") -> Json:
    if not isinstance(expression, Node):
        return expression
    value = expression.evaluate(on)
    return None if value is OMIT else value


class MapNode(Node):
    __slots__ = ("entries",)

    def __init__(self, entries: JsonMap) -> None:
        self.entries = entries

    def evaluate(self, on: "Evaluation") -> JsonMap:
        return {
            key: value
            for key, item in self.entries.items()
            if (value := item.evaluate(on) if isinstance(item, Node) else item) is not OMIT
        }


class ListNode(Node):
    __slots__ = ("items", "positional")

    def __init__(self, items: list[Expression]) -> None:
        self.items = items
        self.positional = False
        """These are a function's arguments, so one that is left out keeps its place, as null."""

    def evaluate(self, on: "Evaluation") -> list[Json]:
        if self.positional:
            return [evaluate(item, on) for item in self.items]
        values = [item.evaluate(on) if isinstance(item, Node) else item for item in self.items]
        return [value for value in values if value is not OMIT]


class Call(Node):
    __slots__ = ("argument", "function", "path")

    def __init__(self, function: Function, argument: Expression, path: Path) -> None:
        self.function = function
        self.argument = argument
        self.path = path

    def evaluate(self, on: "Evaluation") -> Json:
        function, name = self.function, str(self.path[-1])
        argument = evaluate(self.argument, on)
        if argument is UNKNOWN:
            return UNKNOWN
        try:
            function.check(name, argument)
            return function.run(argument, on) if self._can_run(argument, on) else UNKNOWN
        except OverLimit as limit:
            raise limit.at(self.path) from None
        except (TemplateError, ValueError) as error:
            return on.fail(Fault(f"{name}: {error}", self.path))
        except Fault as fault:
            if fault.path is None:
                fault.path = self._place(fault, argument)
                fault.message = (
                    fault.message if fault.message.startswith(name) else f"{name}: {fault.message}"
                )
            return on.fail(fault)

    def _can_run(self, argument: Json, on: "Evaluation") -> bool:
        needs = self.function.needs
        if needs == "nothing" or on.meter.admit(argument):
            return True
        return needs == "items" and all(isinstance(item, dict | list | None) for item in argument)

    def _place(self, fault: Fault, argument: Json) -> Path:
        """A wrong name is marked where it stands among the arguments."""
        if isinstance(fault.hint, Miss) and isinstance(argument, list) and fault.hint.name in argument:
            return (*self.path, argument.index(fault.hint.name))
        return self.path


class Choice(Node):
    __slots__ = ("condition", "otherwise", "path", "then")

    def __init__(self, condition: Expression, path: Path) -> None:
        self.condition = condition
        self.path = path
        self.then: Expression = OMIT
        self.otherwise: Expression = OMIT

    def evaluate(self, on: "Evaluation") -> Json:
        truth = on.decide(self.condition, self.path)
        if truth is UNKNOWN:
            return on.explore(self.then, self.otherwise)
        branch = self.then if truth else self.otherwise
        return branch.evaluate(on) if isinstance(branch, Node) else branch


class Broken(Node):
    """A call that cannot work. Heat does not read a branch that is not taken, so it fails only if reached."""

    __slots__ = ("hint", "message", "path")

    def __init__(self, message: str, path: Path, hint: str | Miss = "") -> None:
        self.message = message
        self.path = path
        self.hint = hint

    def evaluate(self, on: "Evaluation") -> Json:
        return on.fail(Fault(self.message, self.path, hint=self.hint, at_key=True, certain=True))


class Link(NamedTuple):
    """A reference to a resource, which counts if each `if` around it goes the given way."""

    name: Expression
    path: Path
    guards: tuple[tuple[Choice, bool], ...] = ()


class Compiler:
    def __init__(self, version: Version, resources: JsonMap, faults: list[Fault]) -> None:
        self.links: list[Link] = []
        self._version = version
        self._resources = resources
        self._faults = faults
        self._table = version.functions
        self._guards: tuple[tuple[Choice, bool], ...] = ()

    def value(self, value: Json, path: Path) -> Expression:
        if type(value) is dict:
            if len(value) == 1:
                (name,) = value
                if name in self._table or name in self._version.functions:
                    return self._call(name, value[name], (*path, name))
                if len(name) < 30 and (hint := _resemblance(name, self._version)) and len(path) > 3:
                    message = f"{show(name)} is not a function here, so this map stays as it is"
                    self._faults.append(Fault(message, (*path, name), hint=hint, at_key=True, warning=True))
            entries = self._inner(value, path)
            return value if entries is None else MapNode({**value, **entries})
        if type(value) is list and (entries := self._inner(value, path)):
            return ListNode([entries.get(index, item) for index, item in enumerate(value)])
        return value

    def _inner(self, value: Json, path: Path) -> dict[Json, Node] | None:
        nodes: dict[Json, Node] | None = None
        for key, item in value.items() if type(value) is dict else enumerate(value):
            if (type(item) is dict or type(item) is list) and (
                node := self.value(item, (*path, key))
            ) is not item:
                nodes = nodes or {}
                nodes[key] = node
        return nodes

    def condition(self, value: Json, path: Path) -> Expression:
        outer, self._table = self._table, self._version.condition_functions
        compiled = self.value(value, path)
        self._table = outer
        return compiled

    def _call(self, name: str, written: Json, path: Path) -> Node:
        function = self._table.get(name)
        if function is None:
            if self._version.functions[name]:
                return Broken(f"{name} cannot be used in a condition", path)
            last = max(it.date for it in VERSIONS if it.functions.get(name))
            return Broken(
                f"{name} is not in version {self._version.date}; the last that has it is {last}", path
            )
        if function.role in ("attribute", "if"):
            try:
                function.check(name, written)
            except Fault as fault:
                return Broken(fault.message, path, fault.hint)
        if function.role == "if":
            return self._choice(written, path)
        if function.role == "ref" and isinstance(written, str) and written in self._resources:
            function = lookups.GET_RESOURCE
        argument = self.value(written, path)
        if isinstance(argument, ListNode):
            argument.positional = True
        if function.role == "resource":
            self.links.append(Link(argument, path, self._guards))
        elif function.role == "attribute":
            first = argument.items[0] if isinstance(argument, ListNode) else argument[0]
            self.links.append(Link(first, (*path, 0), self._guards))
        return Call(function, argument, path)

    def _choice(self, written: list[Json], path: Path) -> Choice:
        choice, outer = Choice(self.condition(written[0], (*path, 0)), (*path, 0)), self._guards
        self._guards = (*outer, (choice, True))
        choice.then = self.value(written[1], (*path, 1))
        if len(written) > 2:
            self._guards = (*outer, (choice, False))
            choice.otherwise = self.value(written[2], (*path, 2))
        self._guards = outer
        return choice


def _variants(name: str) -> set[str]:
    """Two names that share a variant differ by about one keystroke."""
    folded = name.lower().replace("-", "_")
    return {folded, *(folded[:at] + folded[at + 1 :] for at in range(len(folded)))}


@cache
def _misspellings(version: Version) -> dict[str, str]:
    names = [name for name, function in version.functions.items() if function and not name.isalpha()]
    longhand = {"get_attribute": "get_attr", "get_parameter": "get_param", "string_replace": "str_replace"}
    found = {variant: name for name in names for variant in _variants(name)}
    return found | {long: short for long, short in longhand.items() if short in names}


@lru_cache(maxsize=4096)
def _resemblance(key: str, version: Version) -> str:
    """Advice for the only key of a map, if it looks like a function. Plain words are too often just data."""
    distinctive = not key.isalpha() or key in ("yaql", "repeat", "if")
    if distinctive and not version.cfn and LATEST.functions.get(key):
        first = min(it.date for it in VERSIONS if it.functions.get(key) and not it.cfn)
        return f"It needs heat_template_version {first} or later."
    known = _misspellings(version)
    meant = next((known[variant] for variant in sorted(_variants(key)) if variant in known), None)
    return f"Did you mean {show(meant)}?" if meant else ""
