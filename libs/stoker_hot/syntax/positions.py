"""Where in its text each value of a document is. It is worked out only when there is something to say."""

from contextlib import suppress
from typing import Any, NamedTuple

import yaml

from stoker_hot.diagnostics.errors import Path
from stoker_hot.syntax.yaml_reader import Loader


class Span(NamedTuple):
    line: int
    column: int
    width: int


class _Entry:
    __slots__ = ("inner", "key", "value")

    def __init__(self, key: Span | None, value: Span) -> None:
        self.key = key
        self.value = value
        self.inner: dict[str | int, _Entry] | None = None


class _Frame:
    __slots__ = ("inner", "is_map", "key")

    def __init__(self, inner: dict[str | int, _Entry], is_map: bool) -> None:
        self.inner = inner
        self.is_map = is_map
        self.key: tuple[str, Span] | None = None


class Positions:
    def __init__(self, text: str, *, is_json: bool) -> None:
        if is_json:  # libyaml reads JSON, but for these; each swap keeps the columns
            text = text.replace("\t", " ").replace("\\ud", "\\u0").replace("\\uD", "\\u0")
        self._top: dict[str | int, _Entry] = {}
        with suppress(yaml.YAMLError, UnicodeError):
            self._index(text)

    def _index(self, text: str) -> None:
        stack = [_Frame(self._top, False)]
        for event in iter(Loader(text).get_event, None):
            frame = stack[-1]
            if isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
            elif not isinstance(event, yaml.NodeEvent):
                continue
            elif frame.is_map and frame.key is None:
                frame.key = (getattr(event, "value", ""), _span(event))
            else:
                name, key = frame.key or (len(frame.inner), None)
                entry = frame.inner[name] = _Entry(key, _span(event))
                frame.key = None
                if isinstance(event, yaml.CollectionStartEvent):
                    entry.inner = {}
                    stack.append(_Frame(entry.inner, isinstance(event, yaml.MappingStartEvent)))

    def find(self, path: Path, *, at_key: bool = False) -> Span | None:
        """The place of a scalar, or the key of a collection; failing that, of what holds it."""
        entry = self._top.get(0)
        if entry is None:
            return None
        for step in path:
            if entry.inner is None or step not in entry.inner:
                at_key = False
                break
            entry = entry.inner[step]
        return entry.key if entry.key and (at_key or entry.inner is not None) else entry.value


def _span(event: Any) -> Span:
    start, end = event.start_mark, event.end_mark
    return Span(start.line + 1, start.column + 1, end.column - start.column if end.line == start.line else 1)
