"""The data folder of `stoker up`: its locks, its stored state, and the endpoint that it publishes."""

import json
import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict, cast

from stoker_cli.errors import CommandError
from stoker_cli.local.files import is_locked, open_lock, try_lock, wait_until, write_atomically, xdg_folder

STATE_VERSION = 1
PROJECT = "default"


class Endpoint(NamedTuple):
    """A project's API URL, and a token for it."""

    url: str
    """Ends in `/v1/PROJECT`."""
    token: str

    @property
    def dashboard(self) -> str:
        """The dashboard's URL. The token is in the fragment, which browsers do not send, so no log has it."""
        root, _, project = self.url.rpartition("/v1/")
        return f"{root}/dashboard/#token={self.token}&project={project}"


class RunningInstance(NamedTuple):
    """The Stoker that runs in a data folder. `run/running.json` stores the fields as a list, in order."""

    pid: int
    endpoint: Endpoint
    on_demand: bool
    """True for an embedded engine that a client command started, and that stops with the last command."""
    environ: dict[str, str]
    """The instance's settings, as environment variables."""


class FolderState(TypedDict):
    """The contents of `state.json`. The keys are generated at the first start, and never change."""

    version: int
    encryption_keys: list[str]
    signing_keys: list[str]
    token: NotRequired[str]
    """The admin token of the last start."""
    port: NotRequired[int]
    """The API's port at the last start."""


def new_key() -> str:
    """Return a new random key, for encryption or signing."""
    return secrets.token_hex(32)


class DataFolder:
    """A data folder: the given path, else `STOKER_DATA_DIR`, else `$XDG_DATA_HOME/stoker`."""

    def __init__(self, path: Path | None = None) -> None:
        chosen = path or os.environ.get("STOKER_DATA_DIR") or xdg_folder("XDG_DATA_HOME", ".local/share")
        self.path = Path(chosen).absolute()
        self.clients_lock = self.path / "run" / "users.lock"
        """Each client command holds a shared lock on this file while it needs the engine."""
        self._owner_lock = self.path / "run" / "owner.lock"
        """`stoker up` holds an exclusive lock on this file while it runs."""
        self._instance_file = self.path / "run" / "running.json"
        self._state_file = self.path / "state.json"

    def create(self) -> None:
        """Create the folder if it is missing, and check that Stoker can use it."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self._refuse_files_without_state()
            open_lock(self._owner_lock).close()
        except OSError as error:
            raise CommandError(f"cannot use {self.path} as the data folder: {error.strerror}") from None

    def _refuse_files_without_state(self) -> None:
        """Raise if the folder has Stoker's usual files but no `state.json`.

        `state.json` is written first. Without it, the other files belong to another program, or cannot be
        decrypted.
        """
        found = [name for name in ("env", "kafka", "postgres", "postgres.new") if (self.path / name).exists()]
        if found and not self._state_file.exists():
            raise CommandError(
                f"{self._state_file} is missing, though `{found[0]}` is there. "
                "Restore it, because it holds the keys, or choose another data folder"
            )

    @property
    def has_database(self) -> bool:
        """Whether an engine has ever run in the folder."""
        return (self.path / "postgres").exists()

    @property
    def has_owner(self) -> bool:
        """Whether a `stoker up` holds the folder, even one that is still starting or already stopping."""
        return is_locked(self._owner_lock)

    @contextmanager
    def ownership(self) -> Iterator[None]:
        """Own the folder for the `with` block, or raise if another `stoker up` does."""
        self.create()
        with open_lock(self._owner_lock) as lock:
            # Retry for a second, because `has_owner` in another process holds the lock briefly.
            if not wait_until(lambda: try_lock(lock), 1):
                raise CommandError(
                    f"Stoker already runs in {self.path}; stop it, or choose another --data-dir"
                )
            self.unpublish_endpoint()
            try:
                yield
            finally:
                self.unpublish_endpoint()

    def publish_endpoint(self, endpoint: Endpoint, environ: dict[str, str], *, on_demand: bool) -> None:
        """Write `run/running.json` and `env`, which tell commands and scripts that Stoker is ready."""
        instance = RunningInstance(os.getpid(), endpoint, on_demand, environ)
        write_atomically(self._instance_file, json.dumps(instance))
        variables = {"STOKER_URL": endpoint.url, "STOKER_TOKEN": endpoint.token}
        if kafka := environ["STOKER_KAFKA"]:
            variables["STOKER_KAFKA"] = kafka
        assignments = "".join(f"{name}={shlex.quote(value)}\n" for name, value in variables.items())
        write_atomically(self.path / "env", f"{assignments}export {' '.join(variables)}\n")

    def unpublish_endpoint(self) -> None:
        """Remove the files that `publish_endpoint` wrote."""
        self._instance_file.unlink(missing_ok=True)
        (self.path / "env").unlink(missing_ok=True)

    def running_instance(self) -> RunningInstance | None:
        """Return the Stoker that is ready in this folder, or None."""
        with suppress(OSError, ValueError):
            pid, endpoint, on_demand, environ = json.loads(self._instance_file.read_text())
            os.kill(pid, 0)  # Raises if there is no such process.
            if self.has_owner:
                return RunningInstance(pid, Endpoint(*endpoint), on_demand, environ)
        return None

    def load_state(self) -> FolderState:
        """Read `state.json`. If there is none, first write one with new keys."""
        if not self._state_file.exists():
            self.save_state(
                {"version": STATE_VERSION, "encryption_keys": [new_key()], "signing_keys": [new_key()]}
            )
        try:
            state = json.loads(self._state_file.read_text())
            keys = [*state["encryption_keys"], *state["signing_keys"]]
            usable = state["version"] == STATE_VERSION and all(isinstance(key, str) for key in keys)
        except (ValueError, TypeError, KeyError):
            usable = False
        if not usable:
            raise CommandError(f"{self._state_file} is damaged, or was written by a newer Stoker")
        return cast(FolderState, state)

    def save_state(self, state: FolderState) -> None:
        write_atomically(self._state_file, json.dumps(state, indent=2) + "\n", durable=True)
