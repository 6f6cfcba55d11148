"""The command as a person meets it: on a terminal, and with things going wrong around it."""

import json
import signal

from stoker_cli.embedded import embedded_engine, running_endpoint
from stoker_cli.local.processes import free_port
from tests.support.client import template
from tests.support.shell import TerminalProcess, fake_resource, hook_environment, run_in_process
from tests.support.waiting import eventually

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def paused_create(shell):
    stack = shell.write("stack.yaml", template({"gate": fake_resource()}))
    return TerminalProcess(
        "stack", "create", shell.name, "-t", stack, "-e", shell.write("pause.yaml", hook_environment("gate"))
    )


def test_ctrl_c_stops_the_watching_and_not_the_operation(shell):
    with paused_create(shell) as terminal:
        terminal.expect("paused")
        terminal.process.send_signal(signal.SIGINT)

        assert terminal.finish() == 130
    assert terminal.text.rindex(SHOW_CURSOR) > terminal.text.rindex(HIDE_CURSOR)
    assert f"stoker stack wait {shell.name}" in terminal.text
    assert "Traceback" not in terminal.text
    shell.stack("hook clear", "gate")
    assert shell.json("wait")["stack_status"] == "CREATE_COMPLETE"


def test_a_watcher_does_not_take_a_later_requests_success_for_its_own(shell):
    with paused_create(shell) as terminal:
        terminal.expect("paused")
        shell.update(template({"other": fake_resource()}))

        assert terminal.finish() == 1
    assert "CREATE_COMPLETE" not in terminal.text.split("stoker: ")[1]


def test_a_watcher_outlasts_a_restart_of_the_server(offline, make_stoker, monkeypatch):
    stoker = make_stoker()
    offline.use(stoker, monkeypatch)
    with paused_create(offline) as terminal:
        terminal.expect("paused")
        stoker.stop()
        stoker.start()
        offline.stack("hook clear", "gate")

        assert terminal.finish() == 0


def test_a_delete_asks_a_person_first(shell):
    shell.create(template())

    for answer, status, after in (("n", 1, 0), ("y", 0, 1)):
        with TerminalProcess("stack", "delete", shell.name) as terminal:
            terminal.expect("[y/N]")
            terminal.type(f"{answer}\n")
            assert terminal.finish() == status
        shell.stack("show", status=after)


def test_a_templates_text_cannot_drive_the_terminal(shell):
    evil = "\x1b]0;owned\x07[blink]x"
    hostile = template({evil: fake_resource(value=evil)}, description=evil, outputs={"out": {"value": evil}})

    with TerminalProcess("stack", "create", shell.name, "-t", shell.write("stack.yaml", hostile)) as terminal:
        assert terminal.finish() == 0

    texts = [terminal.text, shell.stack("resource show", evil).out]
    texts += [shell.stack(verb).out for verb in ("show", "resources", "events", "graph", "output")]
    texts.append(shell.stack("preview", "-t", shell.write("empty.yaml", template()), status=3).out)
    for text in texts:
        assert "\x1b]" not in text and "\x07" not in text
        assert "x07[blink]x" in text
    assert shell.stack("output", "out").out == evil + "\n"


def test_doctor_passes_a_healthy_server_and_names_a_wrong_token(shell, monkeypatch):
    # The reaper registers itself shortly after it reports that it has started.
    eventually(lambda: run_in_process("doctor").status == 0, lambda: run_in_process("doctor").out)

    monkeypatch.setenv("STOKER_TOKEN", "wrong")
    result = run_in_process("doctor")
    assert result.status == 1
    assert "STOKER_TOKEN" in result.out
    assert "STOKER_TOKEN" in shell.stack("show", status=1).err


def test_doctor_checks_the_machine_and_leaves_it_alone(offline, tmp_path):
    result = run_in_process("doctor", "--data-dir", "data", "--format", "json")

    assert result.status == 0
    assert {"data folder", "PostgreSQL"} < {found["check"] for found in json.loads(result.out)}
    assert list(tmp_path.iterdir()) == []
    assert run_in_process("doctor", "--data-dir", offline.write("file", "")).status == 1


def test_a_server_that_is_not_there_is_named_with_a_way_on(offline, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/v1/default"
    monkeypatch.setenv("STOKER_URL", url)
    assert "STOKER_TOKEN is not" in offline.stack("show", status=1).err

    monkeypatch.setenv("STOKER_TOKEN", "token")
    said = offline.stack("show", status=1).err
    assert f"no answer from {url}" in said and "stoker up" in said


def test_a_watcher_is_told_that_its_operation_was_cancelled(shell):
    with paused_create(shell) as terminal:
        terminal.expect("paused")
        shell.stack("cancel")

        assert terminal.finish() == 1
    assert "Cancelled" in terminal.text.split("stoker: ")[1]


def test_with_no_server_interrupted_work_waits_for_the_next_command(offline, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_DATA_DIR", str(tmp_path / "data"))
    with paused_create(offline) as terminal:
        terminal.expect("paused")
        terminal.process.send_signal(signal.SIGINT)

        assert terminal.finish() == 130
    assert "pauses until Stoker next runs" in terminal.text
    assert running_endpoint() is None

    with embedded_engine():  # One engine for both commands, which saves a start.
        offline.stack("hook clear", "gate")
        assert offline.json("wait")["stack_status"] == "CREATE_COMPLETE"
