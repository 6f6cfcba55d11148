"""Tests software deployments with the agent that real servers run."""

import asyncio
from contextlib import contextmanager

import asyncpg

from tests.e2e.guest import Guest
from tests.e2e.helpers import ref
from tests.support.client import template
from tests.support.waiting import eventually

SCRIPT = """#!/bin/sh
echo "$deploy_action $word" >> "$journal"
printf '%s!' "$word" > "$heat_outputs_path.shout"
printf 'done\\0'
test "$word" != broken
"""


def deployment_template(journal, word):
    inputs = [{"name": "word"}, {"name": "journal", "default": str(journal)}]
    config = {"group": "script", "config": SCRIPT, "inputs": inputs, "outputs": [{"name": "shout"}]}
    properties = {"server": ref("server"), "config": ref("config"), "input_values": {"word": word}}
    resources = {
        "server": {"type": "OS::Heat::DeployedServer"},
        "config": {"type": "OS::Heat::SoftwareConfig", "properties": config},
        "deployment": {"type": "OS::Heat::SoftwareDeployment", "properties": properties},
    }
    outputs = {key: {"value": {"get_attr": ["deployment", key]}} for key in ("shout", "deploy_stdout")}
    return template(resources, outputs=outputs)


@contextmanager
def kill_executor_before_parking(e2e_cluster):
    """Kill the executor after it has published the block's deployment, but before it stores a checkpoint.

    A table lock stops the executor at that point.
    """
    blocked = """
        FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()
        WHERE relation = 'channels'::regclass AND NOT granted"""
    with asyncio.Runner() as runner:
        database = runner.run(asyncpg.connect(e2e_cluster.settings.database_url))
        runner.run(database.execute("BEGIN; LOCK channels IN EXCLUSIVE MODE"))
        try:
            yield
            eventually(lambda: runner.run(database.fetchval(f"SELECT count(*) {blocked}")))
            e2e_cluster["executor-1"].kill()
            runner.run(database.execute(f"SELECT pg_terminate_backend(pid, 60000) {blocked}"))
        finally:
            runner.run(database.close())


def test_the_real_agent_runs_each_action_once_though_an_executor_is_killed(e2e_cluster, api, tmp_path):
    journal = tmp_path / "journal"
    stack = api.create(deployment_template(journal, "hello"))
    server = api.wait_resource(stack, "server", "CREATE_COMPLETE")["physical_resource_id"]
    settings = api.request_json("GET", f"{stack}/resources/server")["resource"]["attributes"][
        "os_collect_config"
    ]
    guest = Guest(tmp_path / "guest", settings)

    def wait_for_deployment(action):
        def offered():
            rows = api.request_json("GET", "/software_deployments", server_id=server)["software_deployments"]
            return [(row["action"], row["status"]) for row in rows] == [(action, "IN_PROGRESS")]

        eventually(offered)

    wait_for_deployment("CREATE")
    guest.poll()
    api.wait(stack, "CREATE_COMPLETE")
    assert api.outputs(stack) == {"shout": "hello!", "deploy_stdout": "done\0"}

    with kill_executor_before_parking(e2e_cluster):
        api.update(stack, deployment_template(journal, "again"))
    wait_for_deployment("UPDATE")
    guest.poll()
    e2e_cluster.start()
    eventually(lambda: api.event_statuses(stack, "deployment").count("UPDATE_IN_PROGRESS") == 2)
    api.wait(stack, "UPDATE_COMPLETE")
    guest.poll()
    assert api.outputs(stack)["shout"] == "again!"
    assert "UPDATE_FAILED" in api.event_statuses(stack, "deployment")

    api.update(stack, deployment_template(journal, "broken"))
    wait_for_deployment("UPDATE")
    guest.poll()
    assert "status 1" in api.wait(stack, "UPDATE_FAILED")["stack_status_reason"]
    assert journal.read_text().splitlines() == ["CREATE hello", "UPDATE again", "UPDATE broken"]
