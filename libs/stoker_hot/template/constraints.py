"""Reads and checks the constraints of parameters and properties.

A constraint is a map as HOT writes it, such as `{"range": {"min": 1}, "description": "..."}`. Here `name` is
the kind of rule, such as `range`, and `rule` is its argument.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Final

from stoker_hot.diagnostics.errors import Fault, UnknownName, comma_list, quoted
from stoker_hot.diagnostics.limits import VALUE_BYTES, WorkMeter
from stoker_hot.expressions.conversions import to_boolean, to_number
from stoker_hot.expressions.patterns import check_pattern, matches_whole
from stoker_hot.schema import Constraint
from stoker_hot.template.custom_constraints import BUILT_IN_CONSTRAINTS
from stoker_hot.values import Json, JsonMap

APPLIES_TO: Final = {
    "modulo": ("number",),
    "range": ("number",),
    "length": ("string", "comma_delimited_list", "json"),
    "allowed_values": ("string", "number", "boolean", "comma_delimited_list"),
    "allowed_pattern": ("string",),
    "custom_constraint": ("string", "number", "boolean", "comma_delimited_list"),
}
"""The parameter types that each rule applies to, in Heat's order: an item's first rule counts."""


def read_rule(name: str, rule: Json) -> Json:
    """Check the argument of a parameter's constraint, and return it with its numbers converted."""
    if name == "modulo":
        return _read_modulo(rule)
    if name in ("range", "length"):
        bounds = _read_numbers(name, rule, ("min", "max"))
        if not bounds:
            raise Fault(f"{name} needs min or max")
        if name == "length":
            _require_whole_numbers(name, bounds)
        return bounds
    if name == "allowed_values":
        if not isinstance(rule, list):
            raise Fault(f"{name} takes a list")
    elif not isinstance(rule, str):
        raise Fault(f"{name} takes a string")
    elif name == "allowed_pattern":
        check_pattern(rule)
    return rule


def _read_modulo(rule: Json) -> JsonMap:
    numbers = _read_numbers("modulo", rule, ("step", "offset"))
    if len(numbers) < 2:
        raise Fault("modulo needs step and offset")
    _require_whole_numbers("modulo", numbers)
    step, offset = numbers["step"], numbers["offset"]
    if abs(offset) >= abs(step) or step < 0 < offset or offset < 0 < step:
        raise Fault("modulo needs an offset that is nearer to 0 than the step, and on the same side")
    return numbers


def _read_numbers(name: str, rule: Json, keys: tuple[str, str]) -> JsonMap:
    if not isinstance(rule, dict) or rule.keys() - keys:
        raise Fault(f"{name} takes a map with the keys {comma_list(keys)}")
    return {key: to_number(item) for key, item in rule.items() if item is not None}


def _require_whole_numbers(name: str, numbers: JsonMap) -> None:
    if any(number != int(number) for number in numbers.values()):
        raise Fault(f"{name} takes whole numbers")


def _describe_bounds(rule: JsonMap) -> str:
    low, high = rule.get("min"), rule.get("max")
    if low is None or high is None:
        return f"at least {low}" if high is None else f"at most {high}"
    return f"from {low} to {high}"


def _within(number: float, rule: JsonMap) -> bool:
    low, high = rule.get("min"), rule.get("max")
    return (low is None or number >= low) and (high is None or number <= high)


def describe_rule(name: str, rule: Json) -> str:
    """Describe a rule with a phrase that completes "it must be ..."."""
    if name in ("range", "length"):
        return f"{'of a length ' if name == 'length' else ''}{_describe_bounds(rule)}"
    if name == "modulo":
        return f"{rule['offset']} more than a multiple of {rule['step']}"
    if name == "allowed_values":
        return f"one of {comma_list(map(quoted, rule))}"
    return f"a match of the pattern {rule}" if name == "allowed_pattern" else f"a valid {rule}"


def _is_allowed(value: Json, allowed: Sequence[Json]) -> bool:
    """Return whether a value, or each item of a list, is allowed.

    Options are converted to the value's type.
    """
    if isinstance(value, list):
        return all(item in allowed for item in value)
    convert: Callable[[Json], Json] = str if isinstance(value, str) else to_number
    for option in allowed:
        with suppress(Fault):
            if value == (to_boolean(option) if isinstance(value, bool) else convert(option)):
                return True
    return False


def _satisfies(name: str, rule: Json, value: Json, meter: WorkMeter) -> bool:
    if name == "range":
        return _within(to_number(value), rule)
    if name == "length":
        return isinstance(value, str | list | dict) and _within(len(value), rule)
    if name == "modulo":
        with suppress(OverflowError):
            return bool(to_number(value) % rule["step"] == rule["offset"])
        return False
    if name == "allowed_values":
        meter.spend(VALUE_BYTES * len(rule) * (len(value) if isinstance(value, list) else 1))
        return _is_allowed(value, rule)
    return isinstance(value, str) and matches_whole(rule, value, meter)


def _check_custom(
    name: str, value: Json, plugin_constraints: Mapping[str, Constraint] | None
) -> str | Fault | None:
    """Return why a value fails a custom constraint, or a fault if the constraint is unknown, or None."""
    if check := (plugin_constraints or {}).get(name) or BUILT_IN_CONSTRAINTS.get(name):
        return check(value)
    if plugin_constraints is None:
        return None
    if "." in name:  # a cloud's constraint, such as nova.flavor
        message = f"the constraint {name} is skipped: no installed plug-in checks it"
        return Fault(message, warning=True, once_per_tree=True)
    return Fault(
        f"there is no custom constraint {quoted(name)}",
        hint=UnknownName(name, [*BUILT_IN_CONSTRAINTS, *plugin_constraints]),
    )


def violations(
    value: Json,
    constraints: Sequence[JsonMap],
    meter: WorkMeter,
    plugin_constraints: Mapping[str, Constraint] | None,
    *,
    hidden: bool = False,
) -> Iterator[Fault]:
    """Yield a fault for each constraint that a value violates. With `hidden`, messages omit the value.

    A plug-in's constraint may call a cloud, so only validation passes `plugin_constraints`. With None, those
    constraints are skipped silently.
    """
    for constraint in constraints:
        for name, rule in constraint.items():
            problem: str | Fault | None = None
            if name == "custom_constraint":
                problem = _check_custom(rule, value, plugin_constraints)
            elif name != "description" and not _satisfies(name, rule, value, meter):
                problem = f"it must be {describe_rule(name, rule)}"
            if isinstance(problem, Fault):
                yield problem
            elif problem:
                reason = " ".join(str(constraint.get("description") or problem).split())
                can_suggest = name == "allowed_values" and isinstance(value, str) and not hidden
                hint = (
                    UnknownName(value, [option for option in rule if isinstance(option, str)])
                    if can_suggest
                    else ""
                )
                yield Fault(f"{'the value' if hidden else quoted(value)} is not allowed: {reason}", hint=hint)
