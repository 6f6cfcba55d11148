"""Verifies the signature of a GET request to an AWS query API, in version 2 or 4."""

import hashlib
import hmac
import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final
from urllib.parse import quote

_VERSION_4: Final = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(?P<key>[^/]+)/(?P<scope>[^,]+), ?"
    r"SignedHeaders=(?P<headers>[^,]+), ?Signature=(?P<signature>\w+)"
)


@dataclass(frozen=True, slots=True)
class SignedQuery:
    """A GET request without a body. The keys of `headers` are in lower case."""

    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]

    @property
    def key_id(self) -> str:
        """The id of the access key that the request claims; empty if it names none."""
        header = _VERSION_4.fullmatch(self.headers.get("authorization", ""))
        return header["key"] if header else self.query.get("AWSAccessKeyId", "")

    def is_signed_with(self, secret: str) -> bool:
        """Return whether the request's signature was made with this secret."""
        if header := _VERSION_4.fullmatch(self.headers.get("authorization", "")):
            given, expected = header["signature"], self._version_4(secret, header["scope"], header["headers"])
        else:
            given, expected = self.query.get("Signature", ""), self._version_2(secret)
        return given.isascii() and hmac.compare_digest(given, expected)

    def _canonical_query(self) -> str:
        pairs = sorted((key, value) for key, value in self.query.items() if key != "Signature")
        return "&".join(f"{quote(key, safe='')}={quote(value, safe='')}" for key, value in pairs)

    def _version_2(self, secret: str) -> str:
        text = "\n".join(("GET", self.headers.get("host", ""), self.path, self._canonical_query()))
        return b64encode(hmac.digest(secret.encode(), text.encode(), "sha256")).decode()

    def _version_4(self, secret: str, scope: str, header_names: str) -> str:
        headers = "".join(f"{name}:{self.headers.get(name, '')}\n" for name in header_names.split(";"))
        request = "\n".join(("GET", self.path, self._canonical_query(), headers, header_names, _sha256("")))
        text = "\n".join(("AWS4-HMAC-SHA256", self.headers.get("x-amz-date", ""), scope, _sha256(request)))
        key = f"AWS4{secret}".encode()
        for part in (*scope.split("/"), text):
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
