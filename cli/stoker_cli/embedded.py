"""Gives a command a Stoker to talk to when no server is configured.

That is the `stoker up` of the data folder if one runs. Otherwise one is started, and all commands that
overlap share it: each holds a shared lock while it needs the engine, which ends when none is left.
"""

import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stoker_cli.errors import CommandError
from stoker_cli.local.data_folder import DataFolder, Endpoint
from stoker_cli.local.files import locked, log_tail, open_log, try_lock, wait_until

START_SECONDS = 900
"""A first start may have to fetch PostgreSQL."""
STOP_SECONDS = 60


def running_endpoint(data_dir: Path | None = None) -> Endpoint | None:
    """The endpoint of the Stoker that runs in the data folder, if one does."""
    running = DataFolder(data_dir).running()
    return running.endpoint if running else None


@contextmanager
def embedded_engine(data_dir: Path | None = None) -> Iterator[Endpoint]:
    folder = DataFolder(data_dir)
    folder.create()
    engine = _Engine(folder)
    with locked(folder.users_lock, fcntl.LOCK_SH) as lock:
        try:
            yield engine.reach()
        finally:
            if try_lock(lock):
                engine.stop()


class _Engine:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._log = folder.path / "logs" / "embedded.log"
        self._process: subprocess.Popen[bytes] | None = None

    def reach(self) -> Endpoint:
        with locked(self._folder.path / "run" / "starting.lock"):
            wait_until(self._ready_or_start, START_SECONDS)
        if (running := self._folder.running()) is None:
            raise CommandError(f"the embedded engine is not ready after {START_SECONDS} s. See {self._log}")
        return running.endpoint

    def stop(self) -> None:
        running = self._folder.running()
        if self._process is not None:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
        elif running and running.transient:
            with suppress(ProcessLookupError):
                os.kill(running.pid, signal.SIGTERM)
            wait_until(lambda: not self._folder.owned, STOP_SECONDS)

    def _ready_or_start(self) -> bool:
        if self._process is None and not self._folder.owned:
            self._start()
        if self._process is not None and self._process.poll() is not None and not self._folder.owned:
            said = log_tail(self._log, after=self._log_start).removeprefix("stoker: ")
            raise CommandError(f"the embedded engine did not start: {said}")
        return self._folder.running() is not None

    def _start(self) -> None:
        if not (self._folder.path / "postgres").exists():
            from stoker_cli.local.postgres import find_binaries

            find_binaries()  # Here, so that the user sees a download, or the advice if it fails.
        self._folder.withdraw()
        argv = [
            sys.executable,
            "-P",
            "-m",
            "stoker_cli",
            "up",
            "--while-used",
            f"--data-dir={self._folder.path}",
        ]
        with open_log(self._log) as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
