"""The embedded mode, as a user meets it: the `stoker` command and nothing else."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from stoker_cli.local.processes import stop_leftovers
from tests.e2e.stories import EXAMPLES, ref
from tests.support.client import Client, template
from tests.support.commands import STOKER
from tests.support.local_types import end_local_programs
from tests.support.programs import program
from tests.support.provider import PLUGIN_PATH
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    yield folder
    end_local_programs(folder / "local")
    stop_leftovers(folder)


@pytest.fixture
def stoker(data):
    def run(*words):
        done = subprocess.run([*STOKER, *words, "--data-dir", data], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run


@contextmanager
def up(data):
    (data / "env").unlink(missing_ok=True)
    command = [*STOKER, "up", "--data-dir", data, "--port", "0", "--lease-seconds", "3"]
    with subprocess.Popen(command, env={**os.environ, "PYTHONPATH": PLUGIN_PATH}) as process:
        try:
            eventually(lambda: (data / "env").exists() or process.poll() is not None)
            given = dict(line.partition("=")[::2] for line in (data / "env").read_text().splitlines())
            with Client(given["STOKER_URL"], given["STOKER_TOKEN"]) as api:
                yield process, api
        finally:
            process.terminate()


def test_one_command_starts_the_web_cluster_and_it_outlives_the_command(stoker, data):
    program("haproxy")
    stoker("stack", "create", "web", "-t", EXAMPLES / "web-cluster/stack.yaml")

    with up(data):
        url = stoker("stack", "output", "web", "url")
        assert len({httpx.get(url, trust_env=False).text for _ in range(4)}) == 2
        stoker("stack", "delete", "web")
        with pytest.raises(httpx.ConnectError):
            httpx.get(url, trust_env=False)

        stoker("stack", "create", "hello", "-t", EXAMPLES / "hello.yaml", "-P", "name=you")
        greeting = Path(stoker("stack", "output", "hello", "file"))
        assert greeting.read_text().startswith("Hello, you!")
        stoker("stack", "delete", "hello")
    assert list((data / "local/stacks").iterdir()) == []


def test_a_killed_stoker_up_resumes_on_restart(data, provider):
    gate = provider.gate("create", "disk")
    with up(data) as (process, api):
        stack = api.create(
            template({"disk": provider.resource(), "server": provider.resource(uses=[ref("disk")])})
        )
        gate.wait()
        process.kill()

    with up(data) as (_, api):
        api.wait(stack, "CREATE_COMPLETE")
    assert provider.changes() == ["create disk", "create server"]
