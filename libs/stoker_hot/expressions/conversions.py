"""Conversions between value types, shared by parameters, properties, constraints and functions."""

import json
import math
from typing import Final

from stoker_hot.diagnostics import heat_phrases
from stoker_hot.diagnostics.errors import MAX_QUOTED_LENGTH, Fault, quoted
from stoker_hot.values import UNKNOWN, Json, has_unknown

_BOOLEANS: Final = dict.fromkeys(("1", "t", "true", "on", "y", "yes"), True) | dict.fromkeys(
    ("0", "f", "false", "off", "n", "no"), False
)


def to_number(value: Json) -> int | float:
    """Return a number unchanged, or parse a string as an integer or a finite float."""
    if isinstance(value, int | float):
        return value
    if isinstance(value, str):
        for convert in (int, float):
            try:
                number: int | float = convert(value)
            except ValueError:
                continue
            if isinstance(number, int) or math.isfinite(number):
                return number
    raise Fault(f"{quoted(value)} is not a number")


def to_integer(value: Json) -> int:
    """Convert a value as `int` does, and raise `Fault` if that fails."""
    try:
        return int(value)
    except (ValueError, TypeError, OverflowError):
        is_quotable = isinstance(value, str) and len(value) <= MAX_QUOTED_LENGTH
        phrase = heat_phrases.not_an_integer(value) if is_quotable else None
        raise Fault(f"{quoted(value)} is not an integer", phrase=phrase) from None


def to_boolean(value: Json) -> bool:
    """Convert any spelling that a boolean parameter accepts, such as yes, on or 1."""
    truth = None if isinstance(value, dict | list) else _BOOLEANS.get(str(value).strip().lower())
    if truth is None:
        raise Fault(f"{quoted(value)} is not a boolean", hint="Use true or false.")
    return truth


def to_parameter_type(kind: str, value: Json) -> Json:
    """Convert a value to a parameter type. An empty `kind`, from an invalid declaration, yields UNKNOWN."""
    if value is UNKNOWN or not kind:
        return UNKNOWN
    if kind == "string":
        return value if type(value) is str else _to_string(value)
    if kind == "json":
        return _parse_json(value) if isinstance(value, str) and value else value
    if kind != "comma_delimited_list":
        return to_number(value) if kind == "number" else to_boolean(value)
    if isinstance(value, list):
        return [_to_string(item) for item in value]
    if not isinstance(value, str):
        raise Fault(f"{quoted(value)} is neither a list nor a comma-separated string")
    return value.split(",") if value else []


def _to_string(value: Json) -> Json:
    return UNKNOWN if has_unknown(value) else str(value)


def _parse_json(text: str) -> Json:
    try:
        return json.loads(text, parse_constant=_finite_float, parse_float=_finite_float)
    except ValueError as error:
        raise Fault(f"the value is not valid JSON: {error}") from None
    except RecursionError:
        raise Fault("the value's JSON is nested too deeply") from None


def _finite_float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number
