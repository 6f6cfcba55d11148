"""Absolute URLs of stacks, resources and events."""

from urllib.parse import quote

from stoker_hot.values import JsonMap


def segment(text: str) -> str:
    return quote(text, safe="", errors="replace")


def link(url: str, rel: str = "self") -> JsonMap:
    return {"href": url, "rel": rel}


class Links:
    def __init__(self, root_url: str) -> None:
        self.root = root_url

    def stacks(self, project: str) -> str:
        return f"{self.root}/v1/{segment(project)}/stacks"

    def stack(self, project: str, name: str, id: str) -> str:
        return f"{self.stacks(project)}/{segment(name)}/{id}"
