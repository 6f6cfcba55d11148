"""Signs and verifies the URLs with which a server signals a resource or reads its metadata.

A signed URL needs no token. Servers keep these URLs for years, so the format must not change.
"""

import hashlib
import hmac
import json
from typing import Literal, TypeAlias
from urllib.parse import quote

from stoker_runtime.settings import Settings

Purpose: TypeAlias = Literal["signal", "metadata"]

ROUTE = "/signed/{purpose}/{root_id}/{resource_id}/{signature}"
"""A subject, if there is one, follows as the query parameter `subject`."""


def signed_url(
    settings: Settings, purpose: Purpose, root_id: str, resource_id: int, subject: str = ""
) -> str:
    """Return a signed URL for one resource. `subject` restricts it further, such as to one server."""
    signature = _sign(settings.signing_keys[0], purpose, root_id, resource_id, subject)
    path = ROUTE.format(purpose=purpose, root_id=root_id, resource_id=resource_id, signature=signature)
    return (
        settings.base_url
        + path
        + (f"?subject={quote(subject, safe='', errors='replace')}" if subject else "")
    )


def is_signed(
    settings: Settings, signature: str, purpose: str, root_id: str, resource_id: int, subject: str = ""
) -> bool:
    """Return whether any of the signing keys produces this signature for these values."""
    return signature.isascii() and any(
        hmac.compare_digest(signature, _sign(key, purpose, root_id, resource_id, subject))
        for key in settings.signing_keys
    )


def _sign(key: str, purpose: str, root_id: str, resource_id: int, subject: str) -> str:
    # JSON separates the parts unambiguously. The first item is the scheme's version.
    payload = json.dumps([1, purpose, root_id, resource_id, subject])
    return hmac.new(key.encode(), payload.encode(), hashlib.sha256).hexdigest()
