"""Conversions that parameters, properties and constraints share."""

import math
from typing import Final

from stoker_hot.diagnostics.errors import Fault, show
from stoker_hot.values import Json

_TRUTH: Final = dict.fromkeys(("1", "t", "true", "on", "y", "yes"), True) | dict.fromkeys(
    ("0", "f", "false", "off", "n", "no"), False
)


def to_number(value: Json) -> int | float:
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
    raise Fault(f"{show(value)} is not a number")


def to_integer(value: Json) -> int:
    try:
        return int(value)
    except (ValueError, TypeError, OverflowError):
        raise Fault(f"{show(value)} is not an integer") from None


def to_truth(value: Json) -> bool:
    """The wide reading of a parameter: yes, on, 1 and the like."""
    truth = None if isinstance(value, dict | list) else _TRUTH.get(str(value).strip().lower())
    if truth is None:
        raise Fault(f"{show(value)} is not a boolean", hint="Use true or false.")
    return truth
