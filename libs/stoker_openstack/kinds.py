"""The collections of OpenStack's APIs."""

from typing import NamedTuple


class Kind(NamedTuple):
    service: str
    path: str
    one: str
    """The key that wraps one object; Glance has none."""
    many: str
    label: str
    listing: str = ""
    """What is added to the path for a list with all fields."""

    def at(self, identifier: str, *rest: str) -> str:
        from urllib.parse import quote

        # A step of dots alone would be folded away, and the call would go to the parent.
        steps = (quote(step, safe="") if step.strip(".") else "-" for step in (identifier, *rest))
        return "/".join((self.path, *steps))


def _neutron(one: str, label: str = "") -> Kind:
    return Kind("network", f"/{one.replace('_', '-')}s", one, f"{one}s", label or one.replace("_", " "))


def _octavia(one: str, label: str) -> Kind:
    return Kind("load-balancer", f"/lbaas/{one}s", one, f"{one}s", label)


NETWORK = _neutron("network")
SUBNET = _neutron("subnet")
SUBNET_POOL = _neutron("subnetpool", "subnet pool")
SEGMENT = _neutron("segment")
PORT = _neutron("port")
ROUTER = _neutron("router")
FLOATING_IP = _neutron("floatingip", "floating IP")
SECURITY_GROUP = _neutron("security_group")
SECURITY_RULE = _neutron("security_group_rule")
QOS_POLICY = Kind("network", "/qos/policies", "policy", "policies", "QoS policy")

SERVER = Kind("compute", "/servers", "server", "servers", "server", "/detail")
FLAVOR = Kind("compute", "/flavors", "flavor", "flavors", "flavor", "/detail")
KEY_PAIR = Kind("compute", "/os-keypairs", "keypair", "keypairs", "key pair")
SERVER_GROUP = Kind("compute", "/os-server-groups", "server_group", "server_groups", "server group")

IMAGE = Kind("image", "/images", "", "images", "image")

VOLUME = Kind("block-storage", "/volumes", "volume", "volumes", "volume", "/detail")
VOLUME_SNAPSHOT = Kind("block-storage", "/snapshots", "snapshot", "snapshots", "volume snapshot")
VOLUME_BACKUP = Kind("block-storage", "/backups", "backup", "backups", "volume backup")
VOLUME_TYPE = Kind("block-storage", "/types", "volume_type", "volume_types", "volume type")

LOAD_BALANCER = _octavia("loadbalancer", "load balancer")
LISTENER = _octavia("listener", "listener")
POOL = _octavia("pool", "pool")
HEALTH_MONITOR = _octavia("healthmonitor", "health monitor")
BALANCER_FLAVOR = _octavia("flavor", "load balancer flavor")

PROJECT = Kind("identity", "/projects", "project", "projects", "project")
USER = Kind("identity", "/users", "user", "users", "user")
