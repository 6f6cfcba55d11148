"""The state that every client command shares: its arguments, its output streams and the API."""

import argparse
import os
import shlex
import sys
from contextlib import ExitStack
from functools import cached_property

from stoker_cli.client.api import ApiClient, StackRef, quote_segment
from stoker_cli.client.errors import ClientError
from stoker_cli.client.screen import Screen, escape_controls


def configured_endpoint() -> tuple[str, str] | None:
    """Return `STOKER_URL` and `STOKER_TOKEN`, or None if no URL is set."""
    if not (url := os.environ.get("STOKER_URL")):
        return None
    if not (token := os.environ.get("STOKER_TOKEN")):
        hint = "Load both from the server's data folder: . DIR/env"
        raise ClientError("STOKER_URL is set, but STOKER_TOKEN is not", hint)
    return url, token


class CommandSession:
    """One run of a client command.

    The API is connected at its first use, so a mistake in a local file is reported without starting an
    engine.
    """

    def __init__(self, args: argparse.Namespace, cleanup: ExitStack) -> None:
        self.args = args
        self.out = Screen(sys.stdout)
        self.err = Screen(sys.stderr)
        self.wants_json: bool = args.format == "json"
        self.uses_embedded_engine = False
        """True if the engine stops with this command, so that unfinished work waits for a later command."""
        self._cleanup = cleanup

    @cached_property
    def api(self) -> ApiClient:
        api = ApiClient(*self._endpoint())
        self._cleanup.callback(api.close)
        return api

    def _endpoint(self) -> tuple[str, str]:
        """Return the configured server's URL and token, or else those of the data folder's engine."""
        if configured := configured_endpoint():
            return configured
        from stoker_cli.embedded import embedded_engine
        from stoker_cli.local.data_folder import DataFolder

        endpoint = self._cleanup.enter_context(embedded_engine(self.args.data_dir))
        instance = DataFolder(self.args.data_dir).running_instance()
        self.uses_embedded_engine = instance is None or instance.on_demand
        return endpoint

    @cached_property
    def stack(self) -> StackRef:
        """The stack that the command line names."""
        return self.api.find_stack(self.args.stack)

    @property
    def resource_url(self) -> str:
        """The API path of the resource that the command line names."""
        if not self.args.path:
            raise ClientError("the resource's path is empty")
        return f"{self.stack.url}/resources/{quote_segment(self.args.path)}"

    def suggested_command(self, *words: object) -> str:
        """Return a `stoker stack` command that the user can paste into a shell."""
        folder = ["--data-dir", str(self.args.data_dir)] if self.args.data_dir else []
        return shlex.join(["stoker", "stack", *map(str, words), *folder])

    def warn_if_engine_stops(self) -> None:
        """Warn that the stack's unfinished work will pause, if the engine stops with this command."""
        if self.uses_embedded_engine:
            self.err.line(
                f"No server runs, so the work pauses until: {self.suggested_command('wait', self.args.stack)}"
            )

    def confirm(self, question: str) -> None:
        """Ask for confirmation on a terminal, and raise if it is refused. A script is never asked."""
        if self.args.yes or not (sys.stdin and sys.stdin.isatty() and self.err.is_terminal):
            return
        self.err.write(f"{escape_controls(question)} [y/N] ")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ClientError("nothing was changed")
