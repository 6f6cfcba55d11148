"""Fixtures that run the client's commands on one stack."""

import json
from pathlib import Path

import pytest

from tests.support.local_types import LocalFiles
from tests.support.servers import unique_name
from tests.support.shell import run_in_process


class StackCommands:
    """Runs `stoker stack` commands on the stack `name`, in this process, and checks their exit status."""

    def __init__(self):
        self.name = unique_name()

    def write(self, file, content):
        """Write text or JSON to a file in the current folder, and return the file's name."""
        Path(file).write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    def stack(self, verb, *words, status=0):
        """Run `stoker stack VERB NAME WORDS...`, and return its result."""
        result = run_in_process("stack", *verb.split(), self.name, *words)
        assert result.status == status, result.out + result.err
        return result

    def json(self, verb, *words, status=0):
        """Like `stack`, but return the parsed JSON output."""
        return json.loads(self.stack(verb, *words, "--format", "json", status=status).out)

    def create(self, template, *words, status=0):
        return self.stack("create", "-t", self.write("stack.yaml", template), *words, status=status)

    def update(self, template, *words, status=0):
        return self.stack("update", "-t", self.write("stack.yaml", template), *words, status=status)

    def connect(self, stoker, monkeypatch):
        """Point the commands at this Stoker."""
        monkeypatch.setenv("STOKER_URL", stoker.url)
        monkeypatch.setenv("STOKER_TOKEN", stoker.token)


@pytest.fixture
def offline_cli(tmp_path, monkeypatch):
    """Commands that run in a temporary folder, with no server configured."""
    monkeypatch.chdir(tmp_path)
    return StackCommands()


@pytest.fixture
def files(tmp_path):
    """Builds templates of local files in a temporary folder."""
    return LocalFiles(tmp_path / "site")


@pytest.fixture
def cli(offline_cli, stoker, monkeypatch):
    """Commands that run in a temporary folder, against the shared Stoker."""
    offline_cli.connect(stoker, monkeypatch)
    return offline_cli
