"""Outside programs that some tests run."""

import os
import shutil

import pytest

from stoker_cli.errors import CommandError
from stoker_cli.local.downloads import from_conda_forge


def program(name, package=None):
    """Its path. Without it the test is skipped, naming the fix; under `.ci/run` it fails."""
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or _missing(f"{name} is not installed (on Debian: apt install {package or name})")


def conda_program(name, package):
    """The same for a program that Debian lacks; it is fetched into Stoker's cache."""
    try:
        return str(from_conda_forge(package, [package], "install micromamba") / "bin" / name)
    except CommandError as error:
        return _missing(str(error))


def _missing(reason):
    (pytest.fail if os.environ.get("TEST_REQUIRE_PROGRAMS") else pytest.skip)(reason)
