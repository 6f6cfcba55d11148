"""All that the client prints goes through here, so that users' text stays text.

A line is a list of spans, and a style is given beside its text, never inside it. So nothing is
parsed as markup, and characters that a terminal would obey are shown as escapes.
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
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """One line of text that cannot move the cursor, change colours or pose as a further line."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def status(name: str) -> Span:
    if name.endswith("FAILED"):
        return name, "bold red"
    if name.endswith("IN_PROGRESS"):
        return name, "yellow"
    return name, "dim" if name.startswith("INIT") else "green"


def diff_span(line: str) -> Span:
    return line, {"+": "green", "-": "red", "@": "dim"}.get(line[:1], "")


def styled(spans: Iterable[Span]) -> "Text":
    from rich.text import Text

    return Text.assemble(*((visible(text), style) for text, style in map(_pair, spans)))


def _pair(span: Span) -> tuple[str, str]:
    return (span, "") if isinstance(span, str) else span


class Screen:
    """Standard output or error. A pipe gets plain lines, never wrapped or cut."""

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
            self.write("".join("".join(visible(_pair(s)[0]) for s in line).rstrip() + "\n" for line in lines))
        elif texts := [styled(line) for line in lines]:
            self.console.print(*texts, sep="\n", soft_wrap=True)

    def paragraph(self, text: str, style: str = "", indent: str = "") -> None:
        """Text whose own line breaks are kept."""
        self.lines([indent, (line, style)] for line in text.split("\n"))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[Span]], indent: str = "") -> None:
        """Aligned columns. The last is not padded, so a long reason costs the other rows nothing."""
        from rich.cells import cell_len

        table = [[(visible(text), style) for text, style in map(_pair, row)] for row in rows]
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
        """Exactly this text, as far as the stream's encoding can hold it."""
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
