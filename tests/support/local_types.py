"""Builds templates of local files, and cleans up after the local types, whose programs outlive a test."""

from stoker_resources.local.runs import Run
from stoker_resources.local.shim import STARTED
from tests.support.client import template


class LocalFiles:
    """Resources that are files in one folder. `files / NAME` is the path of one."""

    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()

    def __truediv__(self, name):
        return self._folder / name

    def resource(self, name, content, **policy):
        properties = {"path": str(self / name), "content": content}
        return {"type": "Stoker::Local::File", "properties": properties, "update_policy": policy}

    def template(self, **contents):
        return template({name: self.resource(name, content) for name, content in contents.items()})


def end_local_programs(state_folder):
    """Send SIGTERM to every program that was started from this state folder."""
    for started in state_folder.glob(f"runs/**/{STARTED}"):
        Run(started.parent).send("TERM")
