"""Finds the line and column of each value in a document. The index is built only when a fault needs it."""

from contextlib import suppress
from typing import Any

import yaml

from stoker_hot.diagnostics.errors import DocumentPath
from stoker_hot.syntax.records import SourceSpan
from stoker_hot.syntax.yaml_reader import SafeLoader


class _IndexedValue:
    """The positions of one value and of its key. A list or a map also has `children`."""

    __slots__ = ("children", "earlier", "key", "value")

    def __init__(self, key: SourceSpan | None, value: SourceSpan, earlier: "_IndexedValue | None") -> None:
        self.earlier = earlier
        """The value that this one overrides, if the map has the same key twice."""
        self.key = key
        self.value = value
        self.children: dict[str | int, _IndexedValue] | None = None


class _IndexFrame:
    """A list or a map that is being indexed. In a map, `key` is the key whose value comes next."""

    __slots__ = ("children", "is_map", "key")

    def __init__(self, children: dict[str | int, _IndexedValue], is_map: bool) -> None:
        self.children = children
        self.is_map = is_map
        self.key: tuple[str, SourceSpan] | None = None


class PositionIndex:
    """The position of every key and value in a YAML or JSON text."""

    def __init__(self, text: str, *, is_json: bool) -> None:
        if is_json:  # libyaml rejects JSON's tabs and surrogate escapes; the replacements keep each column
            text = text.replace("\t", " ").replace("\\ud", "\\u0").replace("\\uD", "\\u0")
        self._documents: dict[str | int, _IndexedValue] = {}
        with suppress(yaml.YAMLError, UnicodeError):
            self._index(text)

    def _index(self, text: str) -> None:
        stack = [_IndexFrame(self._documents, is_map=False)]
        for event in iter(SafeLoader(text).get_event, None):
            frame = stack[-1]
            if isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
            elif not isinstance(event, yaml.NodeEvent):
                continue
            elif frame.is_map and frame.key is None:
                frame.key = (getattr(event, "value", ""), _span(event))
            else:
                name, key_span = frame.key or (len(frame.children), None)
                entry = frame.children[name] = _IndexedValue(key_span, _span(event), frame.children.get(name))
                frame.key = None
                if isinstance(event, yaml.CollectionStartEvent):
                    entry.children = {}
                    stack.append(
                        _IndexFrame(entry.children, is_map=isinstance(event, yaml.MappingStartEvent))
                    )

    def find(self, path: DocumentPath, *, at_key: bool = False) -> SourceSpan | None:
        """Return the position of a scalar, or of the key of a list or a map.

        If the path does not exist, return the position of its nearest ancestor.
        """
        entry = self._documents.get(0)
        if entry is None:
            return None
        for step in path:
            if entry.children is None or step not in entry.children:
                at_key = False
                break
            entry = entry.children[step]
        return entry.key if entry.key and (at_key or entry.children is not None) else entry.value

    def key_lines(self, path: DocumentPath) -> list[int]:
        """Return each line at which the last key of `path` occurs in its map, in order."""
        entry = self._documents.get(0)
        for step in path:
            entry = entry.children.get(step) if entry and entry.children else None
        lines = set()
        while entry and entry.key:
            lines.add(entry.key.line)
            entry = entry.earlier
        return sorted(lines)


def _span(event: Any) -> SourceSpan:
    start, end = event.start_mark, event.end_mark
    return SourceSpan(
        start.line + 1, start.column + 1, end.column - start.column if end.line == start.line else 1
    )
