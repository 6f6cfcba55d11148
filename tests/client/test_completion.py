"""Tests the completion script in a real Bash."""

import shlex
import subprocess

import pytest

from tests.support.commands import run_stoker


@pytest.fixture(scope="module")
def bash_script():
    return run_stoker("completion", "bash").stdout


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("stoker sta", ["stack"]),
        ("stoker stack resource ab", ["abandon"]),
        ("stoker stack update shop --conv", ["--converge"]),
        ("stoker stack graph shop --format m", ["mermaid"]),
        ("stoker stack create shop -t sho", ["shop.yaml"]),
    ],
)
def test_bash_completes_commands_flags_choices_and_files(bash_script, tmp_path, line, offered):
    (tmp_path / "shop.yaml").touch()
    words = line.split()
    completion_request = f"""
        COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        COMP_LINE={shlex.quote(line)}; COMP_POINT={len(line)}
        $(complete -p stoker | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """

    done = subprocess.run(
        ["bash"], input=bash_script + completion_request, cwd=tmp_path, capture_output=True, text=True
    )

    assert done.stdout.split() == offered
