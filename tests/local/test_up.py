"""Tests `stoker up` and the embedded mode, as scripts and commands use them."""

import json
import os
import signal
import socket
import subprocess
import threading
from pathlib import Path

import psutil
import pytest

from stoker_cli.embedded import embedded_engine, running_endpoint
from stoker_cli.errors import CommandError
from stoker_cli.local.processes import free_port, is_running, stop_leftovers
from tests.support.bus import kcat
from tests.support.client import Client, template
from tests.support.commands import REPOSITORY, STOKER, run_stoker
from tests.support.waiting import eventually

SLOW_TEMPLATE = template(
    {"slow": {"type": "OS::Heat::TestResource", "properties": {"action_wait_secs": {"create": 2}}}}
)


class UpProcess:
    """A running `stoker up`."""

    def __init__(self, folder, *flags):
        self.folder = folder
        argv = [*STOKER, "up", "--data-dir", folder, "--port", str(free_port()), "--lease-seconds=2", *flags]
        self.process = subprocess.Popen(argv)

    def wait(self):
        """Wait until Stoker is ready, set `env` and `api` from its `env` file, and return self."""
        # A killed `stoker up` leaves its `env` file behind, so that file alone does not mean ready.
        eventually(
            lambda: (
                self.process.poll() is not None
                or (running_endpoint(self.folder) and (self.folder / "env").exists())
            )
        )
        shell = subprocess.run(
            ["sh", "-ec", '. "$0/env"; env', self.folder], capture_output=True, text=True, check=True
        )
        self.env = dict(
            line.split("=", 1) for line in shell.stdout.splitlines() if line.startswith("STOKER_")
        )
        self.api = Client(self.env["STOKER_URL"], self.env["STOKER_TOKEN"])
        return self

    def pid(self, name):
        """Return the pid of a server that `stoker up` started, such as `executor-1`."""
        return int((self.folder / "pids" / name).read_text())

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A data folder that all tests share, because creating a database is slow."""
    path = tmp_path_factory.mktemp("up") / "data folder"
    yield path
    stop_leftovers(path)


@pytest.fixture
def up(folder):
    """`up(*flags)` starts `stoker up` in the shared folder, until the test ends."""
    started = []

    def start(*flags):
        started.append(UpProcess(folder, *flags))
        return started[-1]

    yield start
    for each in started:
        each.process.terminate()
        each.process.wait()


def test_the_first_example_runs_with_no_server_and_leaves_none(folder):
    env = {"STOKER_DATA_DIR": str(folder)}
    run_stoker("stack", "create", "hello", "-t", REPOSITORY / "examples" / "hello.yaml", env=env)

    [greeting] = folder.rglob("greeting.txt")
    assert greeting.read_text().startswith("Hello, world!")
    assert not list((folder / "pids").iterdir())
    assert not running_endpoint(folder)


def test_a_killed_up_resumes_on_restart_and_stops_its_leftovers(up):
    first = up().wait()
    stack = first.api.create(SLOW_TEMPLATE)
    first.api.wait_resource(stack, "slow", "CREATE_IN_PROGRESS")
    leftovers = first.descendants()
    first.process.kill()
    first.process.wait()

    second = up().wait()

    assert second.env["STOKER_TOKEN"] == first.env["STOKER_TOKEN"]
    second.api.wait(stack, "CREATE_COMPLETE")
    eventually(lambda: not any(map(is_running, leftovers)))


def test_commands_use_a_running_up_and_a_second_up_is_refused(up, folder):
    running = up().wait()

    with embedded_engine(folder) as endpoint:
        assert endpoint.url == running.env["STOKER_URL"]
    token = run_stoker("token", "create", "default", "--data-dir", folder).stdout.strip()

    assert Client(endpoint.url, token).get("/stacks").status_code == 200
    assert "already runs" in run_stoker("up", "--data-dir", folder, "--port=0", status=1).stderr
    assert {path.stat().st_mode & 0o077 for path in (folder, folder / "env", folder / "state.json")} == {0}


def test_overlapping_commands_share_an_engine_that_ends_with_the_last(folder):
    entered, first_left = threading.Event(), threading.Event()
    answers = []

    def second_command():
        with embedded_engine(folder) as endpoint:
            entered.set()
            first_left.wait()
            answers.append(Client(*endpoint).get("/stacks").status_code)

    second = threading.Thread(target=second_command, daemon=True)
    with embedded_engine(folder):
        second.start()
        eventually(entered.is_set)
    first_left.set()
    second.join()

    assert answers == [200]
    assert not running_endpoint(folder)


def test_a_cluster_restarts_what_dies_and_sigterm_stops_it_all(up, folder):
    cluster = up("--cluster", "--executors", "2", "--partitions=2").wait()
    names = {"api-1", "planner-1", "executor-1", "executor-2", "reaper-1", "postgres-1", "kafka-1"}
    assert {path.name for path in (folder / "pids").iterdir()} == names

    killed = cluster.pid("executor-2")
    os.kill(killed, signal.SIGKILL)
    eventually(lambda: cluster.pid("executor-2") != killed)
    stack = cluster.api.create(template({"nothing": {"type": "OS::Heat::None"}}))
    cluster.api.wait(stack, "CREATE_COMPLETE")
    eventually(
        lambda: any(
            stack.endswith(record["key"]) for record in kcat(cluster.env["STOKER_KAFKA"], "stoker.events")
        )
    )

    descendants = cluster.descendants()
    cluster.process.terminate()

    assert cluster.process.wait() == 0
    eventually(lambda: not any(map(is_running, descendants)))
    assert not (folder / "env").exists()


def test_sigterm_during_the_start_leaves_no_server_running(up, folder):
    starting = up("--cluster")
    eventually((folder / "pids" / "postgres-1").exists)
    servers = [psutil.Process(starting.pid(name)) for name in ("kafka-1", "postgres-1")]

    starting.process.terminate()

    assert starting.process.wait() == 0
    assert not any(map(is_running, servers))


def test_a_taken_port_is_named_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run_stoker("up", "--data-dir", tmp_path, "--port", port, status=1)

    assert f"cannot listen on 127.0.0.1:{port}" in done.stderr
    assert not (tmp_path / "postgres").exists()


@pytest.mark.parametrize(
    "state", [None, "{", json.dumps({"version": 2, "encryption_keys": [], "signing_keys": []})]
)
def test_an_existing_database_is_refused_if_its_keys_are_missing_or_damaged(tmp_path, state):
    (tmp_path / "postgres").mkdir()
    if state:
        (tmp_path / "state.json").write_text(state)

    with pytest.raises(CommandError, match=r"state\.json is (missing|damaged)"), embedded_engine(tmp_path):
        pass


def test_a_folder_with_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "env").write_text("mine")

    assert "choose another data folder" in run_stoker("up", "--data-dir", tmp_path, status=1).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("env", "mine")]


def test_the_default_data_folder_follows_xdg():
    assert str(Path(os.environ["XDG_DATA_HOME"], "stoker")) in run_stoker("token", "list", status=1).stderr
