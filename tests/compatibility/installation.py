"""Runs one version of Stoker on a data folder, through the `stoker` command only.

The folder is always `WORK_FOLDER`, because the local types store absolute paths, also in encrypted blobs.
A lock makes test runs on one machine take turns.
"""

import fcntl
import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from stoker_cli.local.postgres import Postgres
from tests.support.client import Client
from tests.support.servers import sql
from tests.support.waiting import eventually

WORK_FOLDER = Path("/tmp/stoker-compatibility")
DATA_FOLDER = WORK_FOLDER / "data"
PUBLIC_URL = "http://stoker.invalid"
"""The start of every stored URL. `Installation.local_url` swaps it for the address of the running API."""

_SETTINGS = {
    "STOKER_PUBLIC_URL": PUBLIC_URL,
    "STOKER_KEEP_DELETED_DAYS": "100000",
    "STOKER_KEEP_HISTORY_DAYS": "100000",
    "STOKER_LOCAL_DIR": str(DATA_FOLDER / "local"),
}


@contextmanager
def empty_work_folder():
    """Lock and empty the work folder. Its logs stay afterwards, for reading after a failure."""
    with open(WORK_FOLDER.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(WORK_FOLDER, ignore_errors=True)
        DATA_FOLDER.mkdir(0o700, parents=True)
        yield


@contextmanager
def _reserved_port():
    """Yield a loopback port that refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def _free_port():
    with _reserved_port() as port:
        return port


class Installation:
    """The `stoker` command of one version, with the frozen plug-in and the stand-in cloud.

    `embedded()` runs everything. `database()` and `service()` run chosen parts, so that the work of the
    missing services stays in the tables.
    """

    def __init__(self, command, plugin_folder, cloud):
        self.command = [str(word) for word in command]
        self.cloud = cloud
        self.port = _free_port()
        self.root_url = f"http://127.0.0.1:{self.port}"
        self.database_url = None
        plugin = shutil.copytree(plugin_folder, WORK_FOLDER / "plugin")
        endpoints = {"network_endpoint_override": cloud.url, "block_storage_endpoint_override": cloud.url}
        clouds = WORK_FOLDER / "clouds.yaml"
        clouds.write_text(json.dumps({"clouds": {"stand-in": {"auth_type": "none", **endpoints}}}))
        self.environ = {
            name: value
            for name, value in os.environ.items()
            if name == "STOKER_CACHE_DIR" or not name.startswith(("STOKER_", "OS_"))
        } | {
            **_SETTINGS,
            "PYTHONPATH": str(plugin),
            "ACME_URL": f"{cloud.url}/acme",
            "OS_CLIENT_CONFIG_FILE": str(clouds),
            "OS_CLOUD": "stand-in",
            "no_proxy": "127.0.0.1",
        }

    @property
    def state(self):
        """The content of `state.json`."""
        return json.loads((DATA_FOLDER / "state.json").read_text())

    def client(self, token=None, project="default"):
        return Client(f"{self.root_url}/v1/{project}", token or self.state["token"])

    def local_url(self, signed_url):
        assert signed_url.startswith(f"{PUBLIC_URL}/"), signed_url
        return self.root_url + signed_url.removeprefix(PUBLIC_URL)

    def sql(self, statement):
        """Return the rows of a statement, from the database of `database()` or of `embedded()`."""
        if self.database_url:
            return sql(self.database_url, statement)
        port, socket_folder = (DATA_FOLDER / "postgres/postmaster.pid").read_text().splitlines()[3:5]
        return sql(f"postgresql://stoker@/postgres?host={socket_folder}&port={port}", statement)

    def run(self, *words, **variables):
        """Run a command that must succeed, and return what it printed."""
        done = subprocess.run(
            [*self.command, *words],
            env=self._variables() | variables,
            cwd=WORK_FOLDER,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def embedded(self, *flags):
        """Run `stoker up`, and yield the URL of its metrics."""
        monitor_port = _free_port()
        words = ["up", f"--data-dir={DATA_FOLDER}", f"--monitor-port={monitor_port}", *flags]
        (DATA_FOLDER / "env").unlink(missing_ok=True)
        with self._process(words, {}, is_ready=(DATA_FOLDER / "env").exists):
            yield f"http://127.0.0.1:{monitor_port}/metrics"

    @contextmanager
    def database(self):
        """Run the data folder's PostgreSQL alone, and yield the folder of its programs."""
        postgres = Postgres(DATA_FOLDER)
        try:
            postgres.start()
            self.database_url = postgres.url()
            yield postgres.binaries
        finally:
            self.database_url = None
            postgres.stop()

    @contextmanager
    def service(self, name, *flags):
        """Run one service on `database()`, and yield its process.

        Its Kafka address refuses connections, so the service finds its work in the tables.
        """
        with ExitStack() as undo:
            variables = {"STOKER_KAFKA": f"127.0.0.1:{undo.enter_context(_reserved_port())}"}
            is_ready = self._api_responds if name == "api" else lambda: True
            yield undo.enter_context(self._process([name, *flags], variables, is_ready))

    def _variables(self):
        if self.database_url is None:
            return self.environ | {"STOKER_DATA_DIR": str(DATA_FOLDER)}
        return self.environ | {
            "STOKER_DATABASE_URL": self.database_url,
            "STOKER_ENCRYPTION_KEYS": ",".join(self.state["encryption_keys"]),
            "STOKER_SIGNING_KEYS": ",".join(self.state["signing_keys"]),
        }

    def _api_responds(self):
        try:
            return httpx.get(f"{self.root_url}/v1", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    @contextmanager
    def _process(self, words, variables, is_ready):
        log = WORK_FOLDER / f"{words[0]}.log"
        with log.open("a") as output:
            process = subprocess.Popen(
                [*self.command, *words, f"--port={self.port}"],
                env=self._variables() | variables,
                cwd=WORK_FOLDER,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            eventually(lambda: process.poll() is not None or is_ready(), f"`stoker {words[0]}`; see {log}")
            assert process.poll() is None, log.read_text()
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
