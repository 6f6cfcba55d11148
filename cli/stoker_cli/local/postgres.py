"""A private PostgreSQL, with its durability left on."""

import os
import pwd
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from typing import Any
from urllib.parse import quote

from stoker_cli.errors import CommandError
from stoker_cli.local.downloads import from_conda_forge
from stoker_cli.local.files import write_atomically
from stoker_cli.local.processes import ChildProcess

OLDEST_VERSION = 14
FETCHED_VERSION = 17
USER = "stoker"

_USUAL_PLACES = ("/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql@*/bin")
_CONFIG = {
    "max_connections": "300",
    "shared_buffers": "256MB",
    "max_wal_size": "2GB",
    "jit": "off",
    # Parameters may hold what a template hides.
    "log_parameter_max_length": "0",
}


def system_binaries(version: int | None = None) -> Path | None:
    on_path = shutil.which("postgres")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += [Path(found) for pattern in _USUAL_PLACES for found in sorted(glob(pattern), reverse=True)]
    for folder in folders:
        found = _version_in(folder)
        if found == version or (version is None and found >= OLDEST_VERSION):
            return folder
    return None


def find_binaries(version: int | None = None) -> Path:
    """The system's, else conda-forge's. Existing data needs the major version that wrote it."""
    if folder := system_binaries(version):
        return folder
    wanted = version or FETCHED_VERSION
    otherwise = (
        f"install PostgreSQL {version or f'{OLDEST_VERSION} or later'} (on Debian: apt install postgresql)"
    )
    return from_conda_forge(f"postgresql-{wanted}", [f"postgresql={wanted}"], otherwise) / "bin"


def _version_in(folder: Path) -> int:
    """0 if it has no server that we could run."""
    if not os.access(folder / "initdb", os.X_OK):
        return 0
    try:
        said = subprocess.run(
            [folder / "postgres", "-V"], capture_output=True, text=True, cwd="/", **_account()
        ).stdout
    except OSError:
        return 0
    return int(match[0]) if (match := re.search(r"\d+", said)) else 0


def _account(data: Path | None = None) -> dict[str, Any]:
    """PostgreSQL refuses to be root, so for root it runs as its data's owner, `postgres` or `nobody`."""
    if os.geteuid() != 0:
        return {}
    if data is not None and (status := data.stat()).st_uid != 0:
        return {"user": status.st_uid, "group": status.st_gid, "extra_groups": []}
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return {"user": (entry := pwd.getpwnam(name)).pw_uid, "group": entry.pw_gid, "extra_groups": []}
    raise CommandError("PostgreSQL cannot run as root, and there is no user `postgres` or `nobody`: add one")


class Postgres(ChildProcess):
    """Keeps its data in `folder/postgres`.

    It listens on a socket that only its owner can reach and, given a `port`, also on loopback with a
    password.
    """

    stop_signal = signal.SIGINT
    """PostgreSQL's fast shutdown, which does not wait for clients."""

    def __init__(
        self, folder: Path, port: int | None = None, config: Mapping[str, str] | None = None
    ) -> None:
        super().__init__("postgres-1", folder)
        self.data = folder / "postgres"
        self.port = port
        self.config = {**_CONFIG, **(config or {})}

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}@/{database}?host={quote(str(self._sockets))}&port={self.port or 5432}"

    def tcp_url(self, database: str = "postgres") -> str:
        return f"postgresql://{USER}:{(self.data / 'password').read_text()}@127.0.0.1:{self.port}/{database}"

    def launch(self) -> None:
        if not self.data.exists():
            self._initialise()
        self.binaries = find_binaries(int((self.data / "PG_VERSION").read_text()))
        if os.geteuid() == 0 and self.data.stat().st_uid == 0:
            chown_to_postgres(self.data, *self.data.rglob("*"))
        self._sockets = self._socket_folder()
        config = self.config | {
            "listen_addresses": "127.0.0.1" if self.port else "",
            "port": str(self.port or 5432),
            "unix_socket_directories": f'"{self._sockets}"',
        }
        with _reachable(self.data) as (path, options):
            flags = [f"--{name}={value}" for name, value in config.items()]
            self._spawn([self.binaries / "postgres", "-D", path, *flags], **options)

    def is_ready(self) -> bool:
        with suppress(OSError):
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            return len(lines) > 7 and lines[0] == str(self.pid) and lines[7].strip() == "ready"
        return False

    def stop(self) -> None:
        super().stop()
        with suppress(OSError):
            Path((self.folder / "run" / "sockets").read_text()).rmdir()

    def _initialise(self) -> None:
        """In another folder first, so that an interrupted start leaves no half-made database."""
        binaries = find_binaries()
        draft = self.folder / "postgres.new"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(0o700, parents=True)
        password = secrets.token_hex(16)
        with _reachable(draft) as (path, options), tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
            print(password, file=file, flush=True)
            chown_to_postgres(draft, Path(file.name))
            flags = ["--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8", "--locale=C"]
            argv = [str(binaries / "initdb"), "-D", path, "-U", USER, f"--pwfile={file.name}", *flags]
            done = subprocess.run(argv, capture_output=True, text=True, **options)
        if done.returncode:
            raise CommandError(f"initdb failed in {draft}:\n{done.stderr.strip()}")
        write_atomically(draft / "password", password)
        chown_to_postgres(draft / "password")
        draft.rename(self.data)

    def _socket_folder(self) -> Path:
        """Under /tmp, because a socket's path holds about 100 bytes. It is kept while it is ours."""
        record = self.folder / "run" / "sockets"
        with suppress(OSError):
            status = (folder := Path(record.read_text())).lstat()
            if status.st_uid == self.data.stat().st_uid and status.st_mode == 0o40700:
                return folder
        folder = Path(tempfile.mkdtemp(prefix="stoker-", dir="/tmp"))
        os.chown(folder, self.data.stat().st_uid, -1)
        write_atomically(record, str(folder))
        return folder


def chown_to_postgres(*paths: Path) -> None:
    """Gives files to the user that PostgreSQL runs as."""
    if account := _account():
        for path in paths:
            os.chown(path, account["user"], account["group"], follow_symlinks=False)


@contextmanager
def _reachable(data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path by which the server's user reaches its data, and the options that start it as that user.

    That user may not be allowed through the folders above, such as /root. An inherited descriptor
    gives it its own folder, and opens nothing else.
    """
    options = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, **_account(data)}
    if os.geteuid() != 0 or not Path("/proc/self/fd").exists():
        yield str(data), options
        return
    descriptor = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}", options | {"pass_fds": [descriptor]}
    finally:
        os.close(descriptor)
