"""A new project in the test cloud, for a test to inspect through OpenStack's own APIs."""

import os
import subprocess

import yaml

from tests.cloud.rig import cloud, seed
from tests.support.servers import unique_name

TIMEOUT_SECONDS = 1200


class Project:
    """A project with one user, an SDK connection and a `clouds.yaml`."""

    def __init__(self, folder, role="member"):
        self.name = unique_name()
        self.id = seed.add_project(self.name, role)
        self.sdk = seed.connect(self.name, self.name)
        self.compute, self.network = self.sdk.compute, self.sdk.network
        clouds = folder / f"{self.name}.yaml"
        clouds.write_text(yaml.safe_dump({"clouds": {"mine": seed.login(self.name, self.name)}}))
        self.environ = {"OS_CLIENT_CONFIG_FILE": str(clouds), "OS_CLOUD": "mine"}

    def openstack(self, *words, check=True):
        """Run the unmodified `openstack` command with the project's `clouds.yaml`, and return its output."""
        environ = {"PATH": os.environ["PATH"], **self.environ}
        command = [cloud.ENV / "bin/openstack", *map(str, words)]
        ran = subprocess.run(command, env=environ, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0 or not check, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    def live_servers(self):
        """Return the project's servers. Nova briefly keeps listing a deleted server, as DELETED."""
        return [server for server in self.compute.servers() if server.status != "DELETED"]

    def servers(self):
        """Return the ids of the project's servers, by name."""
        return {server.name: server.id for server in self.live_servers()}

    def objects(self):
        """Return the ids of the project's objects, by kind. Kinds with no objects are left out."""
        own = {"project_id": self.id}
        groups = (group for group in self.network.security_groups(**own) if group.name != "default")
        lists = {
            "servers": self.live_servers(),
            "key pairs": self.compute.keypairs(),
            "server groups": self.compute.server_groups(),
            "networks": self.network.networks(**own),
            "subnets": self.network.subnets(**own),
            "ports": self.network.ports(**own),
            "routers": self.network.routers(**own),
            "security groups": groups,
            "floating IPs": self.network.ips(**own),
            "volumes": self.sdk.block_storage.volumes(),
            "load balancers": self.sdk.load_balancer.load_balancers(**own),
        }
        return {kind: ids for kind, found in lists.items() if (ids := sorted(each.id for each in found))}

    def counts(self):
        """Return the number of the project's objects, by kind."""
        return {kind: len(ids) for kind, ids in self.objects().items()}

    def set_server_quota(self, number):
        quota = {"quota_set": {"instances": number, "force": True}}
        assert seed.connect().compute.put(f"/os-quota-sets/{self.id}", json=quota).ok
