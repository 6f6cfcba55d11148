"""Compiles and runs users' regular expressions within limits on size and time.

Matching uses the `regex` library, because `re` has no timeout.
"""

import math
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Final, TypeVar

from stoker_hot.diagnostics.errors import Fault
from stoker_hot.diagnostics.limits import MIB, LimitExceeded, WorkMeter

T = TypeVar("T")

_MAX_PATTERN_SIZE: Final = 20_000
_COMPILE_WORK: Final = 128
_MAX_TRIVIAL_STEPS: Final = 50_000
_TIMEOUTS: Final = {0.00005: 4096, 0.001: MIB // 4, 0.02: 4 * MIB, math.inf: 48 * MIB}
"""The timeout of each try in seconds, and the work that the try is charged."""
_TOKEN: Final = r"(?s)\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\{(\d{1,12})(?:,\d*)?\}|."


def _unrolled_size(pattern: str) -> int:
    """Return the size of a pattern with its counted repeats expanded.

    The `regex` library expands them when it compiles, before any timeout applies.
    """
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
        if groups[-1] > _MAX_PATTERN_SIZE:
            break
    return sum(groups)


@lru_cache(maxsize=256)
def _compiled_size(pattern: str) -> int:
    """Return an upper estimate of the size of the compiled pattern."""
    if len(pattern) > _MAX_PATTERN_SIZE:
        return len(pattern)
    if not re.search(r"\(\?(#|[a-zA-Z0-9-]*(x|V1))|\[:", pattern):
        return len(pattern) + _unrolled_size(pattern)
    size = len(pattern)  # comments, flags and POSIX classes hide the structure: assume the worst
    for count in re.findall(r"\{([\d\s]{1,40})", pattern):
        size *= max(int("".join(count.split()) or 1), 1)
    return size


def check_pattern(pattern: str) -> None:
    """Raise `Fault` if a pattern is too large or invalid. As in Heat, Python's `re` defines the syntax."""
    if _compiled_size(pattern) > _MAX_PATTERN_SIZE:
        raise Fault("the pattern is too large, once its repeats are written out", unconditional=True)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise Fault(f"the pattern is not a regular expression: {error}", unconditional=True) from None


@lru_cache(maxsize=64)
def _compile_cached(pattern: str, flags: int) -> Any:
    import regex

    check_pattern(pattern)
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except Exception as error:  # the library raises several classes for a bad pattern
        raise Fault(f"the pattern is not a regular expression: {error}", unconditional=True) from None


def compile_pattern(pattern: str, meter: WorkMeter, flags: int = 0) -> Any:
    """Check and compile a pattern with the `regex` library, and charge the meter for the work."""
    meter.spend(_COMPILE_WORK * min(_compiled_size(pattern), _MAX_PATTERN_SIZE))
    return _compile_cached(pattern, flags)


def run_with_timeout(run: Callable[..., T], meter: WorkMeter) -> T:
    """Call `run(timeout=...)` with increasing timeouts until it finishes.

    Each try is charged to the meter, so that many slow matches cannot add up to a long time.
    """
    limits = meter.limits
    for seconds, work in _TIMEOUTS.items():
        meter.spend(work)
        with suppress(TimeoutError, MemoryError):
            return run(timeout=min(seconds, limits.max_pattern_seconds))
    raise LimitExceeded("the pattern takes too long to match", "max_pattern_seconds", limits)


def _is_trivial(pattern: str, text: str) -> bool:
    """Return whether even the worst backtracking is cheap: no group repeats, and the text has few possible
    splits.
    """
    if len(pattern) > 200 or re.search(r"\)[*+{]|\(\?[^:=!]", pattern):
        return False
    splits = math.comb(len(text) + (quantifiers := sum(map(pattern.count, "*+{"))), quantifiers)
    return splits * (len(text) + 1) << sum(map(pattern.count, "|?")) < _MAX_TRIVIAL_STEPS


def matches_whole(pattern: str, text: str, meter: WorkMeter) -> bool:
    """Return whether the first match from the start covers the whole text, which is Heat's rule."""
    if _is_trivial(pattern, text) and "[[" not in pattern:  # saves importing `regex`
        meter.spend(min(_TIMEOUTS.values()))
        found = re.match(pattern, text)
    else:
        expression = compile_pattern(pattern, meter)
        found = run_with_timeout(lambda **limit: expression.match(text, **limit), meter)
    return found is not None and found.end() == len(text)
