"""Constraints on parameters and properties, held as HOT writes them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Final

from stoker_hot.diagnostics.errors import Fault, Miss, listing, show
from stoker_hot.diagnostics.limits import VALUE_BYTES, WorkMeter
from stoker_hot.expressions.conversions import to_number, to_truth
from stoker_hot.expressions.patterns import check_pattern, covers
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
"""In the order in which Heat looks: of several in one list item, only the first counts."""


def read_rule(name: str, rule: Json) -> Json:
    """Checks the argument of a parameter's constraint, and gives it with its numbers converted."""
    if name in ("range", "length", "modulo"):
        keys = ("step", "offset") if name == "modulo" else ("min", "max")
        if not isinstance(rule, dict) or rule.keys() - keys:
            raise Fault(f"{name} takes a map with the keys {listing(keys)}")
        rule = {key: to_number(item) for key, item in rule.items() if item is not None}
        if len(rule) < (2 if name == "modulo" else 1):
            raise Fault(f"{name} needs {(' and ' if name == 'modulo' else ' or ').join(keys)}")
        if name != "range" and any(item != int(item) for item in rule.values()):
            raise Fault(f"{name} takes whole numbers")
        if name == "modulo" and (abs(rule["offset"]) >= abs(rule["step"]) or _opposed(*rule.values())):
            raise Fault("modulo needs an offset that is nearer to 0 than the step, and on the same side")
    elif not isinstance(rule, list if name == "allowed_values" else str):
        raise Fault(f"{name} takes a {'list' if name == 'allowed_values' else 'string'}")
    elif name == "allowed_pattern":
        check_pattern(str(rule))
    return rule


def _opposed(left: float, right: float) -> bool:
    return left < 0 < right or right < 0 < left


def _bounds(rule: JsonMap) -> str:
    low, high = rule.get("min"), rule.get("max")
    if low is None or high is None:
        return f"at least {low}" if high is None else f"at most {high}"
    return f"from {low} to {high}"


def _within(number: float, rule: JsonMap) -> bool:
    low, high = rule.get("min"), rule.get("max")
    return (low is None or number >= low) and (high is None or number <= high)


def describe_rule(name: str, rule: Json) -> str:
    """What a value must be, as the end of a sentence."""
    if name in ("range", "length"):
        return f"{'of a length ' if name == 'length' else ''}{_bounds(rule)}"
    if name == "modulo":
        return f"{rule['offset']} more than a multiple of {rule['step']}"
    if name == "allowed_values":
        return f"one of {listing(map(show, rule))}"
    return f"a match of the pattern {rule}" if name == "allowed_pattern" else f"a valid {rule}"


def _is_allowed(value: Json, allowed: Sequence[Json]) -> bool:
    if isinstance(value, list):
        return all(item in allowed for item in value)
    convert: Callable[[Json], Json] = str if isinstance(value, str) else to_number
    for option in allowed:
        with suppress(Fault):
            if value == (to_truth(option) if isinstance(value, bool) else convert(option)):
                return True
    return False


def _holds(name: str, rule: Json, value: Json, meter: WorkMeter) -> bool:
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
    return isinstance(value, str) and covers(rule, value, meter)


def _custom(name: str, value: Json, plugged: Mapping[str, Constraint] | None) -> str | Fault | None:
    if check := (plugged or {}).get(name) or BUILT_IN_CONSTRAINTS.get(name):
        return check(value)
    if plugged is None:
        return None
    if "." in name:
        return Fault(f"the constraint {name} is skipped: there is no cloud to ask", warning=True)
    return Fault(
        f"there is no custom constraint {show(name)}", hint=Miss(name, [*BUILT_IN_CONSTRAINTS, *plugged])
    )


def violations(
    value: Json,
    constraints: Sequence[JsonMap],
    meter: WorkMeter,
    plugged: Mapping[str, Constraint] | None,
    *,
    hidden: bool = False,
) -> Iterator[Fault]:
    """Plug-ins may ask a cloud, so only validation passes them; with None they are left out."""
    for constraint in constraints:
        for name, rule in constraint.items():
            problem: str | Fault | None = None
            if name == "custom_constraint":
                problem = _custom(rule, value, plugged)
            elif name != "description" and not _holds(name, rule, value, meter):
                problem = f"it must be {describe_rule(name, rule)}"
            if isinstance(problem, Fault):
                yield problem
            elif problem:
                reason = " ".join(str(constraint.get("description") or problem).split())
                near = name == "allowed_values" and isinstance(value, str) and not hidden
                hint = Miss(value, [it for it in rule if isinstance(it, str)]) if near else ""
                yield Fault(f"{'the value' if hidden else show(value)} is not allowed: {reason}", hint=hint)
