"""Turns values into bytes and back, as MessagePack.

MessagePack cannot hold an integer of more than 64 bits, or a string with a lone surrogate, but a template
can. A value that has either is *escaped*: those parts become extension types.
"""

import json
import zlib
from functools import cache
from typing import Any, Final, NamedTuple

import msgspec
from msgspec.msgpack import Decoder, Encoder, Ext

FORMAT_1_JSON: Final = 1
"""Flag: JSON text, which format 1 used in place of escaping."""
COMPRESSED: Final = 2
ESCAPED: Final = 4

_COMPRESS_OVER_BYTES = 1800
"""Past this size PostgreSQL stores a value out of line, and it cannot compress encrypted data."""
_LARGE_INTEGER, _SURROGATE_TEXT = 1, 2


class Encoded(NamedTuple):
    """A value as bytes, with the flags that say how to decode it."""

    flags: int
    data: bytes


class _Extension:
    """Wraps an `Ext`, which is not hashable, so that it can be a map's key."""

    def __init__(self, code: int, data: bytes) -> None:
        self.ext = Ext(code, data)


def _escape(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escape(key): _escape(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escape(item) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        return _Extension(_LARGE_INTEGER, hex(value).encode())
    if isinstance(value, str) and not value.isascii():
        return _Extension(_SURROGATE_TEXT, value.encode("utf-8", "surrogatepass"))
    return value


def _unescape(code: int, data: memoryview) -> int | str:
    return int(bytes(data), 16) if code == _LARGE_INTEGER else str(data, "utf-8", "surrogatepass")


_encode = Encoder().encode
_encode_escaped = Encoder(enc_hook=lambda extension: extension.ext).encode
_decode_untyped = Decoder(ext_hook=_unescape).decode


@cache
def _decoder(type: Any) -> Decoder[Any]:
    return Decoder(type)


def to_maps(value: Any) -> Any:
    """Return a copy in which each record is a map of all its fields, even those that have their defaults."""
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        names = zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True)
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | {stored: to_maps(getattr(value, name)) for stored, name in names}
    if isinstance(value, dict):
        return {key: to_maps(item) for key, item in value.items()}
    return [to_maps(item) for item in value] if isinstance(value, list | tuple) else value


def encode(value: object, *, compress: bool, escape_as_json: bool = False) -> Encoded:
    """Encode a record or a JSON value."""
    try:
        flags, data = 0, _encode(value)
    except (OverflowError, UnicodeEncodeError):
        plain = msgspec.to_builtins(value)
        if escape_as_json:
            flags, data = (
                FORMAT_1_JSON,
                json.dumps(plain, ensure_ascii=False).encode("utf-8", "surrogatepass"),
            )
        else:
            flags, data = ESCAPED, _encode_escaped(_escape(plain))
    if compress and len(data) > _COMPRESS_OVER_BYTES:
        return Encoded(flags | COMPRESSED, zlib.compress(data, 1))
    return Encoded(flags, data)


def decode(flags: int, data: bytes, type: Any = Any) -> Any:
    """Decode into a value of this type. A field that the type does not have is ignored."""
    if flags & COMPRESSED:
        data = zlib.decompress(data)
    if flags & FORMAT_1_JSON:
        return msgspec.convert(json.loads(data.decode("utf-8", "surrogatepass")), type)
    if flags & ESCAPED:
        return msgspec.convert(_decode_untyped(data), type)
    return _decoder(type).decode(data)
