"""Resolves file names to keys of a request's `files`.

A key is an opaque name or a URL. If keys are URLs, a relative name is resolved against the URL of the file
that contains the name.
"""

from collections.abc import Container
from urllib.parse import quote, unquote, urljoin


def resolve_url(base: str, name: str) -> str:
    """Resolve a file name against a base URL. An absolute URL is returned unchanged."""
    if "://" in name:
        return name
    try:
        return urljoin(base, quote(name, safe="/%"))
    except ValueError:
        return name


def find_file_key(name: str, files: Container[str], *bases: str) -> str | None:
    """Return the key of the file called `name`, trying each base URL.

    The name itself is tried first, because that is the only key that Heat tries.
    """
    if name in files:
        return name
    return next((key for base in bases if (key := resolve_url(base, name)) in files), None)


def display_name(key: str, base_url: str) -> str:
    """Return the name that messages use for a file.

    A local file is shown by its path, relative to the folder of `base_url` if the file is inside that folder.
    """
    if not key.startswith("file://"):
        return key
    folder = base_url.rpartition("/")[0] + "/"
    return unquote(key.removeprefix(folder) if folder.startswith("file://") else key).removeprefix("file://")
