"""Runs the yaql library within limits. The library's own options limit sizes, but not time.

Every function of yaql's standard library is wrapped: each call counts as a step, and its result is measured.
The few functions that can be slow in one step are replaced by versions that check first.

Work is measured in bytes, as everywhere in the template language: a cost of N is about the time that it takes
to handle N bytes of a value.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Set
from contextvars import ContextVar
from functools import cache, lru_cache
from types import FunctionType
from typing import Any, Final

import yaql
from yaql.language import exceptions, specs, yaqltypes

from stoker_hot.diagnostics.errors import LIMIT_EXCEEDED, Fault, quoted
from stoker_hot.diagnostics.limits import VALUE_BYTES, LimitExceeded, Limits, WorkMeter
from stoker_hot.expressions import patterns
from stoker_hot.values import Json

_MAX_EXPRESSION_LENGTH: Final = 20_000
_ARGUMENTS_PER_VALUE: Final = 4
"""A call's arguments together may be this many times the largest value."""
_STEP_WORK: Final = 8192
"""The work of one function call, apart from its arguments and its result."""
_LAMBDA_WORK: Final = 1024
"""The work of one call of a lambda, apart from the functions that the lambda calls."""
_MEASURE_ITEM_WORK: Final = 4 * VALUE_BYTES
_PRODUCE_ITEM_WORK: Final = 8 * VALUE_BYTES
_REGEX_MATCH_WORK: Final = 32 * VALUE_BYTES
_TRIM_COMPARISONS_PER_WORK: Final = 64
_RESULT_BYTES_PER_WORK: Final = 8
_MAX_BYTES_PER_TIME_DIRECTIVE: Final = 256
_MAX_NUMBER_BITS: Final = 4096
_IDLE_PARSERS: Final[list[Any]] = []
"""A parser has state, so each thread takes one from this pool while it parses."""


class _YaqlBudget:
    """Tracks the steps and the value sizes of one yaql evaluation."""

    def __init__(self, meter: WorkMeter) -> None:
        self.meter = meter
        self._sizes: dict[int, tuple[int, object]] = {}

    def size(self, value: Any) -> int:
        """Return the size of a value.

        Sizes are cached by identity, so a value built from many copies of itself is measured quickly.
        """
        if isinstance(value, str):
            return VALUE_BYTES + len(value)
        if not isinstance(value, Mapping | Set | list | tuple):
            return VALUE_BYTES
        if id(value) not in self._sizes:
            self.meter.spend(_MEASURE_ITEM_WORK * len(value))
            inner = [*value, *value.values()] if isinstance(value, Mapping) else value
            # The entry holds the value too, so that no other value can be given its id.
            self._sizes[id(value)] = (VALUE_BYTES + sum(map(self.size, inner)), value)
        return self._sizes[id(value)][0]

    def check_size(self, size: float) -> None:
        """Raise `LimitExceeded` if a value of this size is too large."""
        if size > self.meter.limits.max_yaql_bytes:
            raise LimitExceeded(
                "a value in the yaql expression is too large", "max_yaql_bytes", self.meter.limits
            )

    def step(self) -> None:
        """Count one function call."""
        meter = self.meter
        meter.yaql_steps += 1
        meter.spend(_STEP_WORK)
        if meter.yaql_steps > meter.limits.max_yaql_steps:
            raise LimitExceeded("the yaql expression takes too many steps", "max_yaql_steps", meter.limits)

    def metered_argument(self, argument: Any) -> Any:
        """Wrap a lambda, so that each call is charged, even a constant's, which takes no step."""
        if not isinstance(argument, FunctionType):
            return argument

        def call(*args: Any, **kwargs: Any) -> Any:
            self.meter.spend(_LAMBDA_WORK)
            return argument(*args, **kwargs)

        call.__dict__.update(argument.__dict__)  # The library keeps the lambda's expression there.
        return call

    def metered_iterator(self, iterator: Iterator[Any]) -> Iterator[Any]:
        """Wrap a lazy sequence, so that each item is charged when it is produced."""
        total = 0
        for item in iterator:
            size = self.size(item)
            self.meter.spend(_PRODUCE_ITEM_WORK + size)
            self.check_size(total := total + size)
            yield item


_BUDGET: Final[ContextVar[_YaqlBudget]] = ContextVar("yaql_run")


class _TimedPattern:
    """Takes the place of a compiled `re` pattern, which cannot be interrupted, and matches with a timeout."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        self._compiled = patterns.compile_pattern(pattern, _BUDGET.get().meter, int(flags))

    def _timed(self, run: Callable[..., Any]) -> Any:
        return patterns.run_with_timeout(run, _BUDGET.get().meter)

    def search(self, text: str) -> Any:
        return self._timed(lambda **timeout: self._compiled.search(text, **timeout))

    def finditer(self, text: str) -> Any:
        return self._timed(lambda **timeout: list(self._compiled.finditer(text, **timeout)))

    def split(self, text: str, max_splits: int) -> Any:
        return self._timed(lambda **timeout: self._compiled.split(text, max_splits, **timeout))

    def sub(self, new: Any, text: str, count: int) -> str:
        """Replace matches as `re.Pattern.sub` does, and check the result's size as it grows."""
        budget, parts, end, size = _BUDGET.get(), [], 0, len(text)
        for found in self.finditer(text)[: count or None]:
            if not callable(new):  # Each backreference in the replacement can copy the whole match.
                budget.check_size(new.count("\\") * len(found[0]))
            parts += [text[end : found.start()], new(found) if callable(new) else found.expand(new)]
            budget.meter.spend(len(parts[-1]) + _REGEX_MATCH_WORK)
            budget.check_size(size := size + len(parts[-1]))
            end = found.end()
        return "".join([*parts, text[end:]])


def _regex(
    pattern: str, ignore_case: bool = False, multi_line: bool = False, dot_all: bool = False
) -> _TimedPattern:
    flags = {re.IGNORECASE: ignore_case, re.MULTILINE: multi_line, re.DOTALL: dot_all}
    return _TimedPattern(pattern, sum(flag for flag, is_set in flags.items() if is_set))


def _check_bits(bits: float) -> None:
    if bits > _MAX_NUMBER_BITS:
        raise Fault("a number in the yaql expression is too large", kind=LIMIT_EXCEEDED)


def _pow(a: Any, b: Any, c: Any = None) -> Any:
    if c is None and isinstance(a, int) and isinstance(b, int):
        _check_bits((a.bit_length() - 1) * b)
    elif isinstance(c, int):
        _BUDGET.get().meter.spend(c.bit_length() ** 2)
    return pow(a, b, c)


def _shift(value: int, bits_number: int) -> int:
    _check_bits(bits_number)
    return value << bits_number


def _round(number: Any, ndigits: int = 0) -> Any:
    _check_bits(abs(ndigits))
    return round(number, ndigits)


def _replace(string: str, old: str, new: str, count: int = -1) -> str:
    _BUDGET.get().check_size(min(string.count(old), count if count >= 0 else math.inf) * len(new))
    return string.replace(old, new, count)


def _replace_many(string: str, str_func: Callable[[Any], str], replacements: Any, count: int = -1) -> str:
    for old, new in replacements.items():
        string = _replace(string, str_func(old), str_func(new), count)
    return string


def _join(sequence: Any, separator: str, str_delegate: Callable[[Any], str]) -> str:
    texts = list(_BUDGET.get().metered_iterator(map(str_delegate, sequence)))
    _BUDGET.get().check_size(len(separator) * len(texts))
    return separator.join(texts)


def _repeated(items: Any, times: int) -> Any:
    """Repeat a list after checking the size.

    The library's own check misses this case, because it compares a tuple's size with a list's.
    """
    _BUDGET.get().check_size(VALUE_BYTES * len(items) * times)
    return items * times


def _format_time(dt: Any, format__: str) -> str:
    _BUDGET.get().check_size(_MAX_BYTES_PER_TIME_DIRECTIVE * len(format__))
    return str(dt.strftime(format__))


_TRIMS: Final = {f"strings.{name}" for name in ("trim", "trim_left", "trim_right", "norm", "is_empty")}
# Bounded replacements for the library's functions, by module and name. Their parameters must keep the
# library's names, because yaql can pass arguments by keyword.
_BOUNDED_FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {
    "regex.regex": _regex,
    "regex.is_regex": lambda value: isinstance(value, _TimedPattern),
    "regex.matches_": lambda string, regexp: _TimedPattern(regexp).search(string) is not None,
    "regex.matches_operator_string": lambda string, pattern: (
        _TimedPattern(pattern).search(string) is not None
    ),
    "regex.not_matches_operator_string": lambda string, pattern: (
        _TimedPattern(pattern).search(string) is None
    ),
    "collections.list_by_int": lambda left, right, engine: _repeated(left, right),
    "collections.int_by_list": lambda left, right, engine: _repeated(right, left),
    "date_time.format_": _format_time,
    "math.pow_": _pow,
    "math.shift_bits_left": _shift,
    "math.round_": _round,
    "strings.replace": _replace,
    "strings.replace_with_dict": _replace_many,
    "strings.join": _join,
    "strings.join_": lambda separator, sequence, str_delegate: _join(sequence, separator, str_delegate),
}


def _metered(name: str, payload: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a library function, so that each call is counted and its arguments and result are measured."""

    def call(*args: Any, **kwargs: Any) -> Any:
        budget = _BUDGET.get()
        budget.step()
        arguments = (*args, *kwargs.values())
        budget.check_size(sum(map(budget.size, arguments)) / _ARGUMENTS_PER_VALUE)
        if name in _TRIMS:  # trimming compares each character with each one to remove
            budget.meter.spend(
                math.prod(len(argument) for argument in arguments if isinstance(argument, str))
                // _TRIM_COMPARISONS_PER_WORK
            )
        result = payload(
            *map(budget.metered_argument, args),
            **{key: budget.metered_argument(value) for key, value in kwargs.items()},
        )
        if isinstance(result, Iterator):
            return budget.metered_iterator(result)
        if isinstance(result, int):
            _check_bits(result.bit_length())
        budget.check_size(size := budget.size(result))
        budget.meter.spend(size // _RESULT_BYTES_PER_WORK)
        return result

    return call


class _MeteredContext(yaql.language.contexts.Context):  # type: ignore[misc]
    """A yaql context that meters every function as it is registered."""

    def register_function(self, spec: Any, *args: Any, **kwargs: Any) -> None:
        exclusive = kwargs.pop("exclusive", False)
        if not isinstance(spec, specs.FunctionDefinition):
            spec = specs.get_function_definition(spec, *args, convention=self.convention, **kwargs)
        spec = spec.clone()
        name = f"{spec.payload.__module__.rpartition('.')[2]}.{spec.payload.__name__}"
        spec.payload = _metered(name, _BOUNDED_FUNCTIONS.get(name, spec.payload))
        for parameter in spec.parameters.values():
            if getattr(parameter.value_type, "python_type", None) is re.Pattern:
                parameter.value_type = yaqltypes.PythonType(_TimedPattern, nullable=False)
        super().register_function(spec, exclusive=exclusive)


@cache
def _standard_library() -> Any:
    root = _MeteredContext(convention=yaql.language.conventions.CamelCaseConvention())
    return yaql.create_context(context=root, yaqlized=False)


@lru_cache(maxsize=512)
def _parse_cached(expression: str, limits: Limits) -> Any:
    options = {"yaql.limitIterators": limits.max_yaql_items, "yaql.memoryQuota": limits.max_yaql_bytes}
    try:
        parser = _IDLE_PARSERS.pop()
    except IndexError:
        parser = yaql.YaqlFactory().create()
    try:
        return parser(expression, options)
    finally:
        _IDLE_PARSERS.append(parser)


def parse(expression: str, meter: WorkMeter) -> Any:
    """Parse an expression into a statement for `run`, or raise `Fault`."""
    if len(expression) > _MAX_EXPRESSION_LENGTH:
        raise Fault(f"the expression has more than {_MAX_EXPRESSION_LENGTH:,} characters", unconditional=True)
    meter.spend(VALUE_BYTES * len(expression))
    try:
        return _parse_cached(expression, meter.limits)
    except (exceptions.YaqlException, ValueError) as error:
        raise Fault(f"the expression is not valid: {error}", unconditional=True) from None


def _evaluate(statement: Any, data: Json) -> Any:
    return statement.evaluate({"data": data}, _standard_library().create_child_context())


# CPython keeps its frames in blocks of 16 KiB, and frees a block as soon as the block is empty. A loop that
# calls across the end of a block then runs several times slower. A large frame starts one large block, which
# also has room for yaql's frames.
_evaluate.__code__ = _evaluate.__code__.replace(co_stacksize=2**15)


def run(statement: Any, data: Json, meter: WorkMeter) -> Json:
    """Evaluate a parsed statement with `data` as `$.data`, and return a JSON value."""
    token = _BUDGET.set(_YaqlBudget(meter))
    try:
        return _to_json(_evaluate(statement, data))
    except Fault:
        raise
    except exceptions.CollectionTooLargeException:
        raise LimitExceeded("a yaql collection has too many items", "max_yaql_items", meter.limits) from None
    except (exceptions.MemoryQuotaExceededException, MemoryError):
        raise LimitExceeded(
            "a value in the yaql expression is too large", "max_yaql_bytes", meter.limits
        ) from None
    except RecursionError:
        raise LimitExceeded("the yaql expression nests too deeply", "max_nesting", meter.limits) from None
    except Exception as error:  # the library lets Python's own errors through
        raise Fault(f"the expression failed: {type(error).__name__}: {error}") from None
    finally:
        _BUDGET.reset(token)


def _key_text(key: Any) -> str:
    """Return a key as JSON needs it: as a string. A number, a boolean or null is spelt as in JSON."""
    return key if isinstance(key, str) else quoted(key)


def _to_json(value: Any) -> Json:
    if isinstance(value, Mapping):
        return {_key_text(key): _to_json(item) for key, item in value.items()}
    if isinstance(value, Set):  # in a fixed order, or every update would see a change
        return sorted(map(_to_json, value), key=repr)
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise Fault("the expression gives a number that is not finite")
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise Fault(f"the expression gives a {type(value).__name__}, which JSON cannot hold")
