"""`template_url`: fetched only from a source that the operator has named."""

import time
from collections.abc import Sequence
from typing import Final
from urllib.parse import unquote, urlsplit

from stoker_api.errors import BadRequest, NotSupported, OverLimit, quoted

_SECONDS: Final = 10.0


def is_allowed(url: str, sources: Sequence[str]) -> bool:
    """Scheme, host and port must be the same, and the path must lie in the source's folder."""
    try:
        wanted = urlsplit(url)
    except ValueError:
        return False
    path = unquote(wanted.path)
    climbs = any(part.startswith("..") for part in path.split("/")) or "\\" in path or "%" in path
    if climbs or wanted.scheme not in ("http", "https") or not url.isprintable():
        return False
    return any(
        (wanted.scheme, wanted.netloc) == (source.scheme, source.netloc)
        and f"{path}/".startswith(unquote(source.path).rstrip("/") + "/")
        for source in map(urlsplit, sources)
    )


def fetch_template(url: str, sources: Sequence[str], most_bytes: int) -> str:
    if not is_allowed(url, sources):
        raise NotSupported(
            f"This server does not fetch templates from {quoted(url)}. Send the template itself,"
            " or ask the operator to add the source to STOKER_TEMPLATE_SOURCES."
        )
    import httpx

    deadline, body = time.monotonic() + _SECONDS, bytearray()
    try:
        # A redirect is not followed, because it could lead out of the source.
        with httpx.stream("GET", url, timeout=_SECONDS, headers={"Accept-Encoding": "identity"}) as answer:
            if answer.status_code != 200:
                raise BadRequest(f"The template at {quoted(url)} was answered with {answer.status_code}.")
            for chunk in answer.iter_raw():
                body += chunk
                if len(body) > most_bytes or time.monotonic() > deadline:
                    raise OverLimit(
                        f"The template at {quoted(url)} is over {most_bytes} bytes or {_SECONDS:g} s."
                    )
        return body.decode("utf-8-sig")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise BadRequest(
            f"The template at {quoted(url)} could not be read: {type(error).__name__}."
        ) from None
