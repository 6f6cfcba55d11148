"""Decodes the bytes of a template or an environment file."""

import json

from stoker_hot.diagnostics.errors import Diagnostic, TemplateError

_DOS_END_OF_FILE = "\x1a"


def decode_document(data: bytes, file_name: str) -> str:
    """Decode a file as `json.loads` would: UTF-8, UTF-16 or UTF-32, with or without a byte-order mark.

    YAML allows the same encodings. Any other raises `TemplateError` at the first invalid byte.
    """
    try:
        return data.decode(json.detect_encoding(data)).removesuffix(_DOS_END_OF_FILE)
    except UnicodeDecodeError as error:
        before = error.object[: error.start]
        diagnostic = Diagnostic(
            severity="error",
            message=f"the byte 0x{error.object[error.start]:02X} is not valid {error.encoding.upper()}",
            file=file_name,
            line=before.count(b"\n") + 1,
            column=len(before) - before.rfind(b"\n"),
            suggestion="Save the file as UTF-8.",
        )
        raise TemplateError([diagnostic]) from None
