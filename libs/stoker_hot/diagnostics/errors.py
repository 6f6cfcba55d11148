"""What is wrong with a template: a `Fault` while it is found, a `Diagnostic` once it has a place."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Final, Literal, NamedTuple, TypeAlias

from stoker_hot.values import MASK, UNKNOWN, Json, JsonMap

Path: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a document to a value."""
Severity: TypeAlias = Literal["error", "warning"]

INVALID: Final = "StackValidationFailed"
_LONGEST_QUOTE: Final = 120
_SHORT_SECRET: Final = 6


class Diagnostic(NamedTuple):
    severity: Severity
    message: str
    file: str = ""
    path: str = ""
    line: int | None = None
    """Absent for a template that arrived as an object, which has no lines."""
    column: int | None = None
    excerpt: str = ""
    """The source line, and under it a line that marks the place."""
    suggestion: str = ""
    included_from: tuple[str, ...] = ()
    """The resources that lead to this file, the nearest first."""
    kind: str = INVALID
    """The name by which Heat's API knows this class of error."""

    def __str__(self) -> str:
        place = [f"{self.file}:{self.line}:{self.column}"] if self.line else [self.file, self.path]
        label = "warning" if self.severity == "warning" else ""
        lines = [": ".join(filter(None, [*place, label, self.message])), self.excerpt]
        lines += [f"  {self.suggestion}"] if self.suggestion else []
        lines += [f"  Included from {step}." for step in self.included_from]
        return "\n".join(filter(None, lines))

    def to_json(self) -> JsonMap:
        return self._asdict() | {"included_from": list(self.included_from)}


class TemplateError(Exception):
    def __init__(self, diagnostics: Iterable[Diagnostic] | str) -> None:
        found = [Diagnostic("error", diagnostics)] if isinstance(diagnostics, str) else list(diagnostics)
        super().__init__(found)
        self.diagnostics = found

    @property
    def kind(self) -> str:
        return self.diagnostics[0].kind

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class NotKnownYet(Exception):
    """What a stack holds depends on a value that is not known yet."""


class Miss(NamedTuple):
    """A name that is not among `choices`. If a `section` defines them, the suggestion gives a line."""

    name: str
    choices: Collection[str]
    section: str | None = None


class Fault(Exception):
    """One thing wrong. Whoever knows the path fills it in as the fault passes."""

    def __init__(
        self,
        message: str,
        path: Path | None = None,
        *,
        hint: str | Miss = "",
        at_key: bool = False,
        certain: bool = False,
        warning: bool = False,
        kind: str = INVALID,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.path = path
        self.hint = hint
        self.at_key = at_key
        self.certain = certain
        """It is wrong whatever the parameters are, so it is an error even where it may never matter."""
        self.warning = warning
        self.kind = kind

    def at(self, path: Path) -> "Fault":
        if self.path is None:
            self.path = path
        return self


def raise_errors(diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Raises the errors among these, if there are any; else gives the warnings."""
    if errors := [item for item in diagnostics if item.severity == "error"]:
        raise TemplateError(errors)
    return list(diagnostics)


def show(value: Json) -> str:
    """A value for a message: whole or not at all, since a part of a secret could not be masked."""
    if isinstance(value, dict | list | tuple):
        return "a map" if isinstance(value, dict) else "a list"
    if value is UNKNOWN:
        return "a value that is known only later"
    if isinstance(value, str) and len(value) > _LONGEST_QUOTE:
        return f"a string of {len(value)} characters"
    return json.dumps(value, ensure_ascii=False)


def listing(names: Iterable[Json], most: int = 24) -> str:
    shown = [name if isinstance(name, str) else show(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most} more" if len(shown) > most else "")


def mask(text: str, secrets: Iterable[str], *, keep_width: bool = False) -> str:
    """Hides each secret, plain or quoted. A short one counts only as a whole word, or nothing would read."""
    forms = {form for secret in secrets for form in (secret, json.dumps(secret, ensure_ascii=False)[1:-1])}
    for form in sorted(filter(None, forms), key=len, reverse=True):
        if form in text:
            cover = "*" * len(form) if keep_width else MASK
            if len(form) < _SHORT_SECRET:
                text = re.sub(rf"(?<![\w*]){re.escape(form)}(?![\w*])", cover, text)
            else:
                text = text.replace(form, cover)
    return text
