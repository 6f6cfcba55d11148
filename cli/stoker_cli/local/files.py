"""Files through which processes on one machine agree: locks, logs, and whole-or-nothing writes."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

LOG_BYTES = 64 * 1024 * 1024


def xdg_folder(variable: str, fallback: str) -> Path:
    """The XDG specification has a relative path ignored."""
    base = Path(os.environ.get(variable, ""))
    return (base if base.is_absolute() else Path.home() / fallback) / "stoker"


def write_atomically(path: Path, text: str, *, durable: bool = False) -> None:
    """Only the owner can read the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    with open(draft, "w", opener=_private) as file:
        file.write(text)
        if durable:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)


def open_lock(path: Path) -> BinaryIO:
    """Closing the file, or the death of the process, releases its lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return open(path, "ab+", opener=_private)


def try_lock(file: BinaryIO, kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Whether someone holds it exclusively."""
    try:
        with path.open("rb") as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: Path, kind: int = fcntl.LOCK_EX) -> Iterator[BinaryIO]:
    with open_lock(path) as file:
        fcntl.flock(file, kind)
        yield file


def open_log(path: Path) -> BinaryIO:
    """For appending. A long log is first moved to `NAME.old`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.stat().st_size > LOG_BYTES:
        path.replace(path.with_suffix(".old"))
    return open(path, "ab", opener=_private)


def log_tail(path: Path, after: int = 0, lines: int = 12) -> str:
    with path.open("rb") as file:
        file.seek(max(after, path.stat().st_size - 16_384))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Looks often at first, since most waits are short, and then less often."""
    started = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - started) > seconds:
            return False
        time.sleep(min(0.2, 0.005 + waited / 50))
    return True


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
