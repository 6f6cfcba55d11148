"""Local processes and commands, run as real programs."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from stoker_resources.contract import ActionFailed, Gone
from stoker_resources.local.shim import fingerprint

PROCESS = "Stoker::Local::Process"
COMMAND = "Stoker::Local::Command"
SERVER = [sys.executable, "-m", "http.server", "%port%", "--bind", "127.0.0.1"]
SLEEP = ["sleep", "600"]
QUICK = {"settle": 0}


def python(code, *arguments):
    """Return a command that runs Python code, with common modules imported."""
    return [sys.executable, "-Ic", f"import json, os, signal, sys, time\n{code}", *map(str, arguments)]


async def wait_until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


async def test_a_process_is_complete_once_it_serves_and_gone_once_deleted(stack):
    resource = await stack.add(PROCESS, command=SERVER, port=0, ready={"path": "/", "timeout": 60})
    assert httpx.get(resource.attributes["url"], trust_env=False).status_code == 200
    await resource.run("delete")
    assert fingerprint(resource.attributes["pid"]) is None
    assert await resource.find() == []


async def test_attempts_that_race_start_one_program(stack, tmp_path):
    starts = tmp_path / "starts"
    resource = stack.define(COMMAND, create=python("open(sys.argv[1], 'a').write('x')", starts))
    await asyncio.gather(resource.start("create"), *(resource.retry() for _ in range(4)))
    await resource.finish()
    await resource.retry()
    await resource.finish()
    assert starts.read_text() == "x"
    assert await resource.find() == [resource.id]


async def test_a_process_that_exits_fails_with_its_last_line_of_output(stack):
    with pytest.raises(ActionFailed, match="ended with status 1: no licence"):
        await stack.add(PROCESS, command=python("sys.exit('no licence')"), port=0)


async def test_a_process_that_never_listens_fails_and_can_be_deleted(stack):
    resource = stack.define(PROCESS, command=SLEEP, port=0, ready={"timeout": 0.1})
    with pytest.raises(ActionFailed, match="not ready after"):
        await resource.run("create")
    pid = (await resource.run("read")).attributes["pid"]
    await resource.run("delete")
    assert fingerprint(pid) is None


async def test_another_programs_port_is_not_taken_for_readiness(stack):
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        pytest.raises(ActionFailed, match="cannot be used"),
    ):
        await stack.add(PROCESS, command=SLEEP, port=other.getsockname()[1])


async def test_a_reused_pid_is_neither_taken_for_the_process_nor_signalled(stack):
    resource = await stack.add(PROCESS, command=SLEEP, ready=QUICK)
    record = Path(resource.attributes["log"]).with_name("started")
    started = json.loads(record.read_text())
    await asyncio.sleep(0.05)  # Start times count in hundredths of a second.
    for role in ("keeper", "program"):
        os.kill(started[role][0], signal.SIGKILL)
    with subprocess.Popen(SLEEP) as unrelated:
        try:
            record.write_text(
                json.dumps({**started, **{r: [unrelated.pid, started[r][1]] for r in ("keeper", "program")}})
            )
            with pytest.raises(Gone, match="vanished"):
                await resource.run("read")
            await resource.run("delete")
        finally:
            unrelated.send_signal(signal.SIGUSR1)
    assert unrelated.returncode == -signal.SIGUSR1


async def test_a_process_that_ignores_its_stop_signal_is_killed_but_its_children_are_not(stack, tmp_path):
    child = tmp_path / "child"
    code = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if pid := os.fork():
    open(sys.argv[1], 'w').write(str(pid))
time.sleep(600)"""
    resource = await stack.add(PROCESS, command=python(code, child), ready=QUICK, stop_timeout=0.1)
    await wait_until(lambda: child.exists() and child.read_text())
    await resource.run("delete")
    assert fingerprint(resource.attributes["pid"]) is None
    assert fingerprint(int(child.read_text())) is not None
    os.kill(int(child.read_text()), signal.SIGKILL)


async def test_only_a_change_of_reload_on_sends_the_reload_signal(stack):
    code = "signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b'!')); os.write(1, b'up'); time.sleep(600)"
    resource = await stack.add(PROCESS, command=python(code), ready=QUICK, reload_signal="USR1", reload_on=1)
    log = Path(resource.attributes["log"])
    await wait_until(lambda: log.read_text() == "up")
    await resource.run("update", stop_timeout=5)
    await resource.run("update", reload_on=2)
    await wait_until(lambda: log.read_text() != "up")
    assert log.read_text() == "up!"


async def test_arguments_reach_the_program_as_they_are_and_the_executors_secrets_do_not(stack, monkeypatch):
    monkeypatch.setenv("STOKER_DATABASE_URL", "secret")
    words = ["$HOME", "; echo `id`", "a b", "*", ""]
    code = "print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    resource = await stack.add(COMMAND, create=python(code, *words), environment={"LIST": [1], "N": 2})
    arguments, environment = json.loads(resource.attributes["stdout"])
    assert arguments == words
    assert (environment["LIST"], environment["N"]) == ("[1]", "2")
    assert "secret" not in environment.values()


async def test_outputs_that_are_too_large_for_a_variable_are_passed_in_a_file(stack, tmp_path):
    write = python("json.dump({'big': 'x' * 200_000}, open(os.environ['STOKER_OUTPUTS'], 'w'))")
    copy = "open(sys.argv[1], 'w').write(open(os.environ['STOKER_PREVIOUS_OUTPUTS_FILE']).read())"
    resource = await stack.add(COMMAND, create=write, delete=python(copy, tmp_path / "seen"))
    await resource.run("delete")
    assert json.loads((tmp_path / "seen").read_text()) == {"big": "x" * 200_000}


async def test_later_commands_see_the_outputs_of_earlier_ones(stack, tmp_path):
    write = (
        "json.dump({os.environ['STOKER_ACTION']: os.environ['N']}, open(os.environ['STOKER_OUTPUTS'], 'w'))"
    )
    report = python("open(sys.argv[1], 'w').write(os.environ['STOKER_PREVIOUS_OUTPUTS'])", tmp_path / "seen")
    resource = await stack.add(
        COMMAND, create=python(write), update=python(write), delete=report, environment={"N": 1}
    )
    await resource.run("update", environment={"N": 2})
    await resource.run("delete")
    assert json.loads((tmp_path / "seen").read_text()) == {"CREATE": "1", "UPDATE": "2"}
    assert await resource.find() == []


@pytest.mark.parametrize(
    ("properties", "reason"),
    [
        ({"create": ["no-such-program"]}, "cannot run 'no-such-program'"),
        ({"create": python("sys.exit('disk full')")}, "status 1: disk full"),
        ({"create": SLEEP, "timeout": 0.1}, "stopped after 0.1 s"),
        ({"create": SLEEP, "directory": "absent"}, "no directory .*absent"),
        ({"create": python("open(os.environ['STOKER_OUTPUTS'], 'w').write('{')")}, "not JSON"),
    ],
)
async def test_a_failed_command_says_why(stack, properties, reason):
    with pytest.raises(ActionFailed, match=reason):
        await stack.add(COMMAND, **properties)


async def test_a_cancel_ends_the_command(stack):
    resource = stack.define(COMMAND, create=SLEEP)
    await resource.start("create")
    await resource.cancel()
    with pytest.raises(ActionFailed, match="signal 15"):
        await resource.finish()


async def test_an_adopted_id_cannot_name_a_path(stack):
    resource = stack.define(PROCESS, command=SLEEP)
    resource.call.physical_id = "../claims"
    with pytest.raises(Gone, match="not the id"):
        await resource.run("delete")


async def test_a_create_that_could_not_start_leaves_nothing_to_delete(stack):
    resource = stack.define(COMMAND, create=["true"], delete=["true"], directory="absent")
    with pytest.raises(ActionFailed):
        await resource.run("create")
    assert await resource.find() == []


async def test_a_signal_that_the_executor_ignores_still_reaches_the_program(stack):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        resource = await stack.add(PROCESS, command=SLEEP, ready=QUICK)
    finally:
        signal.signal(signal.SIGHUP, before)
    with pytest.raises(ActionFailed, match=r"signal 1$"):
        await resource.run("update", reload_on=1, ready={"settle": 60})
