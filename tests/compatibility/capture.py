"""Captures what a release stores and shows, as a fixture that every later version must open.

    uv run poe capture-release CHECKOUT tests/compatibility/releases/NAME

CHECKOUT is a checkout of the release with its `.venv`, or the `stoker` executable in that. The fixture:

    database.sql.xz  the database, with finished stacks and with work in flight (see scenarios.py)
    data.tar.xz      the data folder: `state.json`, `env` and the local types' folder
    cloud.json       the objects of the stand-in cloud; no real OpenStack takes part (see cloud.py)
    stacks.json      the stacks, the status in which each must end, and API tokens
    views.json.xz    what the API showed
    results.json     what the release itself made of the work in flight, after a restore
    surface.json.xz  the public surface (see surface.py)
    plugin/          a plug-in, which stays as it is

All keys and tokens in a fixture are throwaway test values. Stored times are edited (see blobs.py), and the
rest is as the release wrote it. Never capture a release again to make a test pass.
"""

import argparse
import json
import lzma
import os
import shutil
import signal
import socket
import subprocess
import tarfile
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.compatibility import surface, views
from tests.compatibility.blobs import Blobs, make_timeless
from tests.compatibility.cloud import Cloud
from tests.compatibility.fixture import FINISHING_FLAGS, read_json, restored, running_programs
from tests.compatibility.installation import DATA_FOLDER, Installation, empty_work_folder
from tests.compatibility.scenarios import Scenarios
from tests.support.commands import REPOSITORY
from tests.support.waiting import eventually

_FIRST_PLUGIN = Path(__file__).parent / "releases/a14ca22/plugin"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("release", type=Path, help="a checkout with a .venv, or its `stoker`")
    parser.add_argument("output", type=Path, help="the fixture's folder")
    args = parser.parse_args()
    executable = (args.release / ".venv/bin/stoker" if args.release.is_dir() else args.release).absolute()
    output = args.output.absolute()
    if not (output / "plugin").exists():
        shutil.copytree(_FIRST_PLUGIN, output / "plugin")
    capture_data(executable, output)
    capture_results(executable, output)
    capture_surface(executable, output)
    print(f"Wrote {output}")


def capture_data(executable, output):
    """Build the stacks with the release, and save the database, the data folder and the API's views."""
    with ExitStack() as undo:
        undo.enter_context(empty_work_folder())
        cloud = undo.enter_context(Cloud())
        undo.callback(_stop_programs)
        installation = Installation([executable], output / "plugin", cloud)
        with installation.embedded("--sweep-seconds=3600", "--lease-seconds=30"):
            scenarios = Scenarios(installation)
            scenarios.with_all_services()
            env_file = (DATA_FOLDER / "env").read_text()
        binaries = undo.enter_context(installation.database())
        with installation.service("api"):
            with installation.service("planner"):
                scenarios.without_executors()
            # The executor is killed, so its attempts keep a lease that the next reaper must end.
            with installation.service("executor", "--pools=acme", "--retry-seconds=30") as executor:
                scenarios.without_planners()
                executor.kill()
            scenarios.with_only_the_api()
            _write_json(output / "views.json.xz", views.record(scenarios.api))
        _let_command_end()
        blobs = Blobs(installation.database_url, installation.state["encryption_keys"][0])
        make_timeless(blobs)
        dump = _dump(binaries, installation.database_url)
        _check_contents(blobs, dump, executable)
        (output / "database.sql.xz").write_bytes(lzma.compress(dump.encode()))
        (DATA_FOLDER / "env").write_text(env_file)
        _save_data_folder(output / "data.tar.xz")
        _write_json(output / "cloud.json", list(cloud.objects.values()))
        manifest = {"stacks": scenarios.stacks, "expected": scenarios.expected, "tokens": scenarios.tokens}
        _write_json(output / "stacks.json", manifest)


def capture_results(executable, output):
    """Restore the new fixture, have the release finish its work, and save the results."""
    with restored(output, [executable]) as fixture:
        with fixture.installation.database():
            fixture.load_database()
        with fixture.installation.embedded(*FINISHING_FLAGS):
            fixture.finish_work()
            results = fixture.results()
    _write_json(output / "results.json", results)
    statuses = {name: result["status"] for name, result in results["stacks"].items()}
    assert not (wrong := views.losses(fixture.expected, statuses)), wrong


def capture_surface(executable, output):
    """Save the release's public surface."""
    described = surface.describe(
        checkout=executable.parents[2],
        python=executable.with_name("python"),
        command=[executable],
        plugin_folder=output / "plugin",
        defined_only=True,
    )
    _write_json(output / "surface.json.xz", described)


def _write_json(path, value):
    text = (json.dumps(value, indent=1) + "\n").encode()
    path.write_bytes(lzma.compress(text) if path.suffix == ".xz" else text)


def _let_command_end():
    """Let the slow local command end while no executor runs, as it could during an upgrade."""
    (runs,) = DATA_FOLDER.glob("local/stacks/*/runs.txt")
    runs.with_name("go").touch()
    eventually(lambda: all(record.parent.name != "create" for record in running_programs()), "the command")


def _stop_programs():
    """End the programs that the local types have started, which outlive the services."""
    for record in running_programs():
        with suppress(ProcessLookupError):
            os.kill(read_json(record)["program"][0], signal.SIGTERM)
    eventually(lambda: not running_programs(), "the local types' programs to end")


def _dump(binaries, database_url):
    """Return the database as plain SQL that needs no psql, and loads into any supported PostgreSQL."""
    flags = ["--no-owner", "--no-privileges", "--rows-per-insert=1000"]
    dump = subprocess.check_output([binaries / "pg_dump", *flags, database_url], text=True)
    skipped = ("\\restrict", "\\unrestrict", "-- Dumped", "SET transaction_timeout")
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith(skipped))


def _check_contents(blobs, dump, executable):
    """Check that every encrypted column has a value, and that nothing names this machine."""
    columns = blobs.by_column()
    assert all(columns.values()), f"No value in {[name for name, values in columns.items() if not values]}"
    text = dump + repr(columns)
    for private in (REPOSITORY, executable.parents[2], f"{Path.home()}/", f"{socket.gethostname()}:"):
        assert str(private) not in text, f"The database contains {private}"


def _save_data_folder(path):
    """Archive the data folder, without the identities of this machine's user and processes."""
    staged = DATA_FOLDER.with_name("staged")
    shutil.copytree(DATA_FOLDER / "local", staged / "local")
    for name in ("state.json", "env"):
        shutil.copy(DATA_FOLDER / name, staged)
    for record in staged.glob("local/runs/**/started"):
        started = read_json(record)
        record.write_text(
            json.dumps(started | {role: [started[role][0], "ended/0"] for role in ("program", "keeper")})
        )
    with tarfile.open(path, "w:xz") as archive:
        for item in sorted(staged.iterdir()):
            archive.add(item, item.name, filter=_without_owner)


def _without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    main()
