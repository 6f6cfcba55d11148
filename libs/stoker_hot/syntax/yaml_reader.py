"""YAML 1.1 as Heat reads it, built from libyaml's events.

PyYAML's own loader recurses in C, so deep nesting would crash the process, and it tells nothing of
duplicate keys, of the spelling of a scalar, or of what aliases expand to.
"""

import json
import math
from typing import Any, Final

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from stoker_hot.diagnostics.errors import Fault, Path, show
from stoker_hot.diagnostics.limits import VALUE_BYTES, Limits, OverLimit
from stoker_hot.values import Json

Loader: Final[Any] = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_TAG: Final = "tag:yaml.org,2002:"
_TYPED: Final = {f"{_TAG}{name}" for name in ("null", "bool", "int", "float")}
_TEXT: Final = {None, "!", f"{_TAG}str", f"{_TAG}timestamp", f"{_TAG}binary"}
_COLLECTION: Final = {None, "!", f"{_TAG}map", f"{_TAG}seq"}
_RESOLVERS: Final = {
    first: typed
    for first, rules in Resolver.yaml_implicit_resolvers.items()
    if (typed := [(tag, pattern.match) for tag, pattern in rules if tag in _TYPED])
}
_CONSTRUCTOR: Final = SafeConstructor()
_LONGEST_NUMBER: Final = 1000
_NO_KEY: Final = object()
_MERGE: Final = object()


class _Open:
    """A list or map that is being filled."""

    __slots__ = ("anchor", "key", "merged", "start", "value")

    def __init__(self, value: Json, anchor: str | None, start: int) -> None:
        self.value = value
        self.anchor = anchor
        self.start = start
        self.key: Any = _NO_KEY
        self.merged: list[Json] = []


class YamlReader:
    def __init__(self, limits: Limits) -> None:
        self.duplicates: list[tuple[Path, Json, Json]] = []
        self.spellings: dict[Path, str] = {}
        """Plain scalars that would not print as they were typed, such as `no`, `0644` and `1.10`."""
        self.mark: Any = None
        self._limits = limits
        self._stack = [_Open([], None, 0)]
        self._anchors: dict[str, tuple[Json, int]] = {}
        self._size = 0
        self._aliased = 0

    def read(self, text: str) -> Json:
        documents = self._stack[0].value
        for event in iter(Loader(text).get_event, None):
            self.mark = event.start_mark
            kind = type(event)
            if kind is yaml.ScalarEvent:
                self._scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._open(event, {} if kind is yaml.MappingStartEvent else [])
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._close()
            elif kind is yaml.AliasEvent:
                self._alias(event.anchor)
            elif kind is yaml.DocumentEndEvent and documents[-1] is None:
                documents.pop()
            elif kind is yaml.DocumentEndEvent and len(documents) > 1:
                raise Fault("the file holds more than one YAML document")
        return documents[0] if documents else None

    def _path(self) -> Path:
        return tuple(len(at.value) if type(at.value) is list else str(at.key) for at in self._stack[1:])

    def _scalar(self, event: Any) -> None:
        text = value = event.value
        size = VALUE_BYTES + len(text)
        self._size += size
        if event.tag is None and event.implicit[0]:
            for tag, match in _RESOLVERS.get(text[:1], ()):
                if match(text):
                    value = self._typed(tag, text)
                    break
            if text == "<<" and self._wants_key():
                value = _MERGE
        elif event.tag in _TYPED:
            value = self._typed(event.tag, text)
        elif event.tag not in _TEXT:
            raise _unknown_tag(event.tag)
        if event.anchor:
            self._anchors[event.anchor] = (text if value is _MERGE else value, size)
        self._add(value)

    def _wants_key(self) -> bool:
        top = self._stack[-1]
        return top.key is _NO_KEY and type(top.value) is dict

    def _typed(self, tag: str, text: str) -> Json:
        if len(text) > _LONGEST_NUMBER:
            raise Fault("the number is too long", hint="Put it in quotes.")
        try:
            value = SafeConstructor.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError, OverflowError):
            raise Fault(f"{show(text)} is not a valid {tag.removeprefix(_TAG)}") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise Fault(f"{text} is not a number that JSON can hold", hint="Put it in quotes.")
        if value is not None and str(value).lower() != text.lower() and not self._wants_key():
            self.spellings[self._path()] = text
        return value

    def _open(self, event: Any, value: Json) -> None:
        if event.tag not in _COLLECTION:
            raise _unknown_tag(event.tag)
        if len(self._stack) > self._limits.max_nesting:
            raise OverLimit("lists and maps are nested too deeply", "max_nesting", self._limits)
        if self._wants_key():
            raise _bad_key()
        self._stack.append(_Open(value, event.anchor, self._size))
        self._size += VALUE_BYTES

    def _close(self) -> None:
        done = self._stack.pop()
        value = done.value
        if done.merged:
            value = {key: item for part in (*done.merged, value) for key, item in part.items()}
        if done.anchor:
            self._anchors[done.anchor] = (value, self._size - done.start)
        self._add(value)

    def _alias(self, name: str) -> None:
        if name not in self._anchors:
            raise Fault(f"the alias *{name} has no complete anchor &{name} before it")
        value, size = self._anchors[name]
        self._size += size
        self._aliased += size
        if self._aliased > self._limits.max_value_bytes:
            raise OverLimit("the aliases expand to too much", "max_value_bytes", self._limits)
        self._add(value)

    def _add(self, value: Json) -> None:
        top = self._stack[-1]
        if type(top.value) is list:
            top.value.append(value)
            return
        if top.key is _NO_KEY:
            top.key = value if type(value) is str or value is _MERGE else _key_text(value)
            return
        if top.key is _MERGE:
            parts = value if isinstance(value, list) else [value]
            if not all(isinstance(part, dict) for part in parts):
                raise Fault("<< merges a map, or a list of maps")
            top.merged += reversed(parts)
        else:
            if top.key in top.value:
                self.duplicates.append((self._path(), top.value[top.key], value))
            top.value[top.key] = value
        top.key = _NO_KEY


def _key_text(key: Json) -> str:
    if isinstance(key, dict | list):
        raise _bad_key()
    return json.dumps(key)


def _bad_key() -> Fault:
    return Fault("a list or a map cannot be a key", hint="If this is text with {{ }}, put it in quotes.")


def _unknown_tag(tag: str) -> Fault:
    hint = 'Write a function as a map, such as {"Ref": name}.' if tag.startswith("!") else ""
    return Fault(f"the YAML tag {show(tag)} is not supported", hint=hint)
