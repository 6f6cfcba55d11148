"""Tests the command on a terminal, under Ctrl-C and server restarts, and `stoker doctor`."""

import json
import os
import signal

from stoker_cli.embedded import embedded_engine, running_endpoint
from stoker_cli.local.data_folder import DataFolder
from stoker_cli.local.processes import free_port
from tests.support.client import template
from tests.support.shell import TerminalProcess, fake_resource, hook_environment, run_in_process
from tests.support.waiting import eventually

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def start_paused_create(cli):
    """Start a create on a terminal. Its one resource, `gate`, pauses at a hook."""
    stack = cli.write("stack.yaml", template({"gate": fake_resource()}))
    return TerminalProcess(
        "stack", "create", cli.name, "-t", stack, "-e", cli.write("pause.yaml", hook_environment("gate"))
    )


def test_ctrl_c_stops_the_command_but_not_the_operation(cli):
    with start_paused_create(cli) as terminal:
        terminal.expect("paused")
        terminal.process.send_signal(signal.SIGINT)

        assert terminal.finish() == 130
    assert terminal.text.rindex(SHOW_CURSOR) > terminal.text.rindex(HIDE_CURSOR)
    assert f"stoker stack wait {cli.name}" in terminal.text
    assert "Traceback" not in terminal.text
    cli.stack("hook clear", "gate")
    assert cli.json("wait")["stack_status"] == "CREATE_COMPLETE"


def test_a_waiting_command_fails_when_a_later_request_supersedes_its_operation(cli):
    with start_paused_create(cli) as terminal:
        terminal.expect("paused")
        cli.update(template({"other": fake_resource()}))

        assert terminal.finish() == 1
    assert "CREATE_COMPLETE" not in terminal.text.split("stoker: ")[1]


def test_a_waiting_command_survives_a_restart_of_the_server(offline_cli, make_stoker, monkeypatch):
    stoker = make_stoker()
    offline_cli.connect(stoker, monkeypatch)
    with start_paused_create(offline_cli) as terminal:
        terminal.expect("paused")
        stoker.stop()
        stoker.start()
        offline_cli.stack("hook clear", "gate")

        assert terminal.finish() == 0


def test_a_delete_on_a_terminal_asks_for_confirmation(cli):
    cli.create(template())

    for answer, status, show_status in (("n", 1, 0), ("y", 0, 1)):
        with TerminalProcess("stack", "delete", cli.name) as terminal:
            terminal.expect("[y/N]")
            terminal.type(f"{answer}\n")
            assert terminal.finish() == status
        cli.stack("show", status=show_status)


def test_escape_sequences_in_a_template_do_not_reach_the_terminal(cli):
    escape_sequence = "\x1b]0;owned\x07[blink]x"
    hostile = template(
        {escape_sequence: fake_resource(value=escape_sequence)},
        description=escape_sequence,
        outputs={"out": {"value": escape_sequence}},
    )

    with TerminalProcess("stack", "create", cli.name, "-t", cli.write("stack.yaml", hostile)) as terminal:
        assert terminal.finish() == 0

    texts = [terminal.text, cli.stack("resource show", escape_sequence).out]
    texts += [cli.stack(verb).out for verb in ("show", "resources", "events", "graph", "output")]
    texts.append(cli.stack("preview", "-t", cli.write("empty.yaml", template()), status=3).out)
    for text in texts:
        assert "\x1b]" not in text and "\x07" not in text
        assert "x07[blink]x" in text
    assert cli.stack("output", "out").out == escape_sequence + "\n"


def test_doctor_passes_a_healthy_server_and_names_a_wrong_token(cli, monkeypatch):
    # The reaper registers itself shortly after it reports that it has started.
    eventually(lambda: run_in_process("doctor").status == 0, lambda: run_in_process("doctor").out)

    monkeypatch.setenv("STOKER_TOKEN", "wrong")
    result = run_in_process("doctor")
    assert result.status == 1
    assert "STOKER_TOKEN" in result.out
    assert "STOKER_TOKEN" in cli.stack("show", status=1).err


def test_doctor_checks_the_machine_and_writes_nothing(offline_cli, tmp_path):
    result = run_in_process("doctor", "--data-dir", "data", "--format", "json")

    assert result.status == 0
    assert {"data folder", "PostgreSQL"} < {found["check"] for found in json.loads(result.out)}
    assert list(tmp_path.iterdir()) == []
    assert run_in_process("doctor", "--data-dir", offline_cli.write("file", "")).status == 1


def test_an_unreachable_server_is_reported_with_a_hint(offline_cli, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/v1/default"
    monkeypatch.setenv("STOKER_URL", url)
    assert "STOKER_TOKEN is not" in offline_cli.stack("show", status=1).err

    monkeypatch.setenv("STOKER_TOKEN", "token")
    message = offline_cli.stack("show", status=1).err
    assert f"no answer from {url}" in message and "stoker up" in message


def test_a_waiting_command_reports_that_its_operation_was_cancelled(cli):
    with start_paused_create(cli) as terminal:
        terminal.expect("paused")
        cli.stack("cancel")

        assert terminal.finish() == 1
    assert "Cancelled" in terminal.text.split("stoker: ")[1]


def test_with_no_server_interrupted_work_waits_for_the_next_command(offline_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_DATA_DIR", str(tmp_path / "data"))
    with start_paused_create(offline_cli) as terminal:
        terminal.expect("paused")
        terminal.process.send_signal(signal.SIGINT)

        assert terminal.finish() == 130
    assert "pauses until Stoker next runs" in terminal.text
    assert running_endpoint() is None

    with embedded_engine():  # One engine for both commands, which saves a start.
        offline_cli.stack("hook clear", "gate")
        assert offline_cli.json("wait")["stack_status"] == "CREATE_COMPLETE"


def test_a_waiting_command_restarts_an_embedded_engine_that_was_killed(offline_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_DATA_DIR", str(tmp_path / "data"))
    folder = DataFolder(None)
    with start_paused_create(offline_cli) as terminal:
        terminal.expect("paused")
        killed = folder.running_instance().pid
        os.kill(killed, signal.SIGKILL)

        eventually(lambda: (instance := folder.running_instance()) and instance.pid != killed)
        offline_cli.stack("hook clear", "gate")

        assert terminal.finish() == 0
