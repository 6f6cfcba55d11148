"""Starts, watches and signals programs, through the files that their shims write.

Nothing is kept in memory, so any executor on the host can take over a run.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stoker_hot.values import Json, JsonMap
from stoker_resources.contract import ActionFailed, Call, Gone
from stoker_resources.local import shim, state
from stoker_resources.local.records import ExitRecord, ProcessIdentity, StartRecord, read_record

_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR")
_TAIL_BYTES = 64 * 1024


def runs_folder(call: Call) -> Path:
    """Return the folder of a resource's runs.

    An adopted id comes from a user, so one that is a path is refused.
    """
    name = call.physical_id or call.token
    if not name.replace("-", "").isalnum():
        raise Gone(f"{name!r} is not the id of anything on this host")
    return state.folder_path("runs") / name


def find(call: Call) -> list[str]:
    """Return the create token if a run was ever prepared under it."""
    return [call.token] if (state.folder_path("runs") / call.token).exists() else []


def delete_runs(call: Call) -> None:
    """Delete the folder of a resource's runs, and release the stack's folder."""
    with state.locked():
        state.release_stack_folder(call)
    shutil.rmtree(runs_folder(call), ignore_errors=True)


def poll_delay(elapsed: float) -> float:
    """Return the delay before the next poll: short at first, and longer as the program keeps running."""
    return min(max(elapsed / 4, 0.03), 1.0)


@dataclass(frozen=True)
class Run:
    """One execution of a program, identified by the folder that holds its records and output."""

    folder: Path

    def create_folder(self) -> None:
        """Create the run's folder, inside `runs`, which only its owner may read."""
        state.folder("runs")
        self.folder.mkdir(parents=True, exist_ok=True)

    def start(
        self, call: Call, command: list[str], *, variables: JsonMap, start_fields: JsonMap, stderr: str
    ) -> None:
        """Start the program under a shim, unless an earlier attempt has.

        `variables` are added to its environment, `start_fields` to its start record, and `stderr` names the
        file for its standard error.
        """
        directory = state.stack_folder(call) / os.path.expanduser(call.properties.get("directory", ""))
        with state.locked():
            state.acquire_stack_folder(call)
            if not directory.is_dir():
                # Nothing has run, so `find` must find nothing, and a delete must not run the delete command.
                if not runs_folder(call).exists():
                    state.release_stack_folder(call)
                raise ActionFailed(f"there is no directory {directory} to run in")
        self.create_folder()
        token = runs_folder(call).name  # An adopted resource keeps the token that it was created with.
        given = {"STOKER_CREATE_TOKEN": token, **call.properties.get("environment", {}), **variables}
        request: shim.ShimRequest = {
            "command": command,
            "directory": str(directory),
            "environment": _inherited_environment()
            | {name: _as_text(value) for name, value in given.items()},
            "stdout": "output",
            "stderr": stderr,
            "start_fields": {"at": call.now, **start_fields},
        }
        launch = subprocess.run(
            [sys.executable, "-I", shim.__file__, str(self.folder)],
            input=json.dumps(request).encode(),
            capture_output=True,
            cwd="/",
            env=_inherited_environment(),
            start_new_session=True,
        )
        if self.start_record() is None:
            last_error = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ActionFailed(f"the program could not be started: {last_error}", retry=True)

    def start_record(self) -> StartRecord | None:
        """Return the record of the start, or None if no shim has written one."""
        return read_record(self.folder / shim.STARTED, StartRecord)

    def prevent_start(self) -> None:
        """Write an empty start record if there is none, so that a shim that is still launching starts
        nothing.
        """
        with suppress(FileNotFoundError):
            shim.record_once(str(self.folder / shim.STARTED), {})

    def is_running(self) -> bool:
        """Return whether the program runs, or its shim has yet to record the exit status."""
        started = self.start_record()
        if started is None or self.exit_status() is not None:
            return False
        return _is_alive(started.program) or _is_alive(started.shim)

    def exit_status(self) -> int | None:
        """Return the exit status, negative for a signal, or None if none was recorded."""
        ended = read_record(self.folder / shim.ENDED, ExitRecord)
        return ended.exit_status if ended else None

    def send(self, name: str) -> None:
        """Send the signal `name`, such as `TERM`, to the program alone, unless its pid has been reused."""
        started = self.start_record()
        program = started.program if started else None
        if program is None or not _is_alive(program):
            return
        pid = program.pid
        number, handle = signal.Signals[f"SIG{name}"], _open_pidfd(pid)
        try:
            with suppress(ProcessLookupError):
                if _is_alive(program):
                    os.kill(pid, number) if handle is None else signal.pidfd_send_signal(handle, number)
        finally:
            if handle is not None:
                os.close(handle)

    def tail(self, name: str) -> str:
        """Return the last 64 KiB of one of the run's output files."""
        try:
            with open(self.folder / name, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                return file.read(_TAIL_BYTES).decode(errors="replace")
        except FileNotFoundError:
            return ""

    def describe_exit(self, log: str) -> str:
        """Return how the program ended, with the last line of the output file `log`."""
        status = self.exit_status()
        if status is None:
            description = "vanished, as when its host restarts"
        else:
            description = f"ended with status {status}" if status >= 0 else f"was ended by signal {-status}"
        last_line = self.tail(log).strip().rpartition("\n")[2]
        return f"{description}: {last_line}" if 0 < len(last_line) <= 1000 else description


def _is_alive(process: ProcessIdentity | None) -> bool:
    if process is None or process.fingerprint is None:
        return False
    return shim.fingerprint(process.pid) == process.fingerprint


def _open_pidfd(pid: int) -> int | None:
    """Return a pidfd where the system has them, so that the pid cannot be reused between a check and a
    signal.
    """
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        return None


def _inherited_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
