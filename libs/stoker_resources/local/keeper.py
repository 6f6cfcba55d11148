"""Starts one program, outlives the executor that asked, and writes down how the program ended.

It runs as a script with a run's folder as its argument and the request as JSON on standard input, and
imports nothing of Stoker. The program is held back until the file `started` names it. Only one keeper
can make that file, so however many attempts ask, the program runs once, and never unrecorded.
"""

import json
import os
import signal
import sys
from typing import Any, NoReturn

STARTED = "started"
ENDED = "ended"
FORMAT = 1


def fingerprint(pid: int) -> str | None:
    """Tells a live process from every other that had or will have its pid. None if it has ended."""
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
    """Makes the file whole or not at all; False if it was there already."""
    draft = f"{path}.{os.urandom(6).hex()}"
    with open(draft, "w") as file:
        json.dump({"format": FORMAT, **body}, file)
        file.flush()
        os.fsync(file.fileno())
    try:
        os.link(draft, path)
    except FileExistsError:
        return False
    finally:
        os.unlink(draft)
    return True


def _reset_signals() -> None:
    """What Python, nohup or a shell made the executor ignore or block would otherwise pass to the program."""
    for number in signal.Signals:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _become(request: dict[str, Any], folder: str, go: int) -> NoReturn:
    try:
        if os.read(go, 1):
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


def _keep(request: dict[str, Any], folder: str) -> None:
    wait, go = os.pipe()
    program = os.fork()
    if program == 0:
        os.close(go)
        _become(request, folder, wait)
    processes = {"program": program, "keeper": os.getpid()}
    known = {role: [pid, fingerprint(pid)] for role, pid in processes.items()}
    won = record_once(os.path.join(folder, STARTED), {**request["note"], **known})
    if won:
        os.write(go, b"!")
    os.close(go)
    # The executor reads these streams to their end, which tells it that `started` is there.
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    _, status = os.waitpid(program, 0)
    if won:
        record_once(os.path.join(folder, ENDED), {"status": os.waitstatus_to_exitcode(status)})


if __name__ == "__main__":
    _request = json.load(sys.stdin)
    if os.fork() == 0:
        _keep(_request, sys.argv[1])
