"""Runs a private PostgreSQL, with durable commits as in production."""

import os
import pwd
import re
import secrets
import shutil
import signal
import stat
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

_INSTALL_LOCATIONS = ("/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin")
_CONFIG = {
    "max_connections": "300",
    "shared_buffers": "256MB",
    "max_wal_size": "2GB",
    "jit": "off",
    # A statement's parameters may contain a template's hidden values, so they are never logged.
    "log_parameter_max_length": "0",
}


def system_binaries(version: int | None = None) -> Path | None:
    """Return the machine's folder of PostgreSQL programs, of `version` or any supported one, or None."""
    on_path = shutil.which("postgres")
    folders = [Path(on_path).resolve().parent] if on_path else []
    folders += [
        Path(found) for pattern in _INSTALL_LOCATIONS for found in sorted(glob(pattern), reverse=True)
    ]
    for folder in folders:
        found = _major_version(folder)
        if found == version or (version is None and found >= OLDEST_VERSION):
            return folder
    return None


def find_or_download_binaries(version: int | None = None) -> Path:
    """Return the machine's folder of PostgreSQL programs, or download them from conda-forge.

    Pass `version` for existing data, which only the major version that wrote it can open.
    """
    if folder := system_binaries(version):
        return folder
    wanted = version or FETCHED_VERSION
    advice = (
        f"install PostgreSQL {version or f'{OLDEST_VERSION} or later'} (on Debian: apt install postgresql)"
    )
    return from_conda_forge(f"postgresql-{wanted}", [f"postgresql={wanted}"], advice) / "bin"


def _major_version(folder: Path) -> int:
    """Return the major version of the server in a folder, or 0 if there is none that can be run."""
    if not os.access(folder / "initdb", os.X_OK):
        return 0
    try:
        output = subprocess.run(
            [folder / "postgres", "-V"], capture_output=True, text=True, cwd="/", **_server_user_options()
        ).stdout
    except OSError:
        return 0
    return int(match[0]) if (match := re.search(r"\d+", output)) else 0


def _server_user_options(data: Path | None = None) -> dict[str, Any]:
    """Return the `subprocess` options that choose the user that PostgreSQL runs as.

    PostgreSQL refuses to run as root. So for root, the user is the owner of `data`, else `postgres`, else
    `nobody`. Any other user needs no options.
    """
    if os.geteuid() != 0:
        return {}
    if data is not None and (status := data.stat()).st_uid != 0:
        return {"user": status.st_uid, "group": status.st_gid, "extra_groups": []}
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            return {"user": (entry := pwd.getpwnam(name)).pw_uid, "group": entry.pw_gid, "extra_groups": []}
    raise CommandError("PostgreSQL cannot run as root, and there is no user `postgres` or `nobody`: add one")


class Postgres(ChildProcess):
    """A PostgreSQL server with its data in `folder/postgres`.

    It listens on a Unix socket that only its owner can reach. Given a `port`, it also listens on loopback,
    with a password.
    """

    stop_signal = signal.SIGINT
    """PostgreSQL's fast shutdown, which does not wait for clients."""

    def __init__(
        self, folder: Path, port: int | None = None, config: Mapping[str, str] | None = None
    ) -> None:
        super().__init__("postgres-1", folder)  # The name of its log and process files, like a service's.
        self.data = folder / "postgres"
        self.port = port
        self._socket_folder_record = folder / "run" / "sockets"
        """A file that holds the path of the socket's folder."""
        self.config = {**_CONFIG, **(config or {})}

    def url(self, database: str = "postgres") -> str:
        """Return a database's URL through the Unix socket. Call this only after `launch`."""
        return (
            f"postgresql://{USER}@/{database}?host={quote(str(self._socket_folder))}&port={self.port or 5432}"
        )

    def tcp_url(self, database: str = "postgres") -> str:
        """Return a database's URL through the loopback port."""
        return f"postgresql://{USER}:{(self.data / 'password').read_text()}@127.0.0.1:{self.port}/{database}"

    def launch(self) -> None:
        if not self.data.exists():
            self._initialise()
        self.binaries = find_or_download_binaries(int((self.data / "PG_VERSION").read_text()))
        if os.geteuid() == 0 and self.data.stat().st_uid == 0:
            chown_to_postgres(self.data, *self.data.rglob("*"))
        self._socket_folder = self._ensure_socket_folder()
        config = self.config | {
            "listen_addresses": "127.0.0.1" if self.port else "",
            "port": str(self.port or 5432),
            "unix_socket_directories": f'"{self._socket_folder}"',
        }
        with _data_access(self.data) as (path, options):
            flags = [f"--{name}={value}" for name, value in config.items()]
            self._spawn([self.binaries / "postgres", "-D", path, *flags], **options)

    def is_ready(self) -> bool:
        with suppress(OSError):
            lines = (self.data / "postmaster.pid").read_text().splitlines()
            # The first line is the server's pid, and the eighth is its status.
            return len(lines) > 7 and lines[0] == str(self.pid) and lines[7].strip() == "ready"
        return False

    def stop(self) -> None:
        super().stop()
        with suppress(OSError):
            Path(self._socket_folder_record.read_text()).rmdir()

    def _initialise(self) -> None:
        """Run `initdb` in a temporary folder and rename it, so an interruption leaves no partial data."""
        binaries = find_or_download_binaries()
        temporary = self.folder / "postgres.new"
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(0o700, parents=True)
        password = secrets.token_hex(16)
        with _data_access(temporary) as (path, options), tempfile.NamedTemporaryFile("w", dir="/tmp") as file:
            print(password, file=file, flush=True)
            chown_to_postgres(temporary, Path(file.name))
            flags = ["--auth-local=trust", "--auth-host=scram-sha-256", "--encoding=UTF8", "--locale=C"]
            argv = [str(binaries / "initdb"), "-D", path, "-U", USER, f"--pwfile={file.name}", *flags]
            result = subprocess.run(argv, capture_output=True, text=True, **options)
        if result.returncode:
            raise CommandError(f"initdb failed in {temporary}:\n{result.stderr.strip()}")
        write_atomically(temporary / "password", password)
        chown_to_postgres(temporary / "password")
        temporary.rename(self.data)

    def _ensure_socket_folder(self) -> Path:
        """Return a private folder for the socket, reusing the last one if its owner and mode are intact.

        The folder is under /tmp, because a socket's path is limited to about 100 bytes.
        """
        record = self._socket_folder_record
        with suppress(OSError):
            status = (folder := Path(record.read_text())).lstat()
            if status.st_uid == self.data.stat().st_uid and status.st_mode == stat.S_IFDIR | 0o700:
                return folder
        folder = Path(tempfile.mkdtemp(prefix="stoker-", dir="/tmp"))
        os.chown(folder, self.data.stat().st_uid, -1)
        write_atomically(record, str(folder))
        return folder


def chown_to_postgres(*paths: Path) -> None:
    """Make the user that PostgreSQL runs as the owner of the files. Only root needs to."""
    if options := _server_user_options():
        for path in paths:
            os.chown(path, options["user"], options["group"], follow_symlinks=False)


@contextmanager
def _data_access(data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield a path by which the server's user reaches its data, and the `subprocess` options to use.

    That user may be unable to enter a parent folder, such as /root. An inherited descriptor gives access to
    the data folder and to nothing else.
    """
    options = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}, **_server_user_options(data)}
    if os.geteuid() != 0 or not Path("/proc/self/fd").exists():
        yield str(data), options
        return
    descriptor = os.open(data, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}", options | {"pass_fds": [descriptor]}
    finally:
        os.close(descriptor)
