"""Runs the `stoker` command as a user does."""

import os
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
STOKER = [sys.executable, "-P", "-m", "stoker_cli"]


def run_stoker(*words, env=None, status=0):
    """Run `stoker` in a new process, and check its exit status and that it prints no traceback."""
    done = subprocess.run(
        [*STOKER, *map(str, words)], env={**os.environ, **(env or {})}, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done
