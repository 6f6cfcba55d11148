"""The folder on this host in which the local types keep what every executor here must be able to find."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stoker_resources.contract import Call


def folder(name: str) -> Path:
    default = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stoker/local"
    path = Path(os.environ.get("STOKER_LOCAL_DIR") or default).absolute() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextmanager
def locked() -> Iterator[None]:
    """Keeps out every other thread and executor on the host."""
    with open(folder("claims") / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def stack_folder(call: Call) -> Path:
    """Where relative paths lead. A whole tree of stacks shares one."""
    return folder("stacks").resolve() / call.root_id


def locate(call: Call, path: str) -> Path:
    """Links in the parents are resolved, so that one place has one name. The last part is never followed."""
    whole = stack_folder(call) / os.path.expanduser(path)
    return Path(os.path.realpath(whole.parent)) / whole.name


def enter(call: Call) -> None:
    """Makes the stack's folder, and counts this resource among its users. Needs `locked`."""
    users = folder("users") / call.root_id
    users.mkdir(exist_ok=True)
    (users / call.token).touch()
    stack_folder(call).mkdir(exist_ok=True)


def leave(call: Call) -> None:
    """The last user removes the stack's folder, unless something was left in it. Needs `locked`."""
    users = folder("users") / call.root_id
    (users / call.token).unlink(missing_ok=True)
    with suppress(OSError):
        users.rmdir()
        stack_folder(call).rmdir()


def write_atomically(path: Path, data: bytes, mode: int, *, scratch: str, overwrite: bool = True) -> None:
    """`scratch` is the same in each attempt, so a retry clears away what a crash left."""
    draft = draft_of(path, scratch)
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        (os.replace if overwrite else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def draft_of(path: Path, scratch: str) -> Path:
    return path.with_name(f".stoker-{scratch}")
