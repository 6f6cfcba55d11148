"""Tests Stoker with Heat's own clients, unmodified."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stoker_cli.local.downloads import cached_download
from tests.e2e.helpers import BIN, pip, ref
from tests.support.client import template
from tests.support.servers import unique_name


@pytest.fixture
def nested_template(tmp_path, provider):
    """A template on disk whose nested stack holds one object, which a new `image` replaces."""
    image = {"parameters": {"image": {"type": "string"}}}
    disk = provider.resource(image={"get_param": "image"})
    child = template({"disk": disk}, outputs={"id": {"value": ref("disk")}}, **image)
    inner = {"type": "child.yaml", "properties": {"image": {"get_param": "image"}}}
    parent = template({"inner": inner}, outputs={"disk": {"value": {"get_attr": ["inner", "id"]}}}, **image)
    (tmp_path / "child.yaml").write_text(json.dumps(child))
    (tmp_path / "parent.yaml").write_text(json.dumps(parent))
    return str(tmp_path / "parent.yaml")


LIFECYCLE_CHANGES = ["create disk v1", "create disk v2", "delete disk v1", "delete disk v2"]


def run_client(command, home, **env):
    """Run a client with its own home folder, so that it finds no real `clouds.yaml`."""
    env = {"PATH": os.defpath, "HOME": str(home), "LANG": "C.UTF-8", **env}
    done = subprocess.run(
        command, env=env, cwd=home, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_openstack_command_creates_updates_and_deletes_a_nested_stack(
    e2e_cluster, provider, nested_template, tmp_path
):
    name = unique_name()
    auth = [
        "--os-auth-type",
        "admin_token",
        f"--os-token={e2e_cluster.token}",
        "--os-endpoint",
        e2e_cluster.url,
    ]

    def stack(*words):
        return run_client([BIN / "openstack", *auth, "stack", *words], tmp_path)

    def shown(query):
        return json.loads(stack(*query.split(), "-f", "json"))

    assert "CREATE_COMPLETE" in stack(
        "create", name, "-t", nested_template, "--parameter=image=v1", "--wait", "--poll=1"
    )
    assert "UPDATE_COMPLETE" in stack("update", name, "-t", nested_template, "--parameter=image=v2", "--wait")
    queries = [
        "list",
        f"show {name}",
        f"resource list {name} -n 1",
        f"event list {name}",
        f"output show {name} disk",
    ]
    with ThreadPoolExecutor() as pool:
        stacks, details, resources, events, output = pool.map(shown, queries)
    assert (name, "UPDATE_COMPLETE") in [(row["Stack Name"], row["Stack Status"]) for row in stacks]
    assert details["parameters"]["image"] == "v2"
    assert [row["resource_name"] for row in resources] == ["inner", "disk"]
    events = [(row["resource_name"], row["resource_status"]) for row in events]
    assert (events[0], events[-1]) == ((name, "CREATE_IN_PROGRESS"), (name, "UPDATE_COMPLETE"))
    assert output["output_value"] == provider.live()[0]["id"]
    stack("delete", name, "--yes", "--wait")
    assert provider.changes() == LIFECYCLE_CHANGES


def test_openstacksdk_creates_updates_and_deletes_a_nested_stack(e2e_cluster, provider, nested_template):
    import openstack

    auth = {"auth_type": "admin_token", "auth": {"endpoint": e2e_cluster.url, "token": e2e_cluster.token}}
    with openstack.connect(load_yaml_config=False, load_envvars=False, **auth) as connection:
        heat = connection.orchestration
        files = heat.read_env_and_templates(template_file=nested_template)

        stack = heat.create_stack(name=unique_name(), parameters={"image": "v1"}, **files)
        heat.wait_for_status(stack, "CREATE_COMPLETE", failures=["CREATE_FAILED"], interval=0.1)
        heat.update_stack(stack.id, parameters={"image": "v2"}, **files)
        stack = heat.get_stack(stack.id)
        stack = heat.wait_for_status(stack, "UPDATE_COMPLETE", failures=["UPDATE_FAILED"], interval=0.1)
        assert [each["output_value"] for each in stack.outputs] == [provider.live()[0]["id"]]
        assert [each.name for each in heat.resources(stack)] == ["inner"]
        assert heat.find_stack(stack.name).id == stack.id
        heat.delete_stack(stack)
        heat.wait_for_delete(stack, interval=0.1)

    assert provider.changes() == LIFECYCLE_CHANGES


def sdk_for_ansible():
    """Install an older openstacksdk, and return its folder.

    Ansible's collection reads `openstack.version` without importing it, which fails with the newest SDK.
    """
    packages = ["openstacksdk==4.8.0", "requestsexceptions"]
    return str(
        cached_download("openstacksdk-4.8.0", lambda folder: pip("install", f"--target={folder}", *packages))
    )


def test_ansible_creates_updates_and_deletes_a_nested_stack(e2e_cluster, provider, nested_template, tmp_path):
    auth = {"auth_type": "admin_token", "auth": {"endpoint": e2e_cluster.url, "token": e2e_cluster.token}}
    common = {"name": unique_name(), **auth}
    tasks = [
        {**common, "template": nested_template, "parameters": {"image": image}}
        for image in ("v1", "v2", "v2")
    ]
    tasks.append({**common, "state": "absent"})
    play = {
        "hosts": "localhost",
        "gather_facts": False,
        "tasks": [{"openstack.cloud.stack": t} for t in tasks],
    }
    (tmp_path / "play.yaml").write_text(json.dumps([play]))

    command = [BIN / "ansible-playbook", "-i", "localhost,", "-c", "local", "play.yaml"]
    settings = {"ANSIBLE_PYTHON_INTERPRETER": sys.executable, "ANSIBLE_PIPELINING": "1"}
    output = run_client(command, tmp_path, PYTHONPATH=sdk_for_ansible(), **settings)

    assert "changed=4" in output
    assert provider.changes() == LIFECYCLE_CHANGES
