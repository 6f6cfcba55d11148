"""Warns of a file whose encoding makes `get_file` give something other than the text in the file."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from stoker_hot.diagnostics.errors import Fault, quoted
from stoker_hot.stack.scope import Scope

_UTF_16_MARKS_IN_BASE64: Final = ("//4", "//5", "//6", "//7", "/v8", "/v9", "/v+", "/v/")
"""Clients send a file that is not UTF-8 in Base64, where a UTF-16 byte-order mark becomes one of these."""


def encoding_warnings(scope: Scope) -> Iterator[Fault]:
    """Yield a warning for each `get_file` in the scope's template whose file has an unsuitable encoding."""
    template_set = scope.template_set
    for name, path in scope.template.file_references:
        with suppress(Fault):  # a missing file is reported when the call is evaluated
            text = template_set.bundle.files[template_set.find_file(name, scope.base_file)]
            if problem := _encoding_problem(text):
                hint = "Save the file as UTF-8, without a byte-order mark."
                yield Fault(f"get_file: {quoted(name)} {problem}", path, hint=hint, warning=True)


def _encoding_problem(text: str) -> str | None:
    if (
        text.startswith(_UTF_16_MARKS_IN_BASE64)
        and text[:64].replace("+", "").replace("/", "").rstrip("=").isalnum()
    ):
        return "is UTF-16, so the value is the file in Base64 instead of its text"
    if "\0" in text[:2] and "\0" in text[2:4] and text[:4].count("\0") == 2:
        return "looks like UTF-16, so the value has a zero byte beside each character"
    if text.startswith("\ufeff"):
        return "begins with a byte-order mark, which hides a first line such as #!/bin/sh or #cloud-config"
    return None
