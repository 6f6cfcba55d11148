"""Automatic repair on a cluster: a deleted file and a killed web server, also while executors die."""

import os
import signal
from pathlib import Path

import pytest

from tests.e2e.test_failure_5_load_balancer import WebCluster
from tests.support.programs import program
from tests.support.waiting import eventually


@pytest.fixture
def web(api):
    program("haproxy")
    web = WebCluster(api)
    api.request_json("PUT", f"{web.stack}/drift-policy", {"mode": "repair", "every_seconds": 1})
    yield web
    api.delete_stack(web.stack)
    api.wait(web.stack)


@pytest.mark.parametrize("kills_executor", [False, True])
def test_a_deleted_file_and_a_killed_member_are_put_right(e2e_cluster, api, web, kills_executor):
    quota, member = Path(web.attribute("quota_file", "path")), next(iter(api.resources(web.group)))
    dead, after = web.attribute(member, "address", web.group), api.show(web.stack)["sequence"]

    def repairs(status):
        events = api.events(web.stack, after=after, nested_depth=2)
        return {
            e["resource_name"] for e in events if e["kind"] == "repair" and e["resource_status"] == status
        }

    quota.unlink()
    os.kill(web.attribute(member, "pid", web.group), signal.SIGKILL)
    if kills_executor:
        eventually(lambda: repairs("UPDATE_IN_PROGRESS"))
        e2e_cluster["executor-1"].kill()
        e2e_cluster.start()

    eventually(
        lambda: repairs("UPDATE_COMPLETE") == {"quota_file", member},
        lambda: api.events(web.stack, after=after, nested_depth=2),
    )
    assert quota.read_text() == "5"
    assert web.balancer_members() == web.complete_members() and dead not in web.balancer_members()
    assert len({web.get() for _ in range(4)}) == 2
    assert api.show(web.stack)["stack_status"] == "CREATE_COMPLETE"
