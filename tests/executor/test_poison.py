"""Tests that a task which kills its executors is identified and failed."""

from tests.support.client import template
from tests.support.servers import sql
from tests.support.waiting import eventually


def test_a_type_that_kills_its_executor_fails_alone_and_uses_no_retries_of_other_tasks(make_cluster):
    cluster = make_cluster(plugins=["tests.support.poison:TYPES"], lease_seconds=1.5, retry_seconds=0.05)
    api, executor = cluster.api, cluster["executor-1"]

    def waiting(seconds):
        return template(
            {name: {"type": "OS::Heat::TestResource", "properties": {"wait_secs": seconds}} for name in "abc"}
        )

    def rows(columns):
        return sql(cluster.settings.database_url, f"SELECT {columns} FROM attempts WHERE lease IS NOT NULL")

    def poison_has_failed():
        if not executor.alive:
            executor.launch()
        return api.show(poison)["stack_status"] == "CREATE_FAILED"

    other_stack = api.create(waiting(3600))
    eventually(lambda: len(rows("1")) == 3)
    poison = api.create(template({"killer": {"type": "Test::Killer"}}))

    eventually(poison_has_failed, timeout=240)

    assert "running alone" in api.show(poison)["stack_status_reason"]
    eventually(lambda: poison_has_failed() and len(rows("1")) == 3)
    assert api.show(other_stack)["stack_status"] == "CREATE_IN_PROGRESS"
    assert {tuple(row) for row in rows("failures, kills")} == {(0, 0)}
    api.delete_stack(poison)
    api.wait(poison, "DELETE_COMPLETE")
