"""Finds the external programs that some tests run."""

import os
import shutil

import pytest

from stoker_cli.errors import CommandError
from stoker_cli.local.downloads import from_conda_forge


def program(name, package=None):
    """Return a program's path. If the program is missing, skip the test or, under `.ci/run`, fail it."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or _missing(f"{name} is not installed (on Debian: apt install {package or name})")


def conda_program(name, package):
    """Like `program`, for a program that Debian lacks. It is fetched from conda-forge into Stoker's cache."""
    try:
        return str(from_conda_forge(package, [package], "install micromamba") / "bin" / name)
    except CommandError as error:
        return _missing(str(error))


def _missing(reason):
    (pytest.fail if os.environ.get("TEST_REQUIRE_PROGRAMS") else pytest.skip)(reason)
