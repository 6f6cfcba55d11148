"""What every client command works with: its arguments, the terminal and the API."""

import argparse
import os
import shlex
import sys
from contextlib import ExitStack
from functools import cached_property

from stoker_cli.client.api import Api, StackRef, segment
from stoker_cli.client.errors import ClientError
from stoker_cli.client.screen import Screen, visible


def configured_endpoint() -> tuple[str, str] | None:
    if not (url := os.environ.get("STOKER_URL")):
        return None
    if not (token := os.environ.get("STOKER_TOKEN")):
        hint = "Load both from the server's data folder: . DIR/env"
        raise ClientError("STOKER_URL is set, but STOKER_TOKEN is not", hint)
    return url, token


class Session:
    """The API is reached at its first use, so a mistake in a local file starts no engine."""

    def __init__(self, args: argparse.Namespace, resources: ExitStack) -> None:
        self.args = args
        self.out = Screen(sys.stdout)
        self.err = Screen(sys.stderr)
        self.wants_json: bool = args.format == "json"
        self.runs_engine = False
        """The engine stops with this command, and unfinished work then waits for the next."""
        self._resources = resources

    @cached_property
    def api(self) -> Api:
        api = Api(*self._endpoint())
        self._resources.callback(api.close)
        return api

    def _endpoint(self) -> tuple[str, str]:
        if configured := configured_endpoint():
            return configured
        from stoker_cli.embedded import embedded_engine
        from stoker_cli.local.data_folder import DataFolder

        endpoint = self._resources.enter_context(embedded_engine(self.args.data_dir))
        running = DataFolder(self.args.data_dir).running()
        self.runs_engine = running is None or running.transient
        return endpoint

    @cached_property
    def stack(self) -> StackRef:
        return self.api.find(self.args.stack)

    @property
    def resource_url(self) -> str:
        if not self.args.path:
            raise ClientError("the resource's path is empty")
        return f"{self.stack.url}/resources/{segment(self.args.path)}"

    def command(self, *words: object) -> str:
        """A `stoker stack` command to suggest, which can be pasted into a shell as it is."""
        folder = ["--data-dir", str(self.args.data_dir)] if self.args.data_dir else []
        return shlex.join(["stoker", "stack", *map(str, words), *folder])

    def warn_if_pausing(self) -> None:
        """For a command that returns while the stack still has work to do."""
        if self.runs_engine:
            self.err.line(
                f"No server runs, so the work pauses until: {self.command('wait', self.args.stack)}"
            )

    def confirm(self, question: str) -> None:
        """Only a person at a terminal is asked; a script has said what it wants."""
        if self.args.yes or not (sys.stdin and sys.stdin.isatty() and self.err.is_terminal):
            return
        self.err.write(f"{visible(question)} [y/N] ")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ClientError("nothing was changed")
