"""Tests saved plans, approval, protection and moves through the command, on real files."""

import json
import re
from contextlib import contextmanager

import pytest

from tests.support.client import template
from tests.support.servers import sql, unique_name
from tests.support.shell import fake_resource, run_in_process


def plan(cli, body, *words, status=0):
    return cli.json("plan", "-t", cli.write("stack.yaml", body), *words, status=status)


def plan_in(result):
    return re.search(r"now the plan (\S+)\.", result.err)[1]


@pytest.fixture
def users(stoker, monkeypatch):
    """`with users("bob"):` runs commands as another user of a new project. The default user is `ann`."""
    project, clients = unique_name(), {}

    def switch(name):
        clients[name] = clients.get(name) or stoker.client(
            project, {"root": "admin", "eve": "reader"}.get(name, "member")
        )
        monkeypatch.setenv("STOKER_URL", clients[name].url)
        monkeypatch.setenv("STOKER_TOKEN", clients[name].token)

    @contextmanager
    def acting_as(name):
        switch(name)
        yield clients[name]
        switch("ann")

    switch("ann")
    yield acting_as
    for client in clients.values():
        client.close()


def test_a_plan_for_a_new_name_creates_nothing_until_it_is_applied_once(cli, files):
    made = plan(cli, files.template(a="one"), "--tags", "x")
    assert (made["kind"], made["counts"], (files / "a").exists()) == ("create", {"added": 1}, False)
    cli.stack("show", status=1)

    assert cli.json("apply", made["id"])["tags"] == ["x"]

    assert (files / "a").read_text() == "one"
    assert "already been applied" in cli.stack("apply", made["id"], status=1).err


def test_a_plan_shows_drift_and_its_apply_corrects_it(cli, files):
    body = files.template(edited="one", deleted="two", same="three")
    cli.create(body)
    (files / "edited").write_text("by hand")
    (files / "deleted").unlink()

    assert "No changes" in cli.stack("preview", "--existing").out
    assert "to replace" in cli.stack("preview", "--existing", "--converge", status=3).out
    assert cli.json("plan", "--existing", "--no-refresh")["changes"] == []
    shown = cli.stack("plan", "--existing").out
    assert "its object no longer exists" in shown and "(drifted)" in shown and "1 unchanged" in shown
    assert not (files / "deleted").exists()

    cli.stack("apply", shown.split()[1])

    assert [(files / name).read_text() for name in ("edited", "deleted")] == ["one", "two"]


def test_a_change_makes_a_plan_stale_and_a_check_does_not(cli, files):
    cli.create(files.template(a="one"))
    first, second = (plan(cli, files.template(a=content))["id"] for content in ("two", "three"))
    cli.stack("check")
    cli.stack("drift")

    cli.stack("apply", first)

    assert "stale" in cli.stack("apply", second, status=1).err
    assert [each["state"] for each in cli.json("plans")] == ["stale", "applied"]
    assert (files / "a").read_text() == "two"


def test_a_discarded_or_expired_plan_or_one_of_another_stack_is_refused(cli, stoker, files):
    cli.create(files.template(a="one"))
    discarded, expired = (plan(cli, files.template(a="two"))["id"] for _ in range(2))
    cli.stack("discard", discarded)
    sql(stoker.settings.database_url, "UPDATE plans SET expires_at = epoch() WHERE id = $1", expired)

    assert "discarded" in cli.stack("apply", discarded, status=1).err
    assert "expired" in cli.stack("apply", expired, status=1).err
    assert "is for the stack" in run_in_process("stack", "apply", "other", expired).err
    assert "no plan" in cli.stack("apply", "mistyped", status=1).err


def test_no_form_of_a_plan_shows_a_hidden_value_and_markdown_keeps_text_as_text(cli, stoker, files):
    def body(name):
        resources = {
            "a": files.resource("a", {"get_param": "key"}),
            name: fake_resource(value="```\n# title"),
        }
        return template(resources, parameters={"key": {"type": "string", "hidden": True}})

    cli.create(body("b"), "-P", "key=first-secret")
    (files / "a").write_text("real-secret")
    id = plan(cli, body("`<b>`"), "-P", "key=second-secret")["id"]

    forms = [cli.stack("plans", id, "--format", form).out for form in ("text", "json", "markdown")]

    assert all("******" in form and "-secret" not in form for form in forms)
    assert "````diff\n" in forms[2] and "\n# title" not in forms[2]
    assert "-secret" not in cli.stack("drift", status=3).out
    assert "-secret" not in repr(sql(stoker.settings.database_url, "SELECT * FROM plans"))


def test_with_approval_a_direct_update_becomes_a_plan_that_needs_a_second_user(cli, users, files):
    cli.create(files.template(a="one"))
    cli.stack("require-approval")

    id = plan_in(cli.update(files.template(a="two"), status=1))

    assert "needs the approval" in cli.stack("apply", id, status=1).err
    assert "another user must approve" in cli.stack("approve", id, status=1).err
    with users("eve"):
        assert cli.json("plans", id)["state"] == "pending"
        cli.stack("approve", id, status=1)
    assert (files / "a").read_text() == "one"
    with users("bob"):
        cli.stack("approve", id)
    cli.stack("apply", id)
    assert (files / "a").read_text() == "two"
    trail = json.loads(run_in_process("audit", cli.name, "--outcome", "accepted", "-f", "json").out)
    assert {record["action"] for record in trail} >= {"plan.create", "plan.approve", "plan.apply"}


@pytest.mark.parametrize(
    "words",
    [
        ("delete",),
        ("suspend",),
        ("rollback", "--to", "1"),
        ("resource abandon", "a"),
        ("resource mark", "a"),
        ("require-approval", "--off"),
    ],
    ids=lambda words: words[0],
)
def test_with_approval_every_other_change_needs_a_plan_too(cli, users, files, words):
    cli.create(files.template(a="one"))
    cli.stack("require-approval")

    id = plan_in(cli.stack(*words, status=1))

    assert cli.json("show")["stack_status"] == "CREATE_COMPLETE"
    with users("bob"):
        cli.stack("approve", id)
    cli.stack("apply", id)
    assert (files / "a").exists() == (words[0] != "delete")


def test_approval_covers_nested_stacks_and_snapshots_and_an_admin_turns_it_off(cli, users):
    cli.write("child.yaml", template({"a": fake_resource()}))
    cli.create(template({"child": {"type": "child.yaml"}}))
    cli.stack("require-approval")
    with users("ann") as api:
        nested = api.resources(f"/stacks/{cli.name}")["child"]["physical_resource_id"]
        snapshot = api.request_json("POST", f"/stacks/{cli.name}/{cli.json('show')['id']}/snapshots", {})
        url = f"/stacks/{cli.name}/{api.wait(f'/stacks/{cli.name}')['id']}"
        answers = [
            api.patch(f"/stacks/{nested}", json={}, follow_redirects=False),
            api.post(f"{url}/snapshots/{snapshot['id']}/restore"),
            api.delete(f"{url}/snapshots/{snapshot['id']}"),
            api.delete(f"{url}/abandon"),
        ]
        answers[0] = api.patch(answers[0].headers["Location"], json={})

    assert {(each.status_code, each.json()["error"]["type"]) for each in answers} == {
        (409, "ApprovalRequired")
    }
    with users("root"):
        cli.stack("approve", restore := answers[1].json()["error"]["plan_id"])
        assert cli.json("apply", restore)["stack_status"] == "RESTORE_COMPLETE"
        cli.stack("require-approval", "--off")
    cli.stack("delete")


def test_a_protected_stack_is_not_deleted_until_that_is_turned_off(cli, stoker, files):
    cli.create(files.template(a="one"))
    cli.stack("protect")

    assert "is protected" in cli.stack("delete", status=1).err
    assert stoker.api.delete(f"/stacks/{cli.name}/{cli.json('show')['id']}/abandon").status_code == 409
    cli.update(files.template(a="two"))

    cli.stack("protect", "--off")
    cli.stack("delete")


def test_a_request_that_would_lose_a_protected_resource_changes_nothing(cli, files):
    protected = files.resource("db", "data", protect=True)
    cli.create(template({"db": protected, "a": files.resource("a", "one")}))

    refusals = [cli.update(files.template(a="two"), status=1), cli.stack("delete", status=1)]

    assert all("db: It is protected" in refusal.err for refusal in refusals)
    assert ((files / "a").read_text(), cli.json("show")["stack_status"]) == ("one", "CREATE_COMPLETE")
    assert plan(cli, files.template(a="two"), status=1)["state"] == "failed"


def test_a_resource_moves_into_a_nested_stack_and_returns_with_an_earlier_revision(cli, files):
    cli.create(files.template(a="one"))
    inode = (files / "a").stat().st_ino
    cli.write("child.yaml", template({"b": files.resource("a", "one", moved_from="/a")}))
    made = plan(cli, template({"child": {"type": "child.yaml"}}))
    assert made["counts"] == {"added": 1, "moved": 1}

    cli.stack("apply", made["id"])
    assert cli.json("resource show", "child.b")["resource_status"] == "CREATE_COMPLETE"
    cli.stack("resource show", "a", status=1)
    cli.stack("rollback", "--to", "1")

    cli.stack("resource show", "a")
    assert (files / "a").stat().st_ino == inode


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"moved_from": {"get_param": "OS::stack_name"}}, "must be plain text"),
        ({"protect": "perhaps"}, "not a boolean"),
        ({"drift": {"mode": "fix"}}, "fix"),
        ({"drift": {"ignore": ["contents"]}}, "no property"),
    ],
)
def test_a_faulty_policy_is_refused_with_its_place(cli, files, policy, message):
    error = cli.create(template({"a": files.resource("a", "one", **policy)}), status=1).err

    assert message in error and "update_policy" in error


def test_a_file_is_taken_over_and_then_managed_but_not_from_another_stack(cli, files):
    cli.create(files.template(a="one"))
    (files / "b").write_text("by hand")

    def adopting(name, content):
        return template({"new": files.resource(name, content, adopt=str(files / name))})

    cli.update(adopting("b", "by hand"))
    cli.update(adopting("b", "managed"))
    assert (files / "b").read_text() == "managed"
    other = run_in_process("stack", "create", unique_name(), "-t", cli.write("b.yaml", adopting("b", "mine")))
    assert "belongs to another stack" in other.out + other.err
    cli.stack("delete", "--yes")
    assert not (files / "b").exists()


def test_a_plan_shows_changes_that_need_no_action(cli, files):
    cli.create(template({"a": files.resource("a", "one", protect=True)}))

    shown = cli.stack("plan", "-t", cli.write("stack.yaml", files.template(a="one")), "--tags", "blue")

    assert "it is no longer protected" in shown.out
    assert "1 with a new policy" in shown.out
    assert 'tags: null -> ["blue"]' in shown.err


def test_only_the_same_kind_of_removal_is_repeated_without_approval(cli, users, tmp_path):
    folder = tmp_path / "full"
    cli.create(template({"d": {"type": "Stoker::Local::Directory", "properties": {"path": str(folder)}}}))
    (folder / "data").touch()
    cli.stack("require-approval")
    id = plan_in(cli.stack("delete", "--yes", status=1))
    with users("bob"):
        cli.stack("approve", id)
    cli.stack("apply", id, status=1)

    with users("ann") as api:
        refused = api.request("DELETE", f"/stacks/{cli.name}/{cli.json('show')['id']}/abandon")
    assert refused.json()["error"]["type"] == "ApprovalRequired"

    (folder / "data").unlink()
    cli.stack("delete", "--yes")
