"""Tests the commands that inspect and control a stack's resources and events."""

import json
import subprocess

import pytest

from tests.support.client import template
from tests.support.commands import STOKER
from tests.support.servers import sql
from tests.support.shell import fake_resource, hook_environment, run_in_process
from tests.support.waiting import eventually


@pytest.fixture
def nested_template(cli):
    """`net`, then the nested stack `web`, then `lb`. The parameter `fail` makes `web.two` fail."""
    fail = {"fail": {"type": "boolean", "default": False}}
    servers = {"one": fake_resource(value="first"), "two": fake_resource(["one"], fail={"get_param": "fail"})}
    cli.write("web.yaml", template(servers, parameters=fail))
    web = {"type": "web.yaml", "depends_on": "net", "properties": {"fail": {"get_param": "fail"}}}
    return template({"net": fake_resource(), "web": web, "lb": fake_resource(["web"])}, parameters=fail)


def wait_for_why_state(cli, state):
    """Wait until `stoker stack why` lists resources that wait in this state, and return them."""
    return eventually(lambda: [wait for wait in cli.json("why")["waits"] if wait["state"] == state])


def test_resources_are_a_tree_and_the_graph_has_their_edges(cli, nested_template):
    cli.create(nested_template)

    tree = [line.split("  ")[0] for line in cli.stack("resources").out.splitlines()]
    assert tree == ["RESOURCE", "net", "web", "├─ one", "└─ two", "lb"]
    assert [node["path"] for node in cli.json("resources", "--depth", 0)] == ["net", "web", "lb"]
    assert sorted(cli.json("graph")["edges"]) == [["net", "web"], ["web", "lb"], ["web.one", "web.two"]]
    assert cli.stack("graph").out.count(" -> ") == 3
    assert cli.stack("graph", "-f", "mermaid").out.count(" --> ") == 3


def test_commands_on_a_nested_stack_use_paths_relative_to_it(cli, nested_template):
    cli.create(nested_template)

    cli.name = cli.json("resource show", "web")["physical_resource_id"]

    assert [node["path"] for node in cli.json("resources")] == ["one", "two"]
    assert {event["path"] for event in cli.json("events")} == {"", "one", "two"}
    assert cli.json("update", "--existing")["stack_status"] == "UPDATE_COMPLETE"


def test_why_names_the_innermost_cause_and_not_its_containers(cli, nested_template):
    cli.create(nested_template, "-P", "fail=true", status=1)

    answer = cli.json("why")
    assert ([cause["path"] for cause in answer["causes"]], answer["unstarted"]) == (["web.two"], 1)
    text = cli.stack("why").out
    assert "First cause\n  web.two (OS::Heat::TestResource) CREATE_FAILED\n" in text
    assert f"stoker stack retry {cli.name}" in text


def test_why_omits_a_nested_stack_that_another_failure_stopped(cli, nested_template):
    nested_template["resources"]["bad"] = fake_resource(["net"], fail=True)
    pause = {"resource_registry": {"resources": {"web": {"one": {"hooks": "pre-create"}}}}}
    cli.create(nested_template, "-e", cli.write("pause.yaml", pause), status=1)

    assert cli.json("resource show", "web")["resource_status"] == "CREATE_FAILED"
    assert [cause["path"] for cause in cli.json("why")["causes"]] == ["bad"]


def test_why_puts_the_earliest_failure_first(cli):
    later = template({"a": fake_resource(fail=True), "z": fake_resource(fail=True)})
    cli.create(template({"a": fake_resource(), "z": fake_resource()}))
    cli.update(later, status=1)

    failed = [event["path"] for event in cli.json("events") if event["status"] == "FAILED" and event["path"]]
    assert [cause["path"] for cause in cli.json("why")["causes"]] == failed


def test_why_points_at_a_hook_and_clearing_it_lets_the_stack_finish(cli, nested_template):
    pause = {"resource_registry": {"resources": {"web": {"two": {"hooks": "pre-create"}}}}}
    cli.create(nested_template, "-e", cli.write("pause.yaml", pause), "--no-wait")

    assert [wait["path"] for wait in wait_for_why_state(cli, "hook")] == ["web.two"]
    assert f"stoker stack hook clear {cli.name} web.two" in cli.stack("why").out
    assert "not paused" in cli.stack("hook clear", "net", status=1).err
    cli.stack("hook clear", "web.two")
    assert cli.stack("wait").out == f"{cli.name} CREATE_COMPLETE\n"


def test_why_says_which_service_is_missing(offline_cli, make_stoker, monkeypatch):
    offline_cli.connect(make_stoker(services=("api", "planner")), monkeypatch)
    offline_cli.create(template({"a": fake_resource()}), "--no-wait")

    assert (
        "no live executor serves the pool default" in wait_for_why_state(offline_cli, "unserved")[0]["detail"]
    )
    assert "No executor is running" in offline_cli.stack("why").out
    doctor = run_in_process("doctor", "-f", "json")
    problems = [found["check"] for found in json.loads(doctor.out) if found["result"] == "problem"]
    assert (doctor.status, problems) == (1, ["executor", "reaper", "pool default"])


def test_doctor_reports_quarantined_trees(offline_cli, make_stoker, monkeypatch):
    stoker = make_stoker(services=("api",))
    offline_cli.connect(stoker, monkeypatch)
    for number in range(23):
        stoker.api.create(template(), f"s{number}")
    sql(stoker.settings.database_url, "UPDATE roots SET quarantine_reason = 'It broke' WHERE name <> 's0'")

    findings = json.loads(run_in_process("doctor", "-f", "json").out)

    first, *others, last = (found for found in findings if found["check"] == "quarantine")
    id = stoker.api.show("/stacks/s1")["id"]
    assert first["detail"] == f"The stack s1 ({id}) of the project default: It broke"
    assert (first["result"], len(others), last["detail"]) == ("problem", 19, "The list leaves out 2 more")


def test_quotes_name_a_nested_resource_whose_path_is_another_resources_name(cli):
    cli.write("a.yaml", template({"b": fake_resource(value="nested")}))
    cli.create(template({"a": {"type": "a.yaml"}, "a.b": fake_resource(value="dotted")}))

    cli.stack("resource mark", '"a".b')

    shown = [cli.json("resource show", path) for path in ("a.b", '"a".b')]
    assert [(each["properties"]["value"], each["resource_status"]) for each in shown] == [
        ("dotted", "CREATE_COMPLETE"),
        ("nested", "CHECK_FAILED"),
    ]


def test_a_signal_ends_a_wait(cli):
    condition = {
        "type": "OS::Heat::WaitCondition",
        "properties": {"handle": {"get_resource": "handle"}, "timeout": 600},
    }
    resources = {"handle": {"type": "OS::Heat::WaitConditionHandle"}, "ready": condition}
    cli.create(template(resources, outputs={"data": {"value": {"get_attr": ["ready", "data"]}}}), "--no-wait")
    wait_for_why_state(cli, "signal")

    assert run_in_process("signal", cli.name, "handle", "-d", '{"data": "up"}').status == 0

    cli.stack("wait")
    assert json.loads(cli.stack("output", "data").out) == {"1": "up"}


def test_a_marked_resource_is_replaced_by_the_next_update(cli, nested_template):
    cli.create(nested_template)
    before = cli.json("resource show", "web.one")

    cli.stack("resource mark", "web.one", "--reason", "disk is slow")

    shown = cli.stack("resource show", "web.one").out
    assert "disk is slow" in shown and "first" in shown
    cli.stack("update", "--existing")
    assert cli.json("resource show", "web.one")["physical_resource_id"] != before["physical_resource_id"]


def test_an_abandoned_resource_outlives_its_stack(cli, tmp_path):
    file = tmp_path / "kept.txt"
    cli.create(
        template({"file": {"type": "Stoker::Local::File", "properties": {"path": str(file), "content": "a"}}})
    )

    cli.stack("resource abandon", "file")
    cli.stack("delete")

    assert file.exists()


def test_events_are_filtered_by_resource_and_by_sequence(cli, nested_template):
    cli.create(nested_template)

    everything = cli.json("events")
    assert [event["sequence"] for event in everything] == list(range(1, len(everything) + 1))
    assert cli.json("events", "--after", 3) == everything[3:]
    assert {event["path"] for event in cli.json("events", "--resource", "web")} == {
        "web",
        "web.one",
        "web.two",
    }
    assert len(cli.stack("events").out.splitlines()) == len(everything)


def test_following_events_misses_none_and_ends_with_the_stack(cli):
    cli.create(
        template({"a": fake_resource()}), "-e", cli.write("pause.yaml", hook_environment("a")), "--no-wait"
    )
    command = [*STOKER, "events", cli.name, "--follow", "--format", "json"]

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        first = follower.stdout.readline()
        cli.stack("delete")
        events = [json.loads(line) for line in [first, *follower.stdout]]

    assert follower.returncode == 0
    assert [event["sequence"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["action"], events[-1]["status"]) == ("DELETE", "COMPLETE")
