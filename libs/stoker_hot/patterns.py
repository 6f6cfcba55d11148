"""Regular expressions that users wrote, run under a time limit."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Final, TypeVar

from stoker_hot.errors import Fault
from stoker_hot.limits import WORK_PER_VALUE, Meter, OverLimit

T = TypeVar("T")

_LARGEST: Final = 20_000
_QUICK_SECONDS: Final = 0.002
_MATCH_WORK: Final = 4096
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


def _too_large(pattern: str) -> bool:
    if len(pattern) > _LARGEST // 4:
        return True
    if re.search(r"\(\?(#|[a-zA-Z0-9-]*(x|V1))|\[:", pattern):  # comments and the like hide the groups
        product = len(pattern)
        for count in re.findall(r"\{([\d\s]{1,40})", pattern):
            product *= max(int("".join(count.split()) or 1), 1)
        return product > 10 * _LARGEST
    return _unrolled_size(pattern) > _LARGEST


@lru_cache(maxsize=256)
def compiled(pattern: str, flags: int = 0) -> Any:
    import regex

    if _too_large(pattern):
        raise Fault("the pattern is too large, once its repeats are written out", certain=True)
    try:
        return regex.compile(pattern, flags, cache_pattern=False)
    except Exception as error:  # the library raises several classes for a bad pattern
        raise Fault(f"the pattern is not a regular expression: {error}", certain=True) from None


def timed(run: Callable[..., T], meter: Meter) -> T:
    """Calls `run(timeout=...)`. One that is slow but ends counts against the meter, so many do not add up."""
    meter.spend(_MATCH_WORK)
    limits = meter.limits
    try:
        return run(timeout=min(_QUICK_SECONDS, limits.max_pattern_seconds))
    except TimeoutError:
        meter.spend(WORK_PER_VALUE * limits.max_value_bytes // 8)
    try:
        return run(timeout=limits.max_pattern_seconds, concurrent=True)
    except (TimeoutError, MemoryError):
        raise OverLimit("the pattern takes too long to match", "max_pattern_seconds", limits) from None


def covers(pattern: str, text: str, meter: Meter) -> bool:
    """Heat's rule: the first match from the start must be the whole text."""
    expression = compiled(pattern)
    found = timed(lambda **limit: expression.match(text, **limit), meter)
    return found is not None and found.end() == len(text)
