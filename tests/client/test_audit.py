"""Tests `stoker audit`."""

import json

from stoker_cli.client.handlers import audit
from tests.support.client import template
from tests.support.commands import run_stoker
from tests.support.servers import unique_name
from tests.support.shell import run_in_process


def listed(*words):
    result = run_in_process("audit", *words, "--format", "json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_the_records_of_a_deleted_stack_are_listed_as_a_table_and_as_json(cli, monkeypatch):
    monkeypatch.setattr(audit, "_PAGE_SIZE", 2)
    cli.create(template())
    cli.stack("check")
    cli.stack("delete")

    assert [each["action"] for each in listed(cli.name)] == ["stack.delete", "stack.check", "stack.create"]
    assert len(listed(cli.name, "--since", "1h", "--action", "stack.check")) == 1
    assert listed(cli.name, "--until", "2001-01-01") == []
    table = run_in_process("audit", cli.name, "--limit", "1", "--all-projects")
    heading, row = map(str.split, table.out.splitlines())
    assert heading == ["TIME", "PROJECT", "USER", "FROM", "ACTION", "OUTCOME", "STACK", "DETAILS"]
    assert row[-5:] == ["127.0.0.1", "stack.delete", "accepted", cli.name, "operation=3"]
    assert "--limit" in table.err


def test_a_time_that_cannot_be_read_is_a_usage_error(offline_cli):
    result = run_in_process("audit", "--since", "yesterday")

    assert (result.status, "12h" in result.err) == (2, True)


def test_issuing_and_revoking_a_token_are_recorded(cli, stoker, monkeypatch):
    project = unique_name()
    issued = json.loads(run_stoker("token", "create", project, "--format", "json", env=stoker.environ).stdout)
    run_stoker("token", "revoke", issued["id"], env=stoker.environ)
    monkeypatch.setenv("STOKER_URL", f"{stoker.root_url}/v1/{project}")

    records = listed()

    assert [(each["action"], each["authentication"], each["details"]["token_id"]) for each in records] == [
        ("token.revoke", "database", issued["id"]),
        ("token.create", "database", issued["id"]),
    ]
    assert issued["token"] not in json.dumps(records)
