"""Tests drift reports, drift policies and freezes through the command, on real files."""

import json
import shutil

import pytest

from tests.support.client import template
from tests.support.shell import run_in_process
from tests.support.waiting import eventually


@pytest.fixture
def watched(cli):
    """Commands on a stack whose scans end with the test."""
    yield cli
    cli.stack("delete")


def listed(cli):
    return next(
        each
        for each in json.loads(run_in_process("stack", "list", "-f", "json").out)
        if each["stack_name"] == cli.name
    )


def test_drift_reports_through_groups_and_changes_nothing(cli, files):
    member = files.resource("member%index%", "one")
    group = {"count": 2, "resource_def": {"type": member["type"], "properties": member["properties"]}}
    cli.create(template({"group": {"type": "OS::Heat::ResourceGroup", "properties": group}}))
    assert "No drift; 2 objects read" in cli.stack("drift").out
    before = cli.json("show")
    (files / "member0").write_text("by hand")
    (files / "member1").unlink()

    report = cli.json("drift", status=3)

    assert [(each["path"], each["state"]) for each in report["resources"]] == [
        ("group.0", "modified"),
        ("group.1", "gone"),
    ]
    assert report["resources"][0]["fields"][0]["stored"] == "one"
    assert cli.json("show") == before


def test_an_object_that_cannot_be_read_is_unknown_and_fails_a_plan(cli, files):
    (files / "folder").mkdir()
    cli.create(template({"a": files.resource("folder/a", "one")}))
    shutil.rmtree(files / "folder")
    (files / "folder").symlink_to(files / "folder")

    assert cli.json("drift", status=1)["resources"][0]["state"] == "unknown"
    assert "could not be read" in cli.stack("plan", "--existing", status=1).err


def test_report_mode_counts_drift_in_the_list_and_repair_mode_corrects_it(watched, files):
    watched.create(files.template(a="one", b="two"))
    assert watched.json("drift-policy")["mode"] == "off"
    (files / "a").unlink()

    watched.stack("drift-policy", "--mode", "report", "--every", 1)
    eventually(lambda: listed(watched).get("drifted") == 1)
    assert "(1 drifted)" in run_in_process("stack", "list").out
    assert not (files / "a").exists()

    assert watched.json("drift-policy", "--mode", "repair")["every_seconds"] == 1
    eventually(lambda: (files / "a").exists() and "drifted" not in listed(watched))
    assert listed(watched)["stack_status"] == "CREATE_COMPLETE"


def test_a_resource_with_a_mode_of_its_own_is_watched_while_the_stack_is_not(watched, files):
    watched.create(
        template({"a": files.resource("a", "one", drift={"mode": "repair"}), "b": files.resource("b", "two")})
    )
    for name in "ab":
        (files / name).unlink()

    watched.stack("drift-policy", "--every", 1)

    eventually((files / "a").exists)
    assert not (files / "b").exists()


@pytest.mark.parametrize("scope", ["stack", "--project", "--cluster"])
def test_a_freeze_holds_repair_until_it_is_removed(watched, files, scope):
    target = watched.name if scope == "stack" else scope
    watched.create(files.template(a="one"))
    assert "migration" in run_in_process("freeze", target, "--reason", "migration").out
    try:
        (files / "a").unlink()
        watched.stack("drift-policy", "--mode", "repair", "--every", 1)
        eventually(lambda: "frozen" in listed(watched).get("warning", ""))
        assert not (files / "a").exists()
    finally:
        assert "not frozen" in run_in_process("unfreeze", target).out

    eventually(lambda: (files / "a").exists() and "warning" not in listed(watched))


def test_only_an_admin_freezes_the_cluster_and_a_projects_freeze_is_its_own(stoker):
    with stoker.client("frozen-project") as member:
        assert member.post("/freeze", json={"scope": "cluster"}).status_code == 403
        assert len(member.request_json("POST", "/freeze", {"scope": "project"})["freezes"]) == 1

    assert stoker.api.request_json("GET", "/freezes")["freezes"] == []
