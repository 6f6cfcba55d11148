"""The data folder of `stoker up`, and what other processes learn from it."""

import json
import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from stoker_cli.errors import CommandError
from stoker_cli.local.files import is_locked, open_lock, try_lock, wait_until, write_atomically, xdg_folder

STATE_VERSION = 1
PROJECT = "default"


class Endpoint(NamedTuple):
    url: str
    """Ends in `/v1/PROJECT`."""
    token: str

    @property
    def dashboard(self) -> str:
        """A browser keeps the fragment to itself, so the token reaches no log."""
        root, _, project = self.url.rpartition("/v1/")
        return f"{root}/dashboard/#token={self.token}&project={project}"


class Running(NamedTuple):
    pid: int
    endpoint: Endpoint
    transient: bool
    """It was started for `stack` commands, and ends with the last of them."""
    environ: dict[str, str]
    """Its settings."""


def new_key() -> str:
    return secrets.token_hex(32)


class DataFolder:
    def __init__(self, path: Path | None = None) -> None:
        chosen = path or os.environ.get("STOKER_DATA_DIR") or xdg_folder("XDG_DATA_HOME", ".local/share")
        self.path = Path(chosen).absolute()
        self.users_lock = self.path / "run" / "users.lock"
        self._owner_lock = self.path / "run" / "owner.lock"
        self._running = self.path / "run" / "running.json"
        self._state = self.path / "state.json"

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self._refuse_foreign_files()
            open_lock(self._owner_lock).close()
        except OSError as error:
            raise CommandError(f"cannot use {self.path} as the data folder: {error.strerror}") from None

    def _refuse_foreign_files(self) -> None:
        """The keys are written first. Without them, these are someone else's files, or unreadable."""
        found = [name for name in ("env", "kafka", "postgres", "postgres.new") if (self.path / name).exists()]
        if found and not self._state.exists():
            raise CommandError(
                f"{self._state} is missing, though `{found[0]}` is there. "
                "Restore it, for it holds the keys, or choose another data folder"
            )

    @property
    def owned(self) -> bool:
        return is_locked(self._owner_lock)

    @contextmanager
    def owning(self) -> Iterator[None]:
        self.create()
        with open_lock(self._owner_lock) as lock:
            # Whoever only looks at the lock holds it for an instant.
            if not wait_until(lambda: try_lock(lock), 1):
                raise CommandError(
                    f"Stoker already runs in {self.path}; stop it, or choose another --data-dir"
                )
            self.withdraw()
            try:
                yield
            finally:
                self.withdraw()

    def announce(self, endpoint: Endpoint, environ: dict[str, str], *, transient: bool) -> None:
        """Tells scripts and other commands that Stoker is ready."""
        write_atomically(self._running, json.dumps(Running(os.getpid(), endpoint, transient, environ)))
        variables = {"STOKER_URL": endpoint.url, "STOKER_TOKEN": endpoint.token}
        if kafka := environ["STOKER_KAFKA"]:
            variables["STOKER_KAFKA"] = kafka
        assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
        write_atomically(self.path / "env", f"{assignments}export {' '.join(variables)}\n")

    def withdraw(self) -> None:
        self._running.unlink(missing_ok=True)
        (self.path / "env").unlink(missing_ok=True)

    def running(self) -> Running | None:
        """The Stoker that is ready in this folder now."""
        with suppress(OSError, ValueError):
            pid, endpoint, transient, environ = json.loads(self._running.read_text())
            os.kill(pid, 0)
            if self.owned:
                return Running(pid, Endpoint(*endpoint), transient, environ)
        return None

    def load_state(self) -> dict[str, Any]:
        """The keys, which are made at the first start, and the token and port of the last one."""
        if not self._state.exists():
            self.save_state(
                {"version": STATE_VERSION, "encryption_keys": [new_key()], "signing_keys": [new_key()]}
            )
        try:
            state = json.loads(self._state.read_text())
            keys = [*state["encryption_keys"], *state["signing_keys"]]
            usable = state["version"] == STATE_VERSION and all(isinstance(key, str) for key in keys)
        except (ValueError, TypeError, KeyError):
            usable = False
        if not usable:
            raise CommandError(f"{self._state} is damaged, or was written by a newer Stoker")
        return dict(state)

    def save_state(self, state: dict[str, Any]) -> None:
        write_atomically(self._state, json.dumps(state, indent=2) + "\n", durable=True)
