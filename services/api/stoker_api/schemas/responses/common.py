"""The parts that many response bodies share."""

from typing import TypedDict


class Link(TypedDict):
    """An absolute URL, with its relation to the item that holds the link."""

    href: str
    rel: str


def link(url: str, rel: str = "self") -> Link:
    """Return one entry of a `links` list."""
    return {"href": url, "rel": rel}
