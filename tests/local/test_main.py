"""Tests the entry point of the `stoker` command: its help, its imports and its missing settings."""

import subprocess
import sys

import pytest

from stoker_cli.main import COMMANDS, main
from tests.support.commands import run_stoker


def test_help_imports_no_command_and_nothing_heavy():
    code = "import sys, stoker_cli.main as m; m.build_parser().format_help(); print(*sys.modules)"
    modules = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())

    assert {name for name in modules if name.startswith("stoker")} == {
        "stoker_cli",
        "stoker_cli.errors",
        "stoker_cli.main",
    }
    assert not modules & {"asyncio", "pydantic", "importlib.metadata"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as raised:
        main([*command.split(), "--help"])

    assert raised.value.code == 0
    assert f"usage: stoker {command}" in capsys.readouterr().out


def test_a_service_names_every_missing_setting():
    message = run_stoker("executor", status=1).stderr

    for name in ("DATABASE_URL", "KAFKA", "ENCRYPTION_KEYS", "SIGNING_KEYS"):
        assert f"STOKER_{name} (" in message
