"""What a background read of the built-in types reports, and that an update with `converge` repairs it."""

import errno
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from stoker_resources.contract import ActionFailed, Gone
from stoker_resources.local.runs import Run, runs_folder
from tests.resources.test_local_paths import DIRECTORY, FILE
from tests.resources.test_local_programs import PROCESS, QUICK, SERVER, SLEEP
from tests.support.waiting import eventually_async


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, lambda path: path.write_bytes(b"\xff" * 100_000), lambda path: path.chmod(0o666)],
    ids=["deleted", "edited", "mode"],
)
async def test_a_file_is_repaired(stack, damage):
    file = await stack.add(FILE, path="note.txt", content="one", mode=0o600)
    path, digest = Path(file.id), file.attributes["sha256"]
    assert await file.drift() == {}

    damage(path)
    file = await file.repair()

    assert (path.read_text(), path.stat().st_mode & 0o777) == ("one", 0o600)
    assert (await file.drift(), file.attributes["sha256"]) == ({}, digest)
    await file.run("delete")
    assert not path.exists()


@pytest.mark.parametrize("fixed_port", [False, True])
async def test_a_killed_process_starts_again(stack, fixed_port):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1] if fixed_port else 0
    old = await stack.add(PROCESS, command=SERVER, port=port, ready={"path": "/", "timeout": 60})
    assert await old.drift() == {}

    os.kill(old.attributes["pid"], signal.SIGKILL)
    await eventually_async(lambda: not Run(runs_folder(old.call)).is_running())
    with pytest.raises(Gone, match="signal 9"):
        await old.drift()
    new = await old.repair()

    assert new.attributes["pid"] != old.attributes["pid"]
    socket.create_connection(("127.0.0.1", new.attributes["port"])).close()
    assert await new.drift() == {}


@pytest.mark.parametrize("type", [FILE, DIRECTORY])
@pytest.mark.parametrize("number", [errno.EACCES, errno.EIO, errno.ESTALE])
async def test_a_path_in_an_unreadable_folder_is_not_gone(stack, tmp_path, monkeypatch, type, number):
    resource = await stack.add(type, path=str(tmp_path / "it"))

    def failing(real):  # Permissions would not stop a test that runs as root.
        def call(path, **options):
            if str(path) == resource.id:
                raise OSError(number, os.strerror(number), str(path))
            return real(path, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", failing(os.stat))
        patch.setattr(os, "lstat", failing(os.lstat))
        for verb in ("read", "delete"):
            with pytest.raises(ActionFailed, match=os.strerror(number)):
                await resource.run(verb)
    assert await resource.find() == [resource.id]


async def test_with_another_state_folder_a_read_fails_and_creates_nothing(stack, tmp_path, monkeypatch):
    file = await stack.add(FILE, path="note.txt")
    process = await stack.add(PROCESS, command=SLEEP, ready=QUICK)
    shutil.rmtree(Path(file.id).parent)
    monkeypatch.setenv("STOKER_LOCAL_DIR", str(tmp_path / "other"))

    for resource in (file, process):
        with pytest.raises(ActionFailed, match="no record"):
            await resource.drift()
        with pytest.raises(Gone):  # A user's update can still recover from the loss of the folder.
            await resource.run("read")
    assert not (tmp_path / "other").exists()


async def test_the_folder_of_runs_is_private(stack, tmp_path):
    await stack.add("Stoker::Local::Command", create=["true"])
    assert {(tmp_path / "state" / name).stat().st_mode & 0o777 for name in ("runs", "stacks")} == {0o700}
