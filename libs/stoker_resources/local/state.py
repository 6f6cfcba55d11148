"""The local types' folder, which all executors on a host share.

Its subfolders are a stored format: `claims` has the owners of paths, `runs` the programs, `stacks` a working
folder for each root stack, and `users` a file for each resource that uses such a working folder.
"""

import os
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from stoker_resources.contract import Call
from stoker_resources.local.lock import check_lock, hold_lock, lock_was_lost


def folder_path(name: str) -> Path:
    """Return the path of the subfolder `name`, which may not exist."""
    default = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stoker/local"
    return Path(os.environ.get("STOKER_LOCAL_DIR") or default).absolute() / name


def folder(name: str) -> Path:
    """Return the subfolder `name`, and create it if it is missing."""
    path = folder_path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def locked() -> AbstractContextManager[None]:
    """Hold the lock that excludes every other thread and executor on the host."""
    return hold_lock(folder("claims") / "lock")


def stack_folder(call: Call) -> Path:
    """Return the folder in which relative paths start. A whole tree of stacks shares one."""
    return folder_path("stacks").resolve() / call.root_id


def resolve_path(call: Call, path: str) -> Path:
    """Return the absolute form of a path.

    Links in the parents are resolved, so that one place has one name. The last part is never followed.
    """
    joined = stack_folder(call) / os.path.expanduser(path)
    return Path(os.path.realpath(joined.parent)) / joined.name


def acquire_stack_folder(call: Call) -> None:
    """Create the stack's folder, and record that this resource uses it. Call this under `locked`."""
    references = folder("users") / call.root_id
    references.mkdir(exist_ok=True)
    (references / call.token).touch()
    (folder("stacks") / call.root_id).mkdir(exist_ok=True)


def release_stack_folder(call: Call) -> None:
    """Record that this resource no longer uses the stack's folder.

    The last resource removes the folder, if it is empty. Call this under `locked`.
    """
    check_lock()
    references = folder("users") / call.root_id
    (references / call.token).unlink(missing_ok=True)
    with suppress(OSError):
        references.rmdir()
        stack_folder(call).rmdir()


def write_atomically(
    path: Path, data: bytes, mode: int, *, temporary_id: str, overwrite: bool = True
) -> None:
    """Write a file completely or not at all.

    `temporary_id` must be the same in each attempt, so that a retry removes the temporary file that a crash
    left.
    """
    check_lock()
    temporary = temporary_path(path, temporary_id)
    temporary.unlink(missing_ok=True)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        check_lock()
        (os.replace if overwrite else os.link)(temporary, path)
    finally:
        if not lock_was_lost():  # The lock's new holder may be writing the same temporary file.
            temporary.unlink(missing_ok=True)


def temporary_path(path: Path, temporary_id: str) -> Path:
    """Return the path of the temporary file that is written beside `path`."""
    return path.with_name(f".stoker-{temporary_id}")
