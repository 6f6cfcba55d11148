"""Turns the fields of a dataclass into flags and `STOKER_*` variables, so each is declared once."""

import argparse
import dataclasses
import math
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


class SettingsError(Exception):
    """A setting is missing or wrong. The message names it, and never shows a secret."""


def setting(
    default: T,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    choices: tuple[str, ...] = (),
    secret: bool = False,
) -> T:
    """Declares a field of type str, int, float, bool or tuple[str, ...]."""
    rules = {"help": help, "minimum": minimum, "maximum": maximum, "choices": choices, "secret": secret}
    return dataclasses.field(default=default, repr=not secret, metadata=rules)


class Option(NamedTuple):
    name: str
    kind: type
    default: Any
    help: str
    minimum: float | None
    maximum: float | None
    choices: tuple[str, ...]
    secret: bool

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def variable(self) -> str:
        return "STOKER_" + self.name.upper()

    def error(self, problem: str) -> SettingsError:
        return SettingsError(f"{self.variable} ({self.flag}) {problem}")

    def parse(self, text: str) -> Any:
        if self.kind is tuple:
            return tuple(item.strip() for item in text.split(",") if item.strip())
        try:
            return _TRUTH[text.lower()] if self.kind is bool else self.kind(text)
        except (KeyError, ValueError):
            wanted = {bool: "true or false", int: "a whole number", float: "a number"}[self.kind]
            raise self.error(f"must be {wanted}, not {text!r}") from None

    def check(self, value: Any) -> None:
        if self.choices and value not in self.choices:
            raise self.error(f"must be one of {', '.join(filter(None, self.choices))}, not {value!r}")
        if isinstance(value, float) and not math.isfinite(value):
            raise self.error(f"must be a finite number, not {value}")
        if self.minimum is not None and value < self.minimum:
            raise self.error(f"must be at least {self.minimum}, not {value}")
        if self.maximum is not None and value > self.maximum:
            raise self.error(f"must be at most {self.maximum}, not {value}")

    def format(self, value: Any) -> str:
        if self.kind is tuple:
            return ",".join(value)
        return str(value).lower() if self.kind is bool else str(value)

    def text_in(self, environ: Mapping[str, str]) -> str | None:
        """The variable's text; a secret may instead be in the file that `VARIABLE_FILE` names."""
        if self.secret and (path := environ.get(f"{self.variable}_FILE")):
            try:
                return Path(path).read_text().strip()
            except (OSError, UnicodeError) as error:
                raise SettingsError(f"{self.variable}_FILE: cannot read {path}: {error}") from None
        return environ.get(self.variable)


def options_of(cls: type[Any]) -> Iterator[Option]:
    for field in dataclasses.fields(cls):
        kind = field.type if field.type in (str, int, float, bool) else tuple
        yield Option(field.name, kind, field.default, **field.metadata)


def add_flags(cls: type[Any], parser: argparse.ArgumentParser, names: Collection[str] | None = None) -> None:
    group = parser.add_argument_group("settings", "Each is also a variable: --log-level is STOKER_LOG_LEVEL.")
    for option in options_of(cls):
        if names is not None and option.name not in names:
            continue
        default = option.format(option.default)
        help = f"{option.help} (default: {default})" if default else option.help
        bare: dict[str, Any] = {"nargs": "?", "const": "true"} if option.kind is bool else {}
        group.add_argument(option.flag, dest=option.name, metavar="X", help=help.replace("%", "%%"), **bare)


def given_values(
    cls: type[Any], flags: argparse.Namespace | None, environ: Mapping[str, str]
) -> dict[str, Any]:
    """The values that the user gave; a flag beats a variable."""
    values = {}
    for option in options_of(cls):
        text = getattr(flags, option.name, None)
        if text is None:
            text = option.text_in(environ)
        if text is not None and (text or option.kind in (str, tuple)):
            values[option.name] = option.parse(text)
    return values
