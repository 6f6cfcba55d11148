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
        if url := os.environ.get("STOKER_URL"):
            if not (token := os.environ.get("STOKER_TOKEN")):
                hint = "Load both from the server's data folder: set -a; . DIR/env"
                raise ClientError("STOKER_URL is set, but STOKER_TOKEN is not", hint)
            return url, token
        from stoker_cli.embedded import attached, embedded

        endpoint = attached(self.args.data_dir)
        if endpoint is None:
            endpoint = self._resources.enter_context(embedded(self.args.data_dir))
            self.runs_engine = True
        return endpoint.url, endpoint.token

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

    def confirm(self, question: str) -> None:
        """Only a person at a terminal is asked; a script has said what it wants."""
        if self.args.yes or not (sys.stdin and sys.stdin.isatty() and self.err.is_terminal):
            return
        self.err.write(f"{visible(question)} [y/N] ")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ClientError("nothing was changed")
