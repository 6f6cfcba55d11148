"""Fetches a request's `template_url` and `TemplateURL`s, but only from sources that the operator allows."""

import time
from collections.abc import Sequence
from typing import Final
from urllib.parse import unquote, urlsplit

from stoker_api.errors import BadRequest, NotSupported, OverLimit, quoted
from stoker_hot.template.file_collector import template_urls
from stoker_hot.template.template import may_be_template
from stoker_hot.values import JsonMap
from stoker_runtime.settings import Settings

_TIMEOUT_SECONDS: Final = 10.0
_MAX_NESTED_URLS: Final = 100


def is_allowed(url: str, sources: Sequence[str]) -> bool:
    """Return whether the URL has a source's scheme, host and port, and a path in that source's folder."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    path = unquote(parts.path)
    may_leave_folder = any(part.startswith("..") for part in path.split("/")) or "\\" in path or "%" in path
    if may_leave_folder or parts.scheme not in ("http", "https") or not url.isprintable():
        return False
    return any(
        (parts.scheme, parts.netloc) == (source.scheme, source.netloc)
        and f"{path}/".startswith(unquote(source.path).rstrip("/") + "/")
        for source in map(urlsplit, sources)
    )


def fetch_template(url: str, sources: Sequence[str], max_bytes: int) -> str:
    """Return the text at an allowed URL, within limits on its size and on the time."""
    if not is_allowed(url, sources):
        raise NotSupported(
            f"This server does not fetch templates from {quoted(url)}. Send the template itself,"
            " or ask the operator to add the source to STOKER_TEMPLATE_SOURCES."
        )
    import httpx

    deadline = time.monotonic() + _TIMEOUT_SECONDS
    body = bytearray()
    try:
        # A redirect is not followed, because it could lead out of the source.
        with httpx.stream(
            "GET", url, timeout=_TIMEOUT_SECONDS, headers={"Accept-Encoding": "identity"}
        ) as response:
            if response.status_code != 200:
                raise BadRequest(
                    f"Fetching the template at {quoted(url)} gave the HTTP status {response.status_code}."
                )
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > max_bytes or time.monotonic() > deadline:
                    raise OverLimit(
                        f"The template at {quoted(url)} is larger than {max_bytes} bytes,"
                        f" or took more than {_TIMEOUT_SECONDS:g} s to fetch."
                    )
        return body.decode("utf-8-sig")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise BadRequest(
            f"The template at {quoted(url)} could not be read: {type(error).__name__}."
        ) from None


def fetch_nested_templates(body: JsonMap, settings: Settings) -> None:
    """Add to the request's `files` each allowed `TemplateURL` that it lacks. Validation reports others."""
    files, fetched, room = dict(body.get("files") or {}), 0, settings.max_request_bytes
    pending = [body.get("template"), *files.values()]
    while settings.template_sources and pending:
        text = str(template := pending.pop())
        if "TemplateURL" not in text or not may_be_template(text):
            continue
        for url in template_urls(template, settings.template_limits):
            if url not in files and is_allowed(url, settings.template_sources):
                if (fetched := fetched + 1) > _MAX_NESTED_URLS:
                    raise OverLimit(f"The templates name more than {_MAX_NESTED_URLS} URLs to fetch.")
                files[url] = fetch_template(url, settings.template_sources, room)
                room -= len(files[url])
                pending.append(files[url])
                body["files"] = files
