"""Turns a fault into a diagnostic: its file, line and column, a suggestion, and how the file was reached."""

from collections.abc import Collection, Iterator, Sequence
from typing import Final, NamedTuple
from unicodedata import normalize

from stoker_hot.diagnostics.errors import Diagnostic, Fault, Miss, Path, mask, show
from stoker_hot.syntax.document import Document

_SUBJECTS: Final = {"resources": "resource", "parameters": "parameter", "outputs": "output"}
_SUBJECTS["conditions"] = "condition"
_EXCERPT_WIDTH: Final = 100
_LONGEST_MESSAGE: Final = 1000
_MOST_CHOICES: Final = 500


class Inclusion(NamedTuple):
    origin: "Origin"
    path: Path
    resource: str

    def __str__(self) -> str:
        span = self.origin.document.find(self.path, at_key=True)
        return f"{self.origin.name}{f':{span.line}' if span else ''}, resource {show(self.resource)}"


class Origin(NamedTuple):
    name: str
    document: Document
    parent: Inclusion | None = None

    def explain(self, fault: Fault, secrets: Sequence[str] = (), member: str | None = None) -> Diagnostic:
        path = fault.path or ()
        span, failure = self.document.find(path, at_key=fault.at_key) if path else None, self.document.failure
        line, column, width = span or (None, None, 1)
        if failure and failure.line:
            line, column = failure.line, failure.column
        message = _subject(path, member) + mask(fault.message, secrets)
        suggestion = self._suggestion(fault.hint)
        if not suggestion and line and "\xa0" in self.document.line(line):
            suggestion = "There is a no-break space on this line, which YAML does not read as a space."
        return Diagnostic(
            severity="warning" if fault.warning else "error",
            message=_printable(message[:_LONGEST_MESSAGE]),
            file=_printable(self.name),
            path=_printable(".".join(map(str, path))[:_LONGEST_MESSAGE]),
            line=line,
            column=column,
            excerpt=self._excerpt(line, column, width, secrets) if line and column else "",
            suggestion=_printable(mask(suggestion, secrets)[:_LONGEST_MESSAGE]),
            included_from=tuple(map(_printable, self._trail())),
            kind=fault.kind,
        )

    def _trail(self) -> list[str]:
        return [str(self.parent), *self.parent.origin._trail()] if self.parent else []

    def _excerpt(self, line: int, column: int, width: int, secrets: Sequence[str]) -> str:
        parts = [*secrets, *(part.strip() for secret in secrets for part in secret.splitlines())]
        text = mask(self.document.line(line), parts, keep_width=True)
        start = max(0, column - _EXCERPT_WIDTH // 2) if len(text) > _EXCERPT_WIDTH else 0
        text = _printable(text[start : start + _EXCERPT_WIDTH])
        indent = column - 1 - start
        marker = " " * indent + "^" * max(1, min(width, len(text) - indent))
        gutter = f"{line:>5}"
        return f"{gutter} | {text}\n{' ' * len(gutter)} | {marker}" if text.strip() else ""

    def _suggestion(self, hint: str | Miss) -> str:
        if isinstance(hint, str):
            return hint
        if (nearest := nearest_name(hint.name, hint.choices)) is None:
            return ""
        if nearest != hint.name and normalize("NFC", nearest) == normalize("NFC", hint.name):
            return f"Did you mean {nearest!a}? It looks the same as {hint.name!a}, but is encoded otherwise."
        span = self.document.find((hint.section, nearest), at_key=True) if hint.section else None
        return f"Did you mean {show(nearest)}{f' (line {span.line})' if span else ''}?"


def nearest_name(name: str, choices: Collection[str]) -> str | None:
    from difflib import get_close_matches

    if len(name) > _EXCERPT_WIDTH:
        return None
    if len(choices) > _MOST_CHOICES:
        choices = set(_one_keystroke_from(name)).intersection(choices)
    folded = {_folded(choice): choice for choice in choices}
    found = get_close_matches(_folded(name), folded, n=1, cutoff=0.66 if len(name) < 8 else 0.8)
    return folded[found[0]] if found else None


def _folded(name: str) -> str:
    return normalize("NFKC", name).lower()


def _one_keystroke_from(name: str) -> Iterator[str]:
    for at in range(len(name) + 1):
        start, end = name[:at], name[at:]
        yield start + end[1:]
        yield start + end[1:2] + end[:1] + end[2:]
        for key in "abcdefghijklmnopqrstuvwxyz0123456789_-":
            yield from (start + key + end, start + key + end[1:])


def _subject(path: Path, member: str | None) -> str:
    if len(path) < 2 or (noun := _SUBJECTS.get(str(path[0]).lower())) is None:
        return ""
    return f"{noun} {show(path[1])}{'' if member is None else f', member {show(member)}'}: "


def _printable(text: str) -> str:
    """Control characters would act on a terminal, and a lone surrogate cannot be encoded."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text)
