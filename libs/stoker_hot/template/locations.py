"""The keys of `files` are opaque, or URLs; then a relative name is read from the folder of its file."""

from collections.abc import Container
from urllib.parse import quote, unquote, urljoin


def joined(base: str, name: str) -> str:
    if "://" in name:
        return name
    try:
        return urljoin(base, quote(name, safe="/%"))
    except ValueError:
        return name


def locate(name: str, files: Container[str], *bases: str) -> str | None:
    """The name itself comes first, because that is all that Heat tries."""
    if name in files:
        return name
    return next((key for base in bases if (key := joined(base, name)) in files), None)


def display_name(key: str, beside: str) -> str:
    """How a message names a file: by its path, from the folder of `beside` if it is in there."""
    if not key.startswith("file://"):
        return key
    folder = beside.rpartition("/")[0] + "/"
    return unquote(key.removeprefix(folder) if folder.startswith("file://") else key).removeprefix("file://")
