"""Prints the client's output, so that text from templates and servers cannot control the terminal.

A line is a list of spans. A span's style is given beside its text, never inside it, so nothing is parsed as
markup. Control characters are shown as escapes.
"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TextIO, TypeAlias

from stoker_hot.values import Json

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Span: TypeAlias = str | tuple[str, str]
"""Text, or text with a style."""

# C0 and C1 controls, line separators, the controls of text direction, and lone surrogates.
_UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Escape the characters that could move the cursor, change colours or start another line."""
    return _UNSAFE_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(value: Json) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def status_span(name: str) -> Span:
    """Return a status, such as `CREATE_FAILED`, with its colour."""
    if name.endswith("FAILED"):
        return name, "bold red"
    if name.endswith("IN_PROGRESS"):
        return name, "yellow"
    return name, "dim" if name.startswith("INIT") else "green"


def diff_span(line: str) -> Span:
    """Return a line of a unified diff with its colour."""
    return line, {"+": "green", "-": "red", "@": "dim"}.get(line[:1], "")


def to_rich_text(spans: Iterable[Span]) -> "Text":
    from rich.text import Text

    return Text.assemble(*((escape_controls(text), style) for text, style in map(_text_and_style, spans)))


def _to_plain_text(spans: Iterable[Span]) -> str:
    return "".join(escape_controls(text) for text, _ in map(_text_and_style, spans)).rstrip()


def _text_and_style(span: Span) -> tuple[str, str]:
    return (span, "") if isinstance(span, str) else span


class Screen:
    """Standard output or standard error. A pipe gets plain lines, which are never wrapped or cut."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._stream, markup=False, emoji=False, highlight=False)

    def line(self, *spans: Span) -> None:
        self.lines([spans])

    def lines(self, lines: Iterable[Sequence[Span]]) -> None:
        if not self.is_terminal:
            self.write("".join(_to_plain_text(line) + "\n" for line in lines))
        elif texts := [to_rich_text(line) for line in lines]:
            self.console.print(*texts, sep="\n", soft_wrap=True)

    def paragraph(self, text: str, style: str = "", indent: str = "") -> None:
        """Print text, and keep its line breaks."""
        self.lines([indent, (line, style)] for line in text.split("\n"))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[Span]], indent: str = "") -> None:
        """Print aligned columns. The last is not padded, so one long reason does not widen every row."""
        from rich.cells import cell_len

        table = [
            [(escape_controls(text), style) for text, style in map(_text_and_style, row)] for row in rows
        ]
        if headings:
            table.insert(0, [(heading.upper(), "bold") for heading in headings])
        widths = [max(cell_len(text) for text, _ in column) for column in zip(*table, strict=True)]
        for row in table:
            for index, (text, style) in enumerate(row[:-1]):
                row[index] = (text + " " * (widths[index] - cell_len(text) + 2), style)
        self.lines([indent, *row] for row in table)

    def json(self, value: Json, *, compact: bool = False) -> None:
        self.write(json.dumps(value, indent=None if compact else 2) + "\n")

    def write(self, text: str) -> None:
        """Write text unescaped, except for characters that the stream's encoding cannot represent."""
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
