"""Tests the commands that create, change, preview and delete a stack."""

import json
from pathlib import Path

import pytest

from tests.support.client import template
from tests.support.shell import fake_resource, hook_environment, run_in_process

GREETER = template(
    {"echo": fake_resource(value={"get_param": "word"}, fail={"get_param": "fail"})},
    parameters={
        "word": {"type": "string", "default": "hello"},
        "fail": {"type": "boolean", "default": False},
        "key": {"type": "string", "default": "", "hidden": True},
    },
    outputs={"word": {"value": {"get_attr": ["echo", "output"]}}, "list": {"value": [1, None]}},
)


def test_a_create_prints_progress_as_plain_lines_and_then_its_outputs(cli):
    result = cli.create(GREETER, "-P", "word=a=b")

    progress = [line.split()[1:3] for line in result.err.splitlines()]
    assert progress == [
        ["CREATE_IN_PROGRESS", cli.name],
        ["CREATE_IN_PROGRESS", "echo"],
        ["CREATE_COMPLETE", "echo"],
        ["CREATE_COMPLETE", cli.name],
    ]
    assert result.out == f"{cli.name} CREATE_COMPLETE\n\nOutputs\n  word  a=b\n  list  [1, null]\n"


def test_flags_reach_the_stack_and_an_update_keeps_what_it_omits(cli):
    cli.create(GREETER, "--timeout", 7, "--rollback", "--tags", "a,b", "-P", "word=kept")

    shown = cli.json("update", "--existing", "-P", "key=secret")

    assert (shown["timeout_mins"], shown["disable_rollback"], shown["tags"]) == (7, False, ["a", "b"])
    assert (shown["parameters"]["word"], shown["parameters"]["key"]) == ("kept", "******")
    assert cli.json("update", "--existing", "--clear-parameter", "word")["parameters"]["word"] == "hello"


def test_a_parameter_on_the_command_line_overrides_every_environment(cli):
    merging = {"parameters": {"word": "file"}, "parameter_merge_strategies": {"default": "merge"}}
    cli.create(GREETER, "-e", cli.write("env.yaml", merging), "-P", "word=flag")
    assert cli.stack("output", "word").out == "flag\n"

    cli.stack("update", "--existing", "--parameter-file", f"word={cli.write('word.txt', 'later')}")
    assert cli.stack("output", "word").out == "later\n"

    cli.stack("update", "--existing", "--clear-parameter", "word")
    assert cli.stack("output", "word").out != "later\n"


def test_a_second_create_changes_nothing_and_suggests_commands_that_work(cli):
    cli.create(GREETER)

    result = cli.create(GREETER, status=1)

    assert f'the stack "{cli.name}" already exists, and is CREATE_COMPLETE' in result.err
    suggested = [line.split(": ")[1].split()[1:] for line in result.err.splitlines()[1:]]
    assert [(words[1], run_in_process(*words).status) for words in suggested] == [
        ("show", 0),
        ("update", 0),
        ("delete", 0),
    ]


def test_a_failure_exits_with_1_names_its_cause_and_can_be_retried(cli):
    result = cli.create(GREETER, "-P", "fail=true", status=1)

    assert result.out == f"{cli.name} CREATE_FAILED\n"
    assert "echo" in result.err.split("stoker: ")[1]
    assert cli.json("retry", status=1)["stack_status"] == "UPDATE_FAILED"
    assert cli.json("update", "--existing", "-P", "fail=false")["stack_status"] == "UPDATE_COMPLETE"


def test_a_failed_update_is_followed_through_its_rollback_and_still_exits_with_1(cli):
    cli.create(GREETER)

    result = cli.stack("update", "--existing", "-P", "fail=true", "-P", "word=new", "--rollback", status=1)

    assert result.out == f"{cli.name} ROLLBACK_COMPLETE\n"
    assert "echo" in result.err.split("stoker: ")[1]
    assert "echo" in cli.stack("why").out.split("Rolled back after")[1]
    assert cli.stack("output", "word").out == "hello\n"


def test_history_shows_what_changed_and_rollback_returns_to_a_revision(cli):
    cli.create(GREETER, "-P", "word=first", "-P", "key=old-secret")
    cli.stack("update", "--existing", "-P", "word=second", "-P", "key=new-secret")

    assert [(r["number"], r["current"]) for r in cli.json("history")] == [(2, True), (1, False)]
    assert cli.stack("history").out.splitlines()[1].endswith("current, last to complete")
    diff = cli.stack("history", "--diff", 2).out
    assert "-  word: first\n" in diff and "+  word: second\n" in diff and "a hidden value has changed" in diff
    assert "secret" not in diff
    cli.stack("rollback", "--to", 1)
    assert cli.stack("output", "word").out == "first\n"
    assert "9" in cli.stack("rollback", "--to", 9, status=1).err


def test_a_paused_update_is_cancelled_and_then_rolled_back(cli):
    cli.create(GREETER)
    pause = cli.write("pause.yaml", hook_environment("echo", "pre-update"))
    cli.stack("update", "--existing", "-P", "word=new", "-e", pause, "--no-wait")

    assert cli.json("cancel")["stack_status"] == "UPDATE_FAILED"
    assert cli.json("rollback")["stack_status"] == "ROLLBACK_COMPLETE"
    assert cli.stack("output", "word").out == "hello\n"


def test_suspend_resume_check_and_delete_each_wait_until_they_finish(cli):
    cli.create(GREETER)

    for verb in ("suspend", "resume", "check", "delete"):
        assert cli.stack(verb).out == f"{cli.name} {verb.upper()}_COMPLETE\n"
    assert f'there is no stack "{cli.name}"' in cli.stack("show", status=1).err


def test_check_finds_drift_and_converge_repairs_it(cli, tmp_path):
    file = tmp_path / "kept.txt"
    cli.create(
        template({"file": {"type": "Stoker::Local::File", "properties": {"path": str(file), "content": "a"}}})
    )
    file.write_text("tampered")

    cli.stack("check", status=1)
    assert "--converge" in cli.stack("why").out
    cli.stack("update", "--existing", "--converge")

    assert file.read_text() == "a"


def test_a_preview_exits_with_3_only_if_something_would_change(cli):
    file = cli.write("stack.yaml", GREETER)
    assert "+ echo (OS::Heat::TestResource)  to add" in cli.stack("preview", "-t", file, status=3).out
    cli.create(GREETER)

    assert cli.stack("preview", "-t", file).out == "No changes; 1 unchanged.\n"
    changed = cli.stack("preview", "--existing", "-P", "word=new", status=3).out
    assert '    value: "hello" -> "new"\n' in changed
    (change,) = cli.json("preview", "--existing", "-P", "word=new", status=3)["changes"]
    assert (change["path"], change["verdict"]) == ("echo", "updated")
    assert len(cli.json("history")) == 1


def test_list_and_show_give_text_or_json(cli):
    cli.create(GREETER, "--tags", cli.name, "-P", "key=secret")

    (listed,) = json.loads(run_in_process("stack", "list", "--tags", cli.name, "-f", "json").out)
    assert run_in_process("stack", "list", "--tags", cli.name).out.splitlines()[1].split()[:2] == [
        cli.name,
        "CREATE_COMPLETE",
    ]
    assert run_in_process("stack", "list", "--tags", cli.name, "--status", "failed").out == ""
    shown = run_in_process("stack", "show", listed["id"]).out
    assert "key   ******" in shown and "secret" not in shown
    assert cli.json("output") == {"word": "hello", "list": [1, None]}
    assert "It has: word, list" in cli.stack("output", "wrod", status=1).err


def test_a_mistake_in_a_template_is_shown_at_its_line(cli):
    text = "heat_template_version: 2021-04-16\nresources:\n  a:\n    type: OS::Heat::Valeu\n"

    result = cli.create(text, status=1)

    assert "stack.yaml:4:" in result.err and "OS::Heat::Valeu" in result.err


@pytest.mark.parametrize("name", ["..", "a/b?c#d", "preview", "%00", "\udcff", ""])
def test_special_characters_in_a_stack_name_do_not_change_the_request_path(cli, name):
    result = run_in_process("stack", "delete", name)

    assert result.status == 1
    assert "there is no stack" in result.err or "name is empty" in result.err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["create", "s", "-t", "absent.yaml"], 1, "absent.yaml"),
        (["create", "s", "-t", "x", "-P", "novalue"], 2, "a name, then =, then a value"),
        (["create", "s", "-t", "x", "--timeout", "0"], 2, "not a whole number from 1"),
        (["update", "s"], 2, "give a template with -t"),
        (["update", "s", "--existing", "--parameter-file", "a=absent"], 1, "cannot read absent"),
        (["signal", "s", "r", "--data", "{"], 2, "--data is not JSON"),
    ],
)
def test_a_mistake_on_the_command_line_starts_no_engine(offline_cli, words, status, message):
    result = run_in_process("stack", *words, "--data-dir", "data")

    assert (result.status, message in result.err) == (status, True), result.err
    assert not Path("data").exists()


@pytest.mark.parametrize("flags", [("-P", "wrod=x"), ("--clear-parameter", "wrod")])
def test_a_misspelt_parameter_in_a_partial_update_is_refused(cli, flags):
    cli.create(GREETER)
    result = cli.stack("update", "--existing", *flags, status=1)
    assert 'no parameter "wrod"' in result.err and 'Did you mean "word"?' in result.err


def test_a_stack_may_have_the_name_of_a_route(cli):
    cli.name = "detail"
    cli.create(GREETER)
    assert cli.json("show")["stack_name"] == "detail"


MISREAD = "heat_template_version: 2021-04-16\nparameters:\n  mode: {type: string, default: 0755}\n"


def test_each_command_that_takes_a_template_prints_its_warnings_on_standard_error(cli):
    warning = 'stack.yaml:3:33: warning: parameter "mode": the unquoted 0755 is read as "493"'

    results = [cli.stack("preview", "-t", cli.write("stack.yaml", MISREAD)), cli.create(MISREAD)]
    results += [cli.stack("preview", "-t", "stack.yaml"), cli.update(MISREAD)]

    assert [(warning in result.err, warning in result.out) for result in results] == [(True, False)] * len(
        results
    )


def test_a_refused_template_is_reported_without_the_phrase_for_heats_clients(cli):
    assert cli.create("heat_template_version: soon", status=1).err.startswith("stoker: stack.yaml:1:24: ")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_not_part_of_a_parameter_files_value(cli, encoding):
    Path("word.txt").write_bytes("\ufeffpässword".encode(encoding))
    cli.create(GREETER, "--parameter-file", "word=word.txt")
    assert cli.stack("output", "word").out == "pässword\n"
