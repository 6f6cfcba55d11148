"""A fresh project of the test cloud, seen through the cloud's own API."""

import os
import subprocess

import yaml

from tests.cloud.rig import cloud, seed
from tests.support.servers import unique_name

PATIENCE_SECONDS = 1200


class Project:
    def __init__(self, folder, role="member"):
        self.name = unique_name()
        self.id = seed.add_project(self.name, role)
        self.sdk = seed.connect(self.name, self.name)
        self.compute, self.network = self.sdk.compute, self.sdk.network
        clouds = folder / f"{self.name}.yaml"
        clouds.write_text(yaml.safe_dump({"clouds": {"mine": seed.login(self.name, self.name)}}))
        self.environ = {"OS_CLIENT_CONFIG_FILE": str(clouds), "OS_CLOUD": "mine"}

    def openstack(self, *words, check=True):
        """The unmodified command, which knows only `clouds.yaml`."""
        environ = {"PATH": os.environ["PATH"], **self.environ}
        command = [cloud.ENV / "bin/openstack", *map(str, words)]
        ran = subprocess.run(command, env=environ, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0 or not check, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    def servers(self):
        return {server.name: server.id for server in self.compute.servers()}

    def objects(self):
        """All that it owns, by kind; kinds of which it owns none are left out."""
        own = {"project_id": self.id}
        groups = (group for group in self.network.security_groups(**own) if group.name != "default")
        lists = {
            "servers": self.compute.servers(),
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
        return {kind: ids for kind, found in lists.items() if (ids := sorted(one.id for one in found))}

    def counts(self):
        return {kind: len(ids) for kind, ids in self.objects().items()}

    def allow_servers(self, number):
        quota = {"quota_set": {"instances": number, "force": True}}
        assert seed.connect().compute.put(f"/os-quota-sets/{self.id}", json=quota).ok
