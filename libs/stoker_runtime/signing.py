"""Signs the URLs that let a server signal one resource, or read its metadata, without a token.

Guests keep these URLs for years, so the scheme must not change. A signature is a hex HMAC, followed by the
generation's tag: the last 12 characters of its create token, or nothing for a row from storage format 1.
A restored backup can reuse a resource id, but not a tag.
"""

import hashlib
import hmac
import json
from typing import Literal, NamedTuple, TypeAlias
from urllib.parse import quote

from stoker_runtime.settings import Settings

Purpose: TypeAlias = Literal["signal", "metadata"]

ROUTE = "/signed/{purpose}/{root_id}/{resource_id}/{signature}"
"""A subject, if there is one, follows as the query parameter `subject`."""

_SCHEME_VERSION = 1
_HMAC_CHARS = 64


class Grant(NamedTuple):
    """What a signed URL allows."""

    purpose: Purpose
    root_id: str
    resource_id: int
    subject: str = ""
    """Narrows the grant further, such as to one action or one server."""


def signed_url(settings: Settings, grant: Grant, generation_tag: str) -> str:
    """Return a URL that is signed with the first key. Any of the keys can verify it."""
    signature = _sign(settings.signing_keys[0], grant, generation_tag)
    query = f"?subject={quote(grant.subject, safe='', errors='replace')}" if grant.subject else ""
    return settings.base_url + ROUTE.format(signature=signature, **grant._asdict()) + query


def verify_signature(settings: Settings, grant: Grant, signature: str) -> str | None:
    """Return None if the signature is wrong. Otherwise return its generation tag, which may be empty.

    The caller must compare the tag with the row's.
    """
    tag = signature[_HMAC_CHARS:]
    valid = signature.isascii() and any(
        hmac.compare_digest(signature, _sign(key, grant, tag)) for key in settings.signing_keys
    )
    return tag if valid else None


def _sign(key: str, grant: Grant, tag: str) -> str:
    # JSON keeps the parts apart, whatever they contain. Its exact spelling is part of the scheme.
    claim = json.dumps([_SCHEME_VERSION, *grant, *([tag] if tag else [])])
    return hmac.new(key.encode(), claim.encode(), hashlib.sha256).hexdigest() + tag
