"""Masks known secrets in text that has no marks, such as a provider's error or a template's source.

Values that Stoker has evaluated are masked by their marks instead; see `marks`.
"""

import json
import re
import string
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Final

from stoker_hot.marks import Marks, marked_parts
from stoker_hot.values import MASK, Json

if TYPE_CHECKING:  # imported on first use, because most stacks have no secret
    from ahocorasick_rs import BytesAhoCorasick

WITHHELD: Final = "the message is not shown, because it may quote a large sensitive value"

_SHORTEST_EMBEDDED: Final = 4
"""A shorter secret is masked only as a whole value or word: masking each "1" in a text would reveal it."""
_PIECE_LENGTH: Final = 6
"""In a message, any run of this many characters that a secret also has is masked."""
_MAX_MESSAGE_LENGTH: Final = 8000
_MAX_PIECE_SEARCH: Final = 256 * 1024
"""How many characters of secrets are searched for pieces. That takes about 30 ms."""
_LOWER_CASE: Final = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
"""Unlike `str.lower`, this never changes the length of a text."""
_WORD_OR_QUOTATION: Final = re.compile(r"""(?<=")[^"\s]{1,5}(?=")|(?<=')[^'\s]{1,5}(?=')|\w+""")


def secret_texts(value: Json) -> Iterator[str]:
    """Yield the strings to search for, given a sensitive value: the value itself, or the strings in it."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, str | dict | list):
                yield from secret_texts(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        yield str(value)


def scalar_texts(value: Json, *, booleans: bool = False) -> Iterator[str]:
    """Like `secret_texts`, for a value as a file wrote it, in which the numbers at any depth count too."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from scalar_texts(item, booleans=booleans)
    elif booleans and isinstance(value, bool):
        yield str(value)
    else:
        yield from secret_texts(value)


def marked_texts(value: Json, marks: Marks) -> Iterator[str]:
    """Yield the strings to search for, given a value and its marks."""
    for part in marked_parts(value, marks):
        yield from secret_texts(part)


def quotable_texts(value: Json) -> Iterator[str]:
    """Yield all that a message could quote from a sensitive value: its strings, numbers and keys."""
    if isinstance(value, dict | list):
        for item in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from quotable_texts(item)
    else:
        yield from secret_texts(value)


class Masker:
    """Masks a set of secret strings. Its time is linear in the length of the text."""

    def __init__(self, secrets: Iterable[str]) -> None:
        # An error that quotes a value shows the value escaped.
        self._forms = {
            form
            for secret in set(secrets)
            if secret
            for form in (secret, repr(secret)[1:-1], *_json_forms(secret))
        }

    def text(self, text: str) -> str:
        """Mask each secret that the text contains whole."""
        if text in self._forms:
            return MASK
        data = _to_bytes(text)
        spans = self._find(data)
        return (
            b"".join(_replaced(data, spans, MASK.encode())).decode("utf-8", "surrogatepass")
            if spans
            else text
        )

    def value(self, value: Json) -> Json:
        """Return a JSON value with each whole secret masked, in keys too."""
        if not self._forms:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return MASK if isinstance(value, int | float) and str(value) in self._forms else value

    def occurring_in(self, text: str) -> set[str]:
        """Return the secrets that the text contains."""
        data = _to_bytes(text)
        found = {data[start:end].decode("utf-8", "surrogatepass") for start, end in self._find(data)}
        return found | ({text} & self._forms)

    def message(
        self, text: str, *, keep_width: bool = False, computed: Iterable[str] = (), public: str = ""
    ) -> str:
        """Mask the secrets in an error message, and pieces of them in any case, as a message may cut a value.

        `computed` are further strings that were computed from secrets. Their pieces are masked too, except
        those that the text `public` also has. `keep_width` uses one asterisk for each character, so that
        columns stay aligned.
        """
        other = Masker(computed)
        if not (self._forms or other._forms):
            return text
        if sum(map(len, self._forms | other._forms)) > _MAX_PIECE_SEARCH:
            return "" if keep_width else WITHHELD
        text = text[:_MAX_MESSAGE_LENGTH]
        characters, lower = list(text), text.translate(_LOWER_CASE)
        spans = list(other._pieces(lower)) if other._forms else []
        if spans and len(public) <= _MAX_PIECE_SEARCH:
            public = public.translate(_LOWER_CASE)
            is_public = {piece: piece in public for piece in {lower[start:end] for start, end in spans}}
            spans = [(start, end) for start, end in spans if not is_public[lower[start:end]]]
        for start, end in _joined(sorted([*spans, *self._pieces(lower)]))[::-1]:
            characters[start:end] = "*" * (end - start) if keep_width else MASK
        return "".join(characters)

    def _pieces(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the spans of a lower-case text that are short secrets, or pieces of longer ones."""
        for length in range(_SHORTEST_EMBEDDED, _PIECE_LENGTH + 1):
            shared = set(_windows(text, length))
            shared &= self._long_windows if length == _PIECE_LENGTH else self._lower_forms
            for start, window in enumerate(_windows(text, length) if shared else ()):
                if window in shared:
                    yield start, start + length
        for match in _WORD_OR_QUOTATION.finditer(text):
            before, after = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
            is_quoted = before == after and before in ('"', "'")
            if match[0] in self._lower_forms or (is_quoted and match[0] in self._all_text):
                yield match.span()

    @cached_property
    def _long_windows(self) -> set[str]:
        return set(_windows(self._all_text, _PIECE_LENGTH))

    @cached_property
    def _all_text(self) -> str:
        return "\0".join(self._lower_forms)

    @cached_property
    def _lower_forms(self) -> set[str]:
        return {form.translate(_LOWER_CASE) for form in self._forms}

    def _find(self, data: bytes) -> list[tuple[int, int]]:
        if self._automaton is None:
            return []
        return [(start, end) for _, start, end in self._automaton.find_matches_as_indexes(data)]

    @cached_property
    def _automaton(self) -> "BytesAhoCorasick | None":
        if not (patterns := [_to_bytes(form) for form in self._forms if len(form) >= _SHORTEST_EMBEDDED]):
            return None
        from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

        return BytesAhoCorasick(patterns, MatchKind.LeftmostLongest, Implementation.NoncontiguousNFA)


def _json_forms(text: str) -> tuple[str, str]:
    return json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]


def _to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _windows(text: str, length: int) -> Iterator[str]:
    return (text[start : start + length] for start in range(len(text) - length + 1))


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Join the sorted spans that overlap or touch."""
    joined: list[tuple[int, int]] = []
    for start, end in spans:
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _replaced(data: bytes, spans: list[tuple[int, int]], mask: bytes) -> Iterator[bytes]:
    position = 0
    for start, end in spans:
        yield from (data[position:start], mask)
        position = end
    yield data[position:]
