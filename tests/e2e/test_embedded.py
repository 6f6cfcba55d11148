"""Tests the embedded mode through the `stoker` command alone."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from stoker_cli.local.processes import stop_leftovers
from tests.e2e.helpers import EXAMPLES, ref
from tests.support.client import Client, template
from tests.support.commands import STOKER
from tests.support.local_types import end_local_programs
from tests.support.programs import program
from tests.support.provider import PLUGIN_PATH
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    yield folder
    end_local_programs(folder / "local")
    stop_leftovers(folder)


@pytest.fixture
def stoker(data_dir):
    """A function that runs a `stoker` command on the data folder, and returns its output."""

    def run(*words):
        done = subprocess.run([*STOKER, *words, "--data-dir", data_dir], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run


@contextmanager
def stoker_up(data_dir):
    """Run `stoker up` during the block, and yield its process and a client."""
    (data_dir / "env").unlink(missing_ok=True)
    command = [*STOKER, "up", "--data-dir", data_dir, "--port", "0", "--lease-seconds", "3"]
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": PLUGIN_PATH}) as process:
        try:
            eventually(lambda: (data_dir / "env").exists() or process.poll() is not None)
            variables = dict(line.partition("=")[::2] for line in (data_dir / "env").read_text().splitlines())
            with Client(variables["STOKER_URL"], variables["STOKER_TOKEN"]) as api:
                yield process, api
        finally:
            process.terminate()


def test_one_command_starts_the_web_cluster_and_it_outlives_the_command(stoker, data_dir):
    program("haproxy")
    stoker("stack", "create", "web", "-t", EXAMPLES / "web-cluster/stack.yaml")

    with stoker_up(data_dir):
        url = stoker("stack", "output", "web", "url")
        assert len({httpx.get(url, trust_env=False).text for _ in range(4)}) == 2
        stoker("stack", "delete", "web")
        with pytest.raises(httpx.ConnectError):
            httpx.get(url, trust_env=False)

        stoker("stack", "create", "hello", "-t", EXAMPLES / "hello.yaml", "-P", "name=you")
        greeting = Path(stoker("stack", "output", "hello", "file"))
        assert greeting.read_text().startswith("Hello, you!")
        stoker("stack", "delete", "hello")
    assert list((data_dir / "local/stacks").iterdir()) == []


def test_a_killed_stoker_up_resumes_on_restart(data_dir, provider):
    gate = provider.gate("create", "disk")
    with stoker_up(data_dir) as (process, api):
        stack = api.create(
            template({"disk": provider.resource(), "server": provider.resource(uses=[ref("disk")])})
        )
        gate.wait()
        process.kill()

    with stoker_up(data_dir) as (_, api):
        api.wait(stack, "CREATE_COMPLETE")
    assert provider.changes() == ["create disk", "create server"]
