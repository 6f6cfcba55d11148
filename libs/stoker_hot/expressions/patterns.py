"""Regular expressions that users wrote, run under a time limit."""

import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final, TypeVar

from stoker_hot.diagnostics.errors import Fault
from stoker_hot.diagnostics.limits import MIB, OverLimit, WorkMeter

T = TypeVar("T")

_LARGEST: Final = 20_000
_COMPILE_WORK: Final = 128
_PLAIN_STEPS: Final = 50_000
_TRIES: Final = {0.00005: 4096, 0.001: MIB // 4, 0.02: 4 * MIB, math.inf: 48 * MIB}
"""Seconds, and what they cost."""
_TOKEN: Final = r"(?s)\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\{(\d{1,12})(?:,\d*)?\}|."


def _unrolled_size(pattern: str) -> int:
    """The library writes out each counted repeat when it compiles, before any time limit applies."""
    groups, last = [0], 0
    for token in re.finditer(_TOKEN, pattern):
        if token[0] == "(":
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[1]:
            groups[-1] += last * max(int(token[1]) - 1, 0)
            last *= max(int(token[1]), 1)
        else:
            groups[-1] += (last := 1)
        if groups[-1] > _LARGEST:
            break
    return sum(groups)


@lru_cache(maxsize=256)
def _size(pattern: str) -> int:
    if len(pattern) > _LARGEST:
        return len(pattern)
    if not re.search(r"\(\?(#|[a-zA-Z0-9-]*(x|V1))|\[:", pattern):
        return len(pattern) + _unrolled_size(pattern)
    size = len(pattern)  # comments and the like hide the groups, so assume the worst
    for count in re.findall(r"\{([\d\s]{1,40})", pattern):
        size *= max(int("".join(count.split()) or 1), 1)
    return size


def check_pattern(pattern: str) -> None:
    """Python's `re` is the judge of the syntax, as in Heat."""
    if _size(pattern) > _LARGEST:
        raise Fault("the pattern is too large, once its repeats are written out", certain=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise Fault(f"the pattern is not a regular expression: {error}", certain=True) from None


@lru_cache(maxsize=64)
def _compiled(pattern: str, flags: int) -> Any:
    import regex

    check_pattern(pattern)
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except Exception as error:  # the library raises several classes for a bad pattern
        raise Fault(f"the pattern is not a regular expression: {error}", certain=True) from None


def compile_pattern(pattern: str, meter: WorkMeter, flags: int = 0) -> Any:
    meter.spend(_COMPILE_WORK * min(_size(pattern), _LARGEST))
    return _compiled(pattern, flags)


def run_with_timeout(run: Callable[..., T], meter: WorkMeter) -> T:
    """Calls `run(timeout=...)` with ever more time. Each try is paid for, so slow matches cannot add up."""
    limits = meter.limits
    for seconds, work in _TRIES.items():
        meter.spend(work)
        with suppress(TimeoutError, MemoryError):
            return run(timeout=min(seconds, limits.max_pattern_seconds))
    raise OverLimit("the pattern takes too long to match", "max_pattern_seconds", limits)


def _is_plain(pattern: str, text: str) -> bool:
    """Whether even the worst backtracking is trivial: no group repeats, and there are few ways to split."""
    if len(pattern) > 200 or re.search(r"\)[*+{]|\(\?[^:=!]", pattern):
        return False
    splits = math.comb(len(text) + (repeats := sum(map(pattern.count, "*+{"))), repeats)
    return splits * (len(text) + 1) << sum(map(pattern.count, "|?")) < _PLAIN_STEPS


def covers(pattern: str, text: str, meter: WorkMeter) -> bool:
    """Heat's rule: the first match from the start must be the whole text."""
    if _is_plain(pattern, text) and "[[" not in pattern:  # this spares `stoker validate` an import
        meter.spend(min(_TRIES.values()))
        found = re.match(pattern, text)
    else:
        expression = compile_pattern(pattern, meter)
        found = run_with_timeout(lambda **limit: expression.match(text, **limit), meter)
    return found is not None and found.end() == len(text)
