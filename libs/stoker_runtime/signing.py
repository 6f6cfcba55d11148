"""URLs that let a server signal, or read the metadata of, one resource without a token."""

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
    """`subject` narrows the URL further, such as to one action or one server."""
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
    return signature.isascii() and any(
        hmac.compare_digest(signature, _sign(key, purpose, root_id, resource_id, subject))
        for key in settings.signing_keys
    )


def _sign(key: str, purpose: str, root_id: str, resource_id: int, subject: str) -> str:
    # JSON keeps the parts apart, whatever they contain. The first item is the scheme's version.
    claim = json.dumps([1, purpose, root_id, resource_id, subject])
    return hmac.new(key.encode(), claim.encode(), hashlib.sha256).hexdigest()
