"""What an executor learns from a tree's rows and reports to its planner, with all services running."""

import asyncio

import pytest

from stoker_executor import attempt_runner
from stoker_executor.host import StoreHost
from stoker_resources.contract import ActionFailed, Done, Gone
from stoker_resources.registry import load_types
from stoker_runtime import metrics
from stoker_store.tasks import records
from stoker_store.tasks.rows import LARGE_BYTES
from tests.resources.driver import StackDriver
from tests.support.client import template
from tests.support.waiting import eventually, eventually_async

SERVER = "OS::Heat::DeployedServer"


def test_a_large_value_is_created_updated_and_deleted(stoker):
    def holding(text):
        value = {"type": "OS::Heat::Value", "properties": {"value": text * 2 * LARGE_BYTES}}
        return template({"v": value}, outputs={"v": {"value": {"get_attr": ["v", "value"]}}})

    api = stoker.api
    api.wait(stack := api.create(holding("a")))
    api.update(stack, holding("b"))
    api.wait(stack)
    assert api.outputs(stack) == {"v": "b" * 2 * LARGE_BYTES}
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")


def test_a_retained_file_that_is_declared_again_goes_with_its_stack(stoker, tmp_path):
    def file(content, **fields):
        properties = {"path": str(tmp_path / "it"), "content": content}
        return template({"f": {"type": "Stoker::Local::File", "properties": properties, **fields}})

    api = stoker.api
    api.wait(stack := api.create(file("old", deletion_policy="Retain")))
    for later in (template(), file("new")):
        api.update(stack, later)
        api.wait(stack)
    assert (tmp_path / "it").read_text() == "new"
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
    assert not (tmp_path / "it").exists()


@pytest.mark.parametrize("error", [Gone, ActionFailed])
def test_a_delete_action_waits_unless_its_server_is_known_to_be_gone(stoker, monkeypatch, error):
    async def read(self, call):
        raise error("no answer")

    monkeypatch.setattr(load_types()[SERVER], "read", read)
    properties = {"server": {"get_resource": "server"}, "actions": ["DELETE"]}
    resources = {
        "server": {"type": SERVER},
        "d": {"type": "OS::Heat::SoftwareDeployment", "properties": properties},
    }
    api = stoker.api
    api.wait(stack := api.create(template(resources)))
    server = api.resources(stack)["server"]["physical_resource_id"]

    api.delete_stack(stack)

    if error is ActionFailed:
        eventually(
            lambda: api.request_json("GET", "/software_deployments", server_id=server)["software_deployments"]
        )
        api.request_json("POST", f"{stack}/resources/d/signal", {})
    api.wait(stack, "DELETE_COMPLETE")


def test_a_failed_delete_of_a_snapshot_gives_an_event_a_metric_and_a_retry(stoker, monkeypatch):
    attempts, counter = [], metrics.FAILED_CLEANUPS

    async def snapshot(self, call):
        return Done(observed={"name": "copy"})

    async def delete_snapshot(self, call):
        attempts.append(call.attempt)
        if call.attempt == 1:
            raise ActionFailed("it is busy")
        return Done()

    monkeypatch.setattr(load_types()[SERVER], "snapshot", snapshot)
    monkeypatch.setattr(load_types()[SERVER], "delete_snapshot", delete_snapshot)
    monkeypatch.setattr(attempt_runner, "CLEANUP_RETRY_SECONDS", 0.01)
    api, before = stoker.api, counter.collect()[0].samples[0].value
    api.wait(stack := api.create(template({"server": {"type": SERVER}})))
    snapshot_id = api.request_json("POST", f"{stack}/snapshots", {})["id"]
    api.wait(stack, "SNAPSHOT_COMPLETE")

    api.request_json("DELETE", f"{stack}/snapshots/{snapshot_id}")

    eventually(lambda: attempts == [1, 2])
    reason = "Deleting its snapshot failed, and will be tried again: it is busy"
    eventually(lambda: api.events(stack)[-1]["resource_status_reason"] == reason)
    assert counter.collect()[0].samples[0].value == before + 1
    assert api.show(stack)["stack_status"] == "SNAPSHOT_COMPLETE"


async def test_an_update_of_a_record_waits_for_the_apis_write(settings, database):
    host, call = StoreHost(settings, database, {}, lambda: None), StackDriver().define(SERVER).call
    await host.put_record(call, "deployment", "d", {})
    async with database.transaction() as connection:
        await records.put_record(
            connection, database.vault, project=call.project, kind="deployment", id="d", body={"api": 1}
        )
        update = asyncio.create_task(
            host.update_record(call, "deployment", "d", lambda old: old | {"executor": 2})
        )
        await eventually_async(
            lambda: database.pool.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted")
        )
    assert await update == await host.get_record(call, "deployment", "d") == {"api": 1, "executor": 2}
