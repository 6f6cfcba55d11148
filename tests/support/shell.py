"""The client's commands in this process or on a terminal, and the small templates that their tests share."""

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
    status: int
    out: str
    err: str


def run_here(*words):
    """In this process, which saves starting Python for each of hundreds of commands."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit:
            status = exit.code
    return Result(status, out.getvalue(), err.getvalue())


class OnTerminal:
    """The command as a process of its own, with a real terminal for all three streams."""

    def __init__(self, *words):
        self._terminal, theirs = pty.openpty()
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "160", "NO_COLOR": ""}
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        # A shell's background job ignores SIGINT, and the command would inherit that. It inherits no handler.
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            self.process = subprocess.Popen([*STOKER, *map(str, words)], env=env, **streams)
        finally:
            signal.signal(signal.SIGINT, previous_handler)
        os.close(theirs)
        self._seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._terminal)

    @property
    def text(self):
        return self._seen.decode(errors="replace")

    def _read(self):
        with suppress(OSError):  # How Linux reports that the other side has closed.
            chunk = os.read(self._terminal, 65536)
            self._seen += chunk
            return bool(chunk)
        return False

    def expect(self, text):
        while text not in self.text:
            assert self._read(), f"It ended without {text!r}:\n{self.text}"

    def type(self, text):
        os.write(self._terminal, text.encode())

    def finish(self):
        while self._read():
            pass
        return self.process.wait()


def thing(needs=(), **properties):
    return {"type": "OS::Heat::TestResource", "properties": properties, "depends_on": list(needs)}


def hooked(name, hook="pre-create"):
    """An environment that pauses one resource."""
    return {"resource_registry": {"resources": {name: {"hooks": hook}}}}
