"""One run of a program, as any executor on the host sees it through the files that its keeper writes."""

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
from stoker_resources.local import keeper, state

_INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR")
_TAIL_BYTES = 64 * 1024


def home_of(call: Call) -> Path:
    """The folder of a resource's runs. An adopted id comes from a user, so it may not be a path."""
    name = call.physical_id or call.token
    if not name.replace("-", "").isalnum():
        raise Gone(f"{name!r} is not the id of anything on this host")
    return state.folder("runs") / name


def find(call: Call) -> list[str]:
    return [call.token] if (state.folder("runs") / call.token).exists() else []


def forget(call: Call) -> None:
    with state.locked():
        state.leave(call)
    shutil.rmtree(home_of(call), ignore_errors=True)


def poll_delay(elapsed: float) -> float:
    """Quick programs are noticed quickly, and slow ones cost little."""
    return min(max(elapsed / 4, 0.03), 1.0)


@dataclass(frozen=True)
class Run:
    folder: Path

    def start(self, call: Call, command: list[str], variables: JsonMap, note: JsonMap, stderr: str) -> None:
        """Does nothing if an earlier attempt got there first. `note` is kept in `started`."""
        directory = state.stack_folder(call) / os.path.expanduser(call.properties.get("directory", ""))
        with state.locked():
            state.enter(call)
            if not directory.is_dir():
                # Nothing has run, so `find` must find nothing, and no delete command is owed.
                if not home_of(call).exists():
                    state.leave(call)
                raise ActionFailed(f"there is no directory {directory} to run in")
        self.folder.mkdir(parents=True, exist_ok=True)
        given = {"STOKER_CREATE_TOKEN": call.token, **call.properties.get("environment", {}), **variables}
        request = {
            "command": command,
            "directory": str(directory),
            "environment": _inherited() | {name: _as_text(value) for name, value in given.items()},
            "stdout": "output",
            "stderr": stderr,
            "note": {"at": call.now, **note},
        }
        launch = subprocess.run(
            [sys.executable, "-I", keeper.__file__, str(self.folder)],
            input=json.dumps(request).encode(),
            capture_output=True,
            cwd="/",
            env=_inherited(),
            start_new_session=True,
        )
        if self.started() is None:
            said = launch.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ActionFailed(f"the program could not be started: {said}", retry=True)

    def started(self) -> JsonMap | None:
        return self._read(keeper.STARTED)

    def seal(self) -> None:
        """Makes sure that a keeper which is still on its way starts nothing."""
        with suppress(FileNotFoundError):
            keeper.record_once(str(self.folder / keeper.STARTED), {})

    def is_running(self) -> bool:
        """It counts as running until its keeper, if that lives, has written down the end."""
        started = self.started() or {}
        if self._read(keeper.ENDED) is not None:
            return False
        return any(_is_alive(*started[role]) for role in ("program", "keeper") if role in started)

    def status(self) -> int | None:
        """The exit status, negative for a signal; None if nobody saw the end."""
        return (self._read(keeper.ENDED) or {}).get("status")

    def send(self, name: str) -> None:
        """Signals the program alone, and only if its pid is still its own."""
        pid, expected = (self.started() or {}).get("program", (0, None))
        if not _is_alive(pid, expected):
            return
        number, handle = signal.Signals[f"SIG{name}"], _pin(pid)
        try:
            with suppress(ProcessLookupError):
                if _is_alive(pid, expected):
                    os.kill(pid, number) if handle is None else signal.pidfd_send_signal(handle, number)
        finally:
            if handle is not None:
                os.close(handle)

    def tail(self, name: str) -> str:
        try:
            with open(self.folder / name, "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
                return file.read(_TAIL_BYTES).decode(errors="replace")
        except FileNotFoundError:
            return ""

    def obituary(self, log: str) -> str:
        status = self.status()
        if status is None:
            how = "vanished, as when its host restarts"
        else:
            how = f"ended with status {status}" if status >= 0 else f"was ended by signal {-status}"
        last_words = self.tail(log).strip().rpartition("\n")[2]
        return f"{how}: {last_words}" if 0 < len(last_words) <= 1000 else how

    def _read(self, name: str) -> JsonMap | None:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except FileNotFoundError:
            return None


def _is_alive(pid: int, expected: str | None) -> bool:
    return expected is not None and keeper.fingerprint(pid) == expected


def _pin(pid: int) -> int | None:
    """Where the system has pidfds, one closes the gap between checking a pid and signalling it."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):
        return None


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)
