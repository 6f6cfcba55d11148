"""Runs client commands, in this process or on a terminal, and builds small parts of their templates."""

import io
import os
import pty
import signal
import subprocess
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import NamedTuple

from stoker_cli.main import main
from tests.support.commands import STOKER


class Result(NamedTuple):
    """A command's exit status, standard output and standard error."""

    status: int
    out: str
    err: str


def run_in_process(*words):
    """Run a `stoker` command in this process, which saves starting Python for each command."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
    return Result(status, out.getvalue(), err.getvalue())


class TerminalProcess:
    """A `stoker` command in its own process, with a pseudo-terminal for all three standard streams."""

    def __init__(self, *words):
        self._terminal, command_side = pty.openpty()
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "160", "NO_COLOR": ""}
        streams = {"stdin": command_side, "stdout": command_side, "stderr": command_side}
        # A shell's background job ignores SIGINT. A child inherits an ignored signal, but not a handler.
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            self.process = subprocess.Popen([*STOKER, *map(str, words)], env=env, **streams)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        os.close(command_side)
        self._output = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)

    @property
    def text(self):
        """The output that has been read so far."""
        return self._output.decode(errors="replace")

    def _read(self):
        """Wait for more output, and return False once the command has closed the terminal."""
        with suppress(OSError):  # Linux reports a closed terminal as an error.
            chunk = os.read(self._terminal, 65536)
            self._output += chunk
            return bool(chunk)
        return False

    def expect(self, text):
        """Read until the output contains `text`."""
        while text not in self.text:
            assert self._read(), f"The command ended without {text!r}:\n{self.text}"

    def type(self, text):
        os.write(self._terminal, text.encode())

    def finish(self):
        """Read the rest of the output, and return the exit status."""
        while self._read():
            pass
        return self.process.wait()


def fake_resource(depends_on=(), **properties):
    """Return the definition of an `OS::Heat::TestResource`."""
    return {"type": "OS::Heat::TestResource", "properties": properties, "depends_on": list(depends_on)}


def hook_environment(name, hook="pre-create"):
    """Return an environment that pauses one resource at a hook."""
    return {"resource_registry": {"resources": {name: {"hooks": hook}}}}
