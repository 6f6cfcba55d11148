"""Downloads programs that the machine lacks into a cache, once."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stoker_cli.errors import CommandError
from stoker_cli.local.files import locked, xdg_folder

_RATTLER_REQUIREMENT = "py-rattler>=0.28,<0.29"


def cache_folder() -> Path:
    """Return the cache's folder.

    Root's cache is outside root's home, because the user that PostgreSQL runs as cannot enter that home.
    """
    if chosen := os.environ.get("STOKER_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path("/var/cache/stoker") if os.geteuid() == 0 else xdg_folder("XDG_CACHE_HOME", ".cache")


def cached_download(name: str, fill: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, first calling `fill` on it unless an earlier call completed.

    A lock keeps concurrent processes apart, and an interrupted download starts again from an empty folder.
    """
    folder = cache_folder() / name
    complete_marker = folder / ".complete"
    if not complete_marker.exists():
        with locked(folder.with_name(f"{name}.lock")):
            if not complete_marker.exists():
                print(f"Fetching {name} into {folder}; this happens once.", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                complete_marker.touch()
    return folder


def from_conda_forge(name: str, packages: Sequence[str], advice: str) -> Path:
    """Install packages into the cache once, and return their prefix.

    If that fails, the error includes `advice`, which tells the user another way to get them.
    """

    def install(prefix: Path) -> None:
        try:
            _install(prefix, packages)
        except CommandError as error:
            raise CommandError(f"{name} is missing, and {error}\nTo continue, {advice}.") from None

    return cached_download(name, install)


def _install(prefix: Path, packages: Sequence[str]) -> None:
    """Install packages with a conda client if there is one, and otherwise with py-rattler through uv."""
    downloads = cache_folder() / "conda-packages"
    if conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge", f"--prefix={prefix}"]
        run_tool([conda, "create", *options, *packages], {"CONDA_PKGS_DIRS": str(downloads)})
    elif uv := shutil.which("uv"):
        options = [
            "--quiet",
            "--no-project",
            "--isolated",
            f"--python={sys.executable}",
            f"--with={_RATTLER_REQUIREMENT}",
        ]
        script = Path(__file__).with_name("conda_install.py")
        run_tool([uv, "run", *options, "python", "-P", script, prefix, downloads, *packages])
    else:
        raise CommandError("there is no uv, micromamba, mamba or conda on PATH to fetch it from conda-forge.")


def run_tool(
    argv: Sequence[str | Path], env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> None:
    """Run a program to its end, and raise `CommandError` with the end of its output if it fails."""
    result = subprocess.run(
        argv,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        umask=0o022,
    )
    if result.returncode:
        output = (result.stdout + result.stderr).decode(errors="replace").strip()[-2000:]
        raise CommandError(f"{Path(argv[0]).name} failed:\n{output}")
