"""A JSON or YAML text, read into values."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Final

from stoker_hot.diagnostics.errors import Fault, Path, show
from stoker_hot.diagnostics.limits import Limits, OverLimit, weigh
from stoker_hot.values import Json, JsonMap, same

if TYPE_CHECKING:
    from stoker_hot.syntax.positions import Positions, Span

_LARGEST_INDEXED: Final = 4 * 1024 * 1024
"""Finding lines in a longer text would delay the answer by seconds; its diagnostics give the path."""
_FALSE_SPACE: Final = re.compile("(?:^ *-?|:)([\u00a0\u2000-\u200b\u202f\u3000])")


class Unreadable(Exception):
    def __init__(self, fault: Fault, line: int | None = None, column: int = 1) -> None:
        super().__init__(fault.message)
        self.fault = fault
        self.line = line
        self.column = column


class Document:
    """`failure` says why a text could not be read; then `value` is None."""

    def __init__(self, source: Json, limits: Limits) -> None:
        self.text = source.removeprefix("\ufeff") if isinstance(source, str) else None
        self.value: Json = None
        self.failure: Unreadable | None = None
        self.duplicates: list[tuple[Path, Json, Json]] = []
        self.spellings: dict[Path, str] = {}
        self._is_json = False
        try:
            value = source if self.text is None else self._read(self.text, limits)
            most = 4 * limits.max_request_bytes + limits.max_value_bytes
            if weigh(value, limits, most)[0] > most:
                raise OverLimit("the file holds too many values", "max_request_bytes", limits)
            self.value = value
        except Fault as fault:
            self.failure = Unreadable(fault.with_traceback(None))
        except Unreadable as failure:
            self.failure = Unreadable(failure.fault.with_traceback(None), failure.line, failure.column)

    def _read(self, text: str, limits: Limits) -> Json:
        if len(text) > limits.max_request_bytes:
            raise OverLimit("the file is too large", "max_request_bytes", limits)
        if text.lstrip().startswith(("{", "//")) and "//" in text:  # comment lines, as editors allow in JSON
            with suppress(ValueError, RecursionError):
                value = self._read_json(bare := re.sub(r"(?m)^[ \t]*//[^\r\n]*", "", text))
                self.text = bare
                return value
        try:
            return self._read_json(text)
        except RecursionError:
            raise OverLimit("lists and maps are nested too deeply", "max_nesting", limits) from None
        except ValueError as error:
            not_json = error
        try:
            return self._read_yaml(text, limits)
        except Unreadable:
            if isinstance(not_json, json.JSONDecodeError) and re.match(r'\s*\{\s*"', text):
                fault = Fault(f"this is not valid JSON: {not_json.msg}")
                raise Unreadable(fault, not_json.lineno, not_json.colno) from None
            raise

    def _read_json(self, text: str) -> Json:
        repeated: dict[int, tuple[JsonMap, list[tuple[str, Json]]]] = {}

        def to_map(pairs: list[tuple[str, Json]]) -> JsonMap:
            built = dict(pairs)
            if len(built) < len(pairs):
                repeated[id(built)] = (built, pairs)
            return built

        value = json.loads(text, object_pairs_hook=to_map, parse_constant=_number, parse_float=_number)
        self._is_json = True
        for path, built in _maps(value, ()) if repeated else ():
            pairs = repeated[id(built)][1] if id(built) in repeated else []
            seen: JsonMap = {}
            for key, item in pairs:
                if key in seen:
                    self.duplicates.append(((*path, key), seen[key], item))
                seen[key] = item
        return value

    def _read_yaml(self, text: str, limits: Limits) -> Json:
        import yaml

        from stoker_hot.syntax.yaml_reader import YamlReader

        reader = YamlReader(limits)
        try:
            value = reader.read(text)
        except Fault as fault:
            raise Unreadable(fault, reader.mark.line + 1, reader.mark.column + 1) from None
        except yaml.MarkedYAMLError as error:
            line, column = (mark.line, mark.column) if (mark := error.problem_mark) else (0, 0)
            problem = ", ".join(filter(None, (error.problem, error.context)))
            hint = self._unseen_cause(line + 1)
            problem_fault = Fault(f"this is not valid YAML: {problem}", hint=hint)
            raise Unreadable(problem_fault, line + 1, column + 1) from None
        except (yaml.YAMLError, UnicodeError):
            raise _bad_character(text) from None
        self.duplicates, self.spellings = reader.duplicates, reader.spellings
        return value

    def _unseen_cause(self, line: int) -> str:
        """What the excerpt of a broken line would not show. YAML often stumbles a line after the cause."""
        if "\t" in self.line(line):
            return "YAML is indented with spaces, never tabs."
        for number in (line, line - 1):
            if found := _FALSE_SPACE.search(self.line(number)):
                place = f"Line {number} has U+{ord(found[1]):04X} at column {found.end()}"
                return f"{place}, which only looks like a space. Type a plain one."
        return ""

    def repeats(self, resources: str | None = None) -> Iterator[Fault]:
        """A fault for each duplicate key. It is an error only for a resource that is defined differently."""
        for path, first, second in self.duplicates:
            if len(path) == 2 and path[0] == resources and not same(first, second):
                hint = "Rename one of them, or remove one."
                yield Fault("it is defined twice, differently", path, at_key=True, hint=hint)
            else:
                message = f"the key {show(path[-1])} is given twice, and only the last counts"
                yield Fault(message, path, at_key=True, warning=True)

    def misread(self, path: Path, text: str) -> Fault | None:
        """A warning, if the scalar at `path`, which has become `text`, was typed otherwise."""
        if path not in self.spellings:
            return None
        typed = self.spellings[path]
        hint = f"Write {show(typed)}, in quotes, to keep it as typed."
        return Fault(f"the unquoted {typed} is read as {show(text)}", path, hint=hint, warning=True)

    def find(self, path: Path, *, at_key: bool = False) -> "Span | None":
        return self._positions.find(path, at_key=at_key) if self._positions else None

    def line(self, number: int) -> str:
        return self._lines[number - 1] if 0 < number <= len(self._lines) else ""

    @cached_property
    def _lines(self) -> list[str]:
        return re.split("\r\n|[\r\n\x85\u2028\u2029]", self.text or "")

    @cached_property
    def _positions(self) -> "Positions | None":
        if self.text is None or self.failure or len(self.text) > _LARGEST_INDEXED:
            return None
        from stoker_hot.syntax.positions import Positions

        return Positions(self.text, is_json=self._is_json)


def finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number


def _number(text: str) -> float:
    """A fault, and not a ValueError, or the text would be tried as YAML, where NaN is a string."""
    if not math.isfinite(number := float(text)):
        raise Fault(f"{text[:20]} is not a number that JSON can hold")
    return number


def _maps(value: Json, path: Path) -> Iterator[tuple[Path, JsonMap]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _maps(item, (*path, key))


def _bad_character(text: str) -> Unreadable:
    found = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]", text)
    if found is None:
        return Unreadable(Fault("this is not valid YAML: it holds a character that is not allowed"))
    at = found.start()
    fault = Fault(f"the character U+{ord(text[at]):04X} is not allowed in YAML")
    return Unreadable(fault, text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at))
