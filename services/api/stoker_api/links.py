"""Builds the absolute URLs that responses link to."""

from urllib.parse import quote


def segment(text: str) -> str:
    """Escape text for use as one segment of a URL's path."""
    return quote(text, safe="", errors="replace")


class Links:
    """Builds the URLs of stacks below one root URL."""

    def __init__(self, root_url: str) -> None:
        self.root = root_url

    def stacks(self, project: str) -> str:
        return f"{self.root}/v1/{segment(project)}/stacks"

    def stack(self, project: str, name: str, id: str) -> str:
        return f"{self.stacks(project)}/{segment(name)}/{id}"
