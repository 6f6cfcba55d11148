import json
from pathlib import Path

import pytest

from tests.support.servers import unique_name
from tests.support.shell import run_in_process


class Shell:
    """Commands about one stack, in a folder of their own."""

    def __init__(self):
        self.name = unique_name()

    def write(self, file, content):
        Path(file).write_text(content if isinstance(content, str) else json.dumps(content))
        return file

    def stack(self, verb, *words, status=0):
        result = run_in_process("stack", *verb.split(), self.name, *words)
        assert result.status == status, result.out + result.err
        return result

    def json(self, verb, *words, status=0):
        return json.loads(self.stack(verb, *words, "--format", "json", status=status).out)

    def create(self, template, *words, status=0):
        return self.stack("create", "-t", self.write("stack.yaml", template), *words, status=status)

    def update(self, template, *words, status=0):
        return self.stack("update", "-t", self.write("stack.yaml", template), *words, status=status)

    def use(self, stoker, monkeypatch):
        monkeypatch.setenv("STOKER_URL", stoker.url)
        monkeypatch.setenv("STOKER_TOKEN", stoker.token)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """With no server configured."""
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def shell(offline, stoker, monkeypatch):
    offline.use(stoker, monkeypatch)
    return offline
