"""The shim: a small parent process that starts one program, outlives the executor, and records the exit
status.

It runs as a script, with a run's folder as its argument and a `ShimRequest` as JSON on standard input. It
imports nothing of Stoker, so it writes the files that `records.py` describes with the standard library.

The program starts only after the file `started` names it, and only one shim can create that file. So the
program runs once however many attempts ask for it, and never runs unrecorded.
"""

import json
import os
import signal
import sys
from typing import Any, NoReturn, TypedDict

STARTED = "started"
ENDED = "ended"
FORMAT = 1


class ShimRequest(TypedDict):
    """What the executor sends on standard input. It is not stored."""

    command: list[str]
    directory: str
    environment: dict[str, str]
    stdout: str
    """The name of the file in the run's folder that takes standard output."""
    stderr: str
    start_fields: dict[str, Any]
    """More fields for the file `started`."""


def fingerprint(pid: int) -> str | None:
    """Return a value that tells a live process from any other with the same pid, or None if it has ended."""
    if not os.path.exists("/proc/self/stat"):
        return _portable_fingerprint(pid)
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat, open("/proc/sys/kernel/random/boot_id") as boot:
            fields = stat.read().rpartition(b")")[2].split()
            return None if fields[0] in b"ZX" else f"{boot.read().strip()}/{int(fields[19])}"
    except (FileNotFoundError, ProcessLookupError):
        return None


def _portable_fingerprint(pid: int) -> str | None:
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else repr(process.create_time())
    except psutil.Error:
        return None


def record_once(path: str, body: dict[str, Any]) -> bool:
    """Create a JSON file atomically. Return False, and change nothing, if the file exists."""
    temporary = f"{path}.{os.urandom(6).hex()}"
    with open(temporary, "w") as file:
        json.dump({"format": FORMAT, **body}, file)
        file.flush()
        os.fsync(file.fileno())
    try:
        os.link(temporary, path)
    except FileExistsError:
        return False
    finally:
        os.unlink(temporary)
    return True


def _reset_signals() -> None:
    """Restore default signal handling, so that the program does not inherit what the executor ignores or
    blocks.
    """
    for number in signal.Signals:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _exec_program(request: ShimRequest, folder: str, wait_fd: int) -> NoReturn:
    """Wait for the shim's byte on `wait_fd`, and then execute the program.

    Exit if the pipe is closed instead.
    """
    try:
        if os.read(wait_fd, 1):
            for stream, name in enumerate((request["stdout"], request["stderr"]), start=1):
                flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                os.dup2(os.open(os.path.join(folder, name), flags, 0o600), stream)
            _reset_signals()
            os.chdir(request["directory"])
            os.execvpe(request["command"][0], request["command"], request["environment"])
    except (OSError, ValueError) as error:
        os.write(2, f"cannot run {request['command'][0]!r}: {getattr(error, 'strerror', error)}\n".encode())
    finally:
        os._exit(127)


def _start_and_wait(request: ShimRequest, folder: str) -> None:
    """Fork the program, let it run if this shim is the first to record it, and record its exit status."""
    wait_fd, release_fd = os.pipe()
    program = os.fork()
    if program == 0:
        os.close(release_fd)
        _exec_program(request, folder, wait_fd)
    processes = {"program": program, "keeper": os.getpid()}  # The stored names of `StartRecord`.
    identities = {role: [pid, fingerprint(pid)] for role, pid in processes.items()}
    is_first = record_once(os.path.join(folder, STARTED), {**request["start_fields"], **identities})
    if is_first:
        os.write(release_fd, b"!")
    os.close(release_fd)
    # The executor reads these streams to their end, and then knows that `started` exists.
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    _, status = os.waitpid(program, 0)
    if is_first:
        record_once(os.path.join(folder, ENDED), {"status": os.waitstatus_to_exitcode(status)})


if __name__ == "__main__":
    _request = json.load(sys.stdin)
    if os.fork() == 0:
        _start_and_wait(_request, sys.argv[1])
