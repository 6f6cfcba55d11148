"""Reads YAML 1.1 as Heat does, by building values from libyaml's events.

PyYAML's own loader recurses in C, so deep nesting would crash the process. That loader also does not report
duplicate keys, the spelling of scalars, or the size to which aliases expand.
"""

import json
import math
import re
from typing import Any, Final

import yaml
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from stoker_hot.diagnostics.errors import DocumentPath, Fault, quoted
from stoker_hot.diagnostics.limits import VALUE_BYTES, LimitExceeded, Limits
from stoker_hot.syntax.records import DuplicateKey
from stoker_hot.values import Json

SafeLoader: Final[Any] = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
"""The loader that uses libyaml, if PyYAML was built with it."""

_TAG_PREFIX: Final = "tag:yaml.org,2002:"
_TYPED_TAGS: Final = {f"{_TAG_PREFIX}{name}" for name in ("null", "bool", "int", "float")}
_STRING_TAGS: Final = {None, "!", f"{_TAG_PREFIX}str", f"{_TAG_PREFIX}timestamp", f"{_TAG_PREFIX}binary"}
_COLLECTION_TAGS: Final = {None, "!", f"{_TAG_PREFIX}map", f"{_TAG_PREFIX}seq"}
_RESOLVERS: Final = {
    first: typed
    for first, rules in Resolver.yaml_implicit_resolvers.items()
    if (typed := [(tag, pattern.match) for tag, pattern in rules if tag in _TYPED_TAGS])
}
_CONSTRUCTOR: Final = SafeConstructor()
_MAX_NUMBER_LENGTH: Final = 1000
_JOINED_PAIR: Final = re.compile(r"(?:Fn::)?[^\s:]+:(?=[^\s:])")
"""Matches the key and the colon of a pair that lacks the space, which YAML reads as one word."""
_JOINED_CALL: Final = re.compile(r"get_(?:param|resource|attr|file):\S")
_NO_KEY: Final = object()
"""The `key` of a map whose next scalar is a key."""
_MERGE_KEY: Final = object()
"""The merge key, `<<`."""


class _OpenCollection:
    """A list or a map whose end has not been read yet."""

    __slots__ = ("anchor", "is_flow", "key", "merged", "size_at_start", "value")

    def __init__(self, value: Json, anchor: str | None, size_at_start: int, *, is_flow: bool = False) -> None:
        self.value = value
        self.is_flow = is_flow
        """Whether it is written with braces or brackets."""
        self.anchor = anchor
        self.size_at_start = size_at_start
        self.key: Any = _NO_KEY
        self.merged: list[Json] = []


class YamlReader:
    """Builds the JSON value of one YAML text, within the limits on nesting and on alias expansion."""

    def __init__(self, limits: Limits) -> None:
        self.duplicates: list[DuplicateKey] = []
        self.typed_spellings: dict[DocumentPath, str] = {}
        """Plain scalars that would not print as they were typed, such as `no`, `0644` and `1.10`."""
        self.missing_spaces: dict[DocumentPath, str] = {}
        """The key and the colon of each pair that lacks a space after the colon, as `{get_param:x}` does."""
        self.mark: Any = None
        """The position of the latest event, which locates a fault."""
        self._limits = limits
        self._stack = [_OpenCollection([], None, 0)]
        self._anchors: dict[str, tuple[Json, int]] = {}
        """The value and the expanded size of each anchor."""
        self._size = 0
        self._aliased_size = 0

    def read(self, text: str) -> Json:
        """Return the value of the text's only document. Empty documents are ignored."""
        documents = self._stack[0].value
        for event in iter(SafeLoader(text).get_event, None):
            self.mark = event.start_mark
            kind = type(event)
            if kind is yaml.ScalarEvent:
                self._read_scalar(event)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                self._start_collection(event, {} if kind is yaml.MappingStartEvent else [])
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                self._end_collection()
            elif kind is yaml.AliasEvent:
                self._read_alias(event.anchor)
            elif kind is yaml.DocumentEndEvent and documents[-1] is None:
                documents.pop()
            elif kind is yaml.DocumentEndEvent and len(documents) > 1:
                raise Fault("the file contains more than one YAML document")
        return documents[0] if documents else None

    def _path(self) -> DocumentPath:
        """Return the path of the value that is being read."""
        return tuple(
            len(collection.value) if type(collection.value) is list else str(collection.key)
            for collection in self._stack[1:]
        )

    def _read_scalar(self, event: Any) -> None:
        text = value = event.value
        size = VALUE_BYTES + len(text)
        self._size += size
        if event.tag is None and event.implicit[0]:
            for tag, match in _RESOLVERS.get(text[:1], ()):
                if match(text):
                    value = self._convert_scalar(tag, text)
                    break
            if text == "<<" and self._expects_key():
                value = _MERGE_KEY
            elif not text or text.startswith("get_"):
                self._note_missing_space(text)
        elif event.tag in _TYPED_TAGS:
            value = self._convert_scalar(event.tag, text)
        elif event.tag not in _STRING_TAGS:
            raise _unknown_tag_fault(event.tag)
        if event.anchor:
            self._anchors[event.anchor] = (text if value is _MERGE_KEY else value, size)
        self._add(value)

    def _note_missing_space(self, text: str) -> None:
        """Record a pair without a space: a key with no value between braces, or a call that became text."""
        top = self._stack[-1]
        if text:
            is_suspect = bool(_JOINED_CALL.match(text)) and not self._expects_key()
        else:
            text, is_suspect = top.key, top.is_flow and isinstance(top.key, str)
        if is_suspect and (pair := _JOINED_PAIR.match(text)):
            self.missing_spaces[self._path()] = pair[0]

    def _expects_key(self) -> bool:
        top = self._stack[-1]
        return top.key is _NO_KEY and type(top.value) is dict

    def _convert_scalar(self, tag: str, text: str) -> Json:
        """Convert a null, boolean or number, and remember its spelling if it would print differently."""
        if len(text) > _MAX_NUMBER_LENGTH:
            raise Fault("the number is too long", hint="Put it in quotes.")
        try:
            value = SafeConstructor.yaml_constructors[tag](_CONSTRUCTOR, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError, OverflowError):
            raise Fault(f"{quoted(text)} is not a valid {tag.removeprefix(_TAG_PREFIX)}") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise Fault(f"{text} is not a number that JSON can hold", hint="Put it in quotes.")
        if value is not None and str(value).lower() != text.lower() and not self._expects_key():
            self.typed_spellings[self._path()] = text
        return value

    def _start_collection(self, event: Any, value: Json) -> None:
        if event.tag not in _COLLECTION_TAGS:
            raise _unknown_tag_fault(event.tag)
        if len(self._stack) > self._limits.max_nesting:
            raise LimitExceeded("lists and maps are nested too deeply", "max_nesting", self._limits)
        if self._expects_key():
            raise _bad_key_fault()
        self._stack.append(_OpenCollection(value, event.anchor, self._size, is_flow=bool(event.flow_style)))
        self._size += VALUE_BYTES

    def _end_collection(self) -> None:
        finished = self._stack.pop()
        value = finished.value
        if finished.merged:
            value = {key: item for part in (*finished.merged, value) for key, item in part.items()}
        if finished.anchor:
            self._anchors[finished.anchor] = (value, self._size - finished.size_at_start)
        self._add(value)

    def _read_alias(self, name: str) -> None:
        if name not in self._anchors:
            raise Fault(f"the alias *{name} has no complete anchor &{name} before it")
        value, size = self._anchors[name]
        self._size += size
        self._aliased_size += size
        if self._aliased_size > self._limits.max_value_bytes:
            raise LimitExceeded("the YAML aliases expand to too much data", "max_value_bytes", self._limits)
        self._add(value)

    def _add(self, value: Json) -> None:
        """Add a finished value to the innermost open collection, as an item, a key or a key's value."""
        top = self._stack[-1]
        if type(top.value) is list:
            top.value.append(value)
            return
        if top.key is _NO_KEY:
            top.key = value if type(value) is str or value is _MERGE_KEY else _key_text(value)
            return
        if top.key is _MERGE_KEY:
            parts = value if isinstance(value, list) else [value]
            if not all(isinstance(part, dict) for part in parts):
                raise Fault("<< merges a map, or a list of maps")
            top.merged += reversed(parts)
        else:
            if top.key in top.value:
                self.duplicates.append(DuplicateKey(self._path(), top.value[top.key], value))
            top.value[top.key] = value
        top.key = _NO_KEY


def _key_text(key: Json) -> str:
    """Convert a key that is not a string into its JSON text."""
    if isinstance(key, dict | list):
        raise _bad_key_fault()
    return json.dumps(key)


def _bad_key_fault() -> Fault:
    return Fault("a list or a map cannot be a key", hint="If this is text with {{ }}, put it in quotes.")


def _unknown_tag_fault(tag: str) -> Fault:
    hint = 'Write a function as a map, such as {"Ref": name}.' if tag.startswith("!") else ""
    return Fault(f"the YAML tag {quoted(tag)} is not supported", hint=hint)
