"""Seals values into encrypted blobs.

A blob is: the layout's version (1 byte), the key's id (4), the encoding (1), a nonce (12), then
AES-256-GCM of the value, which also authenticates the first six bytes. The first key seals and any key
opens, so keys rotate without a stop.
"""

import dataclasses
import hmac
import json
import os
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_VERSION = b"\x01"
_JSON, _COMPRESSED = 1, 2
_COMPRESS_OVER_BYTES = 1800
"""Past this size PostgreSQL stores a value out of line, and it cannot compress a cipher text."""

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder().decode


class VaultError(Exception):
    """A blob cannot be opened."""


class UnknownKey(VaultError):
    """The blob is sound, but this process lacks its key or its format."""


class Vault:
    def __init__(self, keys: Sequence[str]) -> None:
        if not keys:
            raise VaultError("no encryption key is configured")
        self._ciphers = {_VERSION + _derive(key, b"id")[:4]: AESGCM(_derive(key, b"blobs")) for key in keys}
        self.prefix = next(iter(self._ciphers))
        """How each blob that the current key sealed begins."""
        self._cipher = self._ciphers[self.prefix]

    def seal(self, value: object, *, compress: bool = True) -> bytes:
        """Takes any JSON value. A dataclass is stored as a map of its fields."""
        try:
            plain, encoding = _pack(value), 0
        except (OverflowError, UnicodeEncodeError):  # A huge integer, or a lone surrogate.
            text = json.dumps(value, ensure_ascii=False, default=_fields)
            plain, encoding = text.encode("utf-8", "surrogatepass"), _JSON
        if compress and len(plain) > _COMPRESS_OVER_BYTES:
            plain, encoding = zlib.compress(plain, 1), encoding | _COMPRESSED
        return self._encrypt(plain, encoding)

    def open(self, blob: bytes) -> Any:
        plain = self._decrypt(blob)
        if blob[5] & _COMPRESSED:
            plain = zlib.decompress(plain)
        if blob[5] & _JSON:
            return json.loads(plain.decode("utf-8", "surrogatepass"))
        return _unpack(plain)

    def holds_more_than(self, blob: bytes, size: int) -> bool:
        """Whether its value is longer, uncompressed. The cost is bounded by `size`."""
        if len(blob) > size or not blob[5] & _COMPRESSED:
            return len(blob) > size
        return len(zlib.decompressobj().decompress(self._decrypt(blob), size + 1)) > size

    def reseal(self, blob: bytes) -> bytes:
        return self._encrypt(self._decrypt(blob), blob[5])

    def _encrypt(self, plain: bytes, encoding: int) -> bytes:
        header, nonce = self.prefix + bytes((encoding,)), os.urandom(12)
        return header + nonce + self._cipher.encrypt(nonce, plain, header)

    def _decrypt(self, blob: bytes) -> bytes:
        cipher = self._ciphers.get(blob[:5])
        if cipher is None:
            if blob[:1] != _VERSION:
                raise UnknownKey("a stored value has a format that this version of Stoker does not know")
            raise UnknownKey(f"a stored value needs the encryption key {blob[1:5].hex()}, which is not set")
        try:
            return cipher.decrypt(blob[6:18], blob[18:], blob[:6])
        except (InvalidTag, ValueError):
            raise VaultError("a stored value is damaged") from None


def _derive(key: str, purpose: bytes) -> bytes:
    return hmac.digest(key.encode(), b"stoker.vault." + purpose, "sha256")


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
