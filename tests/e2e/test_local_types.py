"""Tests the local types with the real planner: drift, replacement at one path, and previews."""

import os
import signal

from stoker_resources.local.shim import fingerprint
from tests.support.client import template
from tests.support.waiting import eventually

FAILING = {"type": "OS::Heat::TestResource", "properties": {"fail": True}}


def local_resource(kind, **properties):
    return {"type": f"Stoker::Local::{kind}", "properties": properties}


def test_a_check_finds_an_edited_file_and_a_dead_process_and_a_converging_update_repairs_both(api, tmp_path):
    path = tmp_path / "motd"
    daemon = local_resource("Process", command=["sleep", "600"], ready={"settle": 0})
    resources = {
        "file": local_resource("File", path=str(path), content="hello", mode=0o600),
        "daemon": daemon,
    }
    body = template(resources, outputs={"pid": {"value": {"get_attr": ["daemon", "pid"]}}})
    stack = api.create(body)
    api.wait(stack)
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_COMPLETE")

    path.write_text("scribble")
    pid = api.outputs(stack)["pid"]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not os.path.exists(f"/proc/{pid}"))
    api.run_action(stack, "check")
    api.wait(stack, "CHECK_FAILED")
    assert {row["resource_status"] for row in api.resources(stack).values()} == {"CHECK_FAILED"}

    api.update(stack, body, converge=True)
    api.wait(stack, "UPDATE_COMPLETE")
    assert path.read_text() == "hello"
    pid = api.outputs(stack)["pid"]
    assert fingerprint(pid)

    api.delete_stack(stack)
    api.wait(stack)
    assert not path.exists()
    assert not fingerprint(pid)


def test_a_renamed_file_resource_keeps_its_path_through_a_rollback_and_an_update(api, tmp_path):
    path = tmp_path / "motd"
    stack = api.create(template({"old": local_resource("File", path=str(path), content="old")}))
    api.wait(stack)
    renamed = {"new": local_resource("File", path=str(path), content="new")}

    api.update(stack, template({**renamed, "last": {**FAILING, "depends_on": "new"}}), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert path.read_text() == "old"

    api.update(stack, template(renamed))
    api.wait(stack, "UPDATE_COMPLETE")
    assert path.read_text() == "new"


def test_a_preview_knows_that_only_a_command_without_an_update_is_replaced(api):
    def commands(n):
        common = {"create": ["true"], "environment": {"N": n}}
        return template(
            {
                "bare": local_resource("Command", **common),
                "full": local_resource("Command", update=["true"], **common),
            }
        )

    stack = api.create(commands(1))
    api.wait(stack)

    changes = api.request_json("PUT", f"{stack}/preview", {"template": commands(2)})["changes"]

    assert {each["name"]: each["verdict"] for each in changes} == {"bare": "replaced", "full": "updated"}
