"""Magnum's Kubernetes cluster template, unmodified, with the requests that its Heat driver sends.

No guest boots. For each server, the real agent reads the settings in the server's user data, and sends the
signals. Only its hook is a stand-in, which runs none of Magnum's scripts.
"""

import json
import zipfile
from base64 import b64decode
from urllib.parse import unquote

from heatclient.client import Client
from heatclient.common import template_utils

from stoker_cli.local.downloads import cached_download
from tests.cloud.project import TIMEOUT_SECONDS
from tests.cloud.rig import seed
from tests.e2e.guest import Guest
from tests.e2e.helpers import pip
from tests.support.waiting import eventually

MAGNUM = "22.0.0"
ENVIRONMENTS = (
    "with_private_network", "no_etcd_volume", "with_volume", "with_master_lb_octavia", "enable_floating_ip",
    "disable_lb_floating_ip",
)  # fmt: skip
"""The load balancers get no floating IP, because Octavia's no-op driver makes no port for one."""
HOOK = """#!/bin/sh
cat > /dev/null
echo '{"deploy_stdout": "", "deploy_stderr": "", "deploy_status_code": 0}'
"""
_UNUSED = (
    "boot_volume_type", "etcd_volume_type", "docker_volume_type", "discovery_url", "username", "magnum_url",
    "trustee_domain_id", "trustee_user_id", "trustee_username", "trust_id", "auth_url", "openstack_ca",
    "kube_service_account_key",
)  # fmt: skip
PARAMETERS = dict.fromkeys(_UNUSED, "") | {
    "is_cluster_stack": True,
    "cluster_uuid": "5d12f6fd-a196-4bf0-ae4c-1f639a523a52",
    "external_network": "public",
    "fixed_network_name": "cluster",
    "pods_network_cidr": "10.100.0.0/16",
    "region_name": "RegionOne",
    "master_image": "cirros",
    "minion_image": "cirros",
    "master_flavor": "m1.tiny",
    "minion_flavor": "m1.tiny",
    "master_role": "master",
    "worker_role": "worker",
    "boot_volume_size": 0,
    "docker_volume_size": 1,
    "nodes_affinity_policy": "soft-anti-affinity",
    "max_node_count": 5,
    "verify_ca": True,
    "cloud_provider_enabled": False,
    "trustee_password": "the-trustees-password",
    "kube_service_account_private_key": "the-private-key",
}


def magnum_drivers():
    """Fetch Magnum's wheel, and return the folder of its drivers."""

    def fetch(folder):
        pip("download", f"--dest={folder}", f"magnum=={MAGNUM}")
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(
                folder, [name for name in wheel.namelist() if name.startswith("magnum/drivers/")]
            )

    return cached_download(f"magnum-{MAGNUM}", fetch) / "magnum/drivers"


def agent_settings(server_id):
    """Return the os-collect-config settings in a server's Ignition config."""
    ignition = json.loads(b64decode(seed.connect().compute.get_server(server_id).user_data))
    file = next(each for each in ignition["storage"]["files"] if each["path"].endswith("/cfn-init-data"))
    return json.loads(unquote(file["contents"]["source"].removeprefix("data:,")))["os-collect-config"]


def test_a_cluster_is_created_resized_and_deleted(api, project, tmp_path):
    drivers, guests, environment_files = magnum_drivers(), {}, []
    files, definition = template_utils.get_template_contents(
        str(drivers / "k8s_fedora_coreos_v1/templates/kubecluster.yaml")
    )
    paths = [str(drivers / f"common/templates/environments/{name}.yaml") for name in ENVIRONMENTS]
    files |= template_utils.process_multiple_environments_and_files(
        paths, env_list_tracker=environment_files
    )[0]
    heat = Client("1", api.url, token=api.token)
    stack_id = heat.stacks.create(
        stack_name="k8s",
        template=definition,
        files=files,
        environment_files=environment_files,
        parameters=PARAMETERS | {"project_id": project.id},
    )["stack"]["id"]

    def run_guests_until(status):
        def has_ended():
            for each in api.request_json("GET", "/software_deployments")["software_deployments"]:
                if each["status"] == "IN_PROGRESS":
                    if (server := each["server_id"]) not in guests:
                        guests[server] = Guest(tmp_path / server, agent_settings(server), hook=HOOK)
                    guests[server].poll()
            return heat.stacks.get(stack_id, resolve_outputs=False).status != "IN_PROGRESS"

        eventually(has_ended, timeout=TIMEOUT_SECONDS)
        api.wait(f"/stacks/k8s/{stack_id}", status)
        return api.outputs(f"/stacks/k8s/{stack_id}")

    outputs = run_guests_until("CREATE_COMPLETE")
    assert outputs["kube_masters"][0].startswith("203.0.113.")
    (first,), before = outputs["kube_minions_private"], project.servers()

    heat.stacks.update(stack_id, existing=True, parameters={"number_of_minions": 2})
    addresses = run_guests_until("UPDATE_COMPLETE")["kube_minions_private"]
    assert (addresses[0], len(addresses), len(guests)) == (first, 2, 3)
    assert before.items() < project.servers().items()

    removed = {"number_of_minions": 1, "minions_to_remove": [before["k8s-node-0"]]}
    heat.stacks.update(stack_id, existing=True, parameters=removed)
    assert run_guests_until("UPDATE_COMPLETE")["kube_minions_private"] == addresses[1:]

    heat.stacks.delete(stack_id)
    api.wait(f"/stacks/k8s/{stack_id}", "DELETE_COMPLETE")
    assert project.objects() == {}
