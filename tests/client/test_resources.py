import json
import subprocess

import pytest

from tests.support.client import template
from tests.support.commands import STOKER
from tests.support.shell import fake_resource, hook_environment, run_in_process
from tests.support.waiting import eventually


@pytest.fixture
def nested(shell):
    """`net`, then `web` with two servers; the second fails on demand."""
    fail = {"fail": {"type": "boolean", "default": False}}
    servers = {"one": fake_resource(value="first"), "two": fake_resource(["one"], fail={"get_param": "fail"})}
    shell.write("web.yaml", template(servers, parameters=fail))
    web = {"type": "web.yaml", "depends_on": "net", "properties": {"fail": {"get_param": "fail"}}}
    return template({"net": fake_resource(), "web": web, "lb": fake_resource(["web"])}, parameters=fail)


def waits(shell, state):
    return eventually(lambda: [wait for wait in shell.json("why")["waits"] if wait["state"] == state])


def test_resources_are_a_tree_and_the_graph_has_their_edges(shell, nested):
    shell.create(nested)

    tree = [line.split("  ")[0] for line in shell.stack("resources").out.splitlines()]
    assert tree == ["RESOURCE", "net", "web", "├─ one", "└─ two", "lb"]
    assert [node["path"] for node in shell.json("resources", "--depth", 0)] == ["net", "web", "lb"]
    assert sorted(shell.json("graph")["edges"]) == [["net", "web"], ["web", "lb"], ["web.one", "web.two"]]
    assert shell.stack("graph").out.count(" -> ") == 3
    assert shell.stack("graph", "-f", "mermaid").out.count(" --> ") == 3


def test_a_nested_stack_is_a_stack_with_paths_of_its_own(shell, nested):
    shell.create(nested)

    shell.name = shell.json("resource show", "web")["physical_resource_id"]

    assert [node["path"] for node in shell.json("resources")] == ["one", "two"]
    assert {event["path"] for event in shell.json("events")} == {"", "one", "two"}
    assert shell.json("update", "--existing")["stack_status"] == "UPDATE_COMPLETE"


def test_why_names_the_innermost_cause_and_not_its_echoes(shell, nested):
    shell.create(nested, "-P", "fail=true", status=1)

    answer = shell.json("why")
    assert ([cause["path"] for cause in answer["causes"]], answer["unstarted"]) == (["web.two"], 1)
    text = shell.stack("why").out
    assert "First cause\n  web.two (OS::Heat::TestResource) CREATE_FAILED\n" in text
    assert f"stoker stack retry {shell.name}" in text


def test_a_nested_stack_that_a_failure_elsewhere_stopped_is_no_cause(shell, nested):
    nested["resources"]["bad"] = fake_resource(["net"], fail=True)
    pause = {"resource_registry": {"resources": {"web": {"one": {"hooks": "pre-create"}}}}}
    shell.create(nested, "-e", shell.write("pause.yaml", pause), status=1)

    assert shell.json("resource show", "web")["resource_status"] == "CREATE_FAILED"
    assert [cause["path"] for cause in shell.json("why")["causes"]] == ["bad"]


def test_why_puts_the_earliest_failure_first(shell):
    later = template({"a": fake_resource(fail=True), "z": fake_resource(fail=True)})
    shell.create(template({"a": fake_resource(), "z": fake_resource()}))
    shell.update(later, status=1)

    failed = [
        event["path"] for event in shell.json("events") if event["status"] == "FAILED" and event["path"]
    ]
    assert [cause["path"] for cause in shell.json("why")["causes"]] == failed


def test_why_points_at_a_hook_and_clearing_it_lets_the_stack_finish(shell, nested):
    pause = {"resource_registry": {"resources": {"web": {"two": {"hooks": "pre-create"}}}}}
    shell.create(nested, "-e", shell.write("pause.yaml", pause), "--no-wait")

    assert [wait["path"] for wait in waits(shell, "hook")] == ["web.two"]
    assert f"stoker stack hook clear {shell.name} web.two" in shell.stack("why").out
    assert "not paused" in shell.stack("hook clear", "net", status=1).err
    shell.stack("hook clear", "web.two")
    assert shell.stack("wait").out == f"{shell.name} CREATE_COMPLETE\n"


def test_why_says_which_service_is_missing(offline, make_stoker, monkeypatch):
    offline.use(make_stoker(services=("api", "planner")), monkeypatch)
    offline.create(template({"a": fake_resource()}), "--no-wait")

    assert "no live executor serves the pool default" in waits(offline, "unserved")[0]["detail"]
    assert "No executor is running" in offline.stack("why").out
    doctor = run_in_process("doctor", "-f", "json")
    problems = [found["check"] for found in json.loads(doctor.out) if found["result"] == "problem"]
    assert (doctor.status, problems) == (1, ["executor", "reaper", "pool default"])


def test_a_signal_ends_a_wait(shell):
    condition = {
        "type": "OS::Heat::WaitCondition",
        "properties": {"handle": {"get_resource": "handle"}, "timeout": 600},
    }
    resources = {"handle": {"type": "OS::Heat::WaitConditionHandle"}, "ready": condition}
    shell.create(
        template(resources, outputs={"data": {"value": {"get_attr": ["ready", "data"]}}}), "--no-wait"
    )
    waits(shell, "signal")

    assert run_in_process("signal", shell.name, "handle", "-d", '{"data": "up"}').status == 0

    shell.stack("wait")
    assert json.loads(shell.stack("output", "data").out) == {"1": "up"}


def test_a_marked_resource_is_replaced_by_the_next_update(shell, nested):
    shell.create(nested)
    before = shell.json("resource show", "web.one")

    shell.stack("resource mark", "web.one", "--reason", "disk is slow")

    shown = shell.stack("resource show", "web.one").out
    assert "disk is slow" in shown and "first" in shown
    shell.stack("update", "--existing")
    assert shell.json("resource show", "web.one")["physical_resource_id"] != before["physical_resource_id"]


def test_an_abandoned_resource_outlives_its_stack(shell, tmp_path):
    file = tmp_path / "kept.txt"
    shell.create(
        template({"file": {"type": "Stoker::Local::File", "properties": {"path": str(file), "content": "a"}}})
    )

    shell.stack("resource abandon", "file")
    shell.stack("delete")

    assert file.exists()


def test_events_are_chosen_by_resource_and_by_sequence(shell, nested):
    shell.create(nested)

    everything = shell.json("events")
    assert [event["sequence"] for event in everything] == list(range(1, len(everything) + 1))
    assert shell.json("events", "--after", 3) == everything[3:]
    assert {event["path"] for event in shell.json("events", "--resource", "web")} == {
        "web",
        "web.one",
        "web.two",
    }
    assert len(shell.stack("events").out.splitlines()) == len(everything)


def test_following_events_misses_none_and_ends_with_the_stack(shell):
    shell.create(
        template({"a": fake_resource()}), "-e", shell.write("pause.yaml", hook_environment("a")), "--no-wait"
    )
    command = [*STOKER, "events", shell.name, "--follow", "--format", "json"]

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        first = follower.stdout.readline()
        shell.stack("delete")
        events = [json.loads(line) for line in [first, *follower.stdout]]

    assert follower.returncode == 0
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["action"], events[-1]["status"]) == ("DELETE", "COMPLETE")
