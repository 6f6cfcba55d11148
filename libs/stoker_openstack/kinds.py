"""The kinds of object in OpenStack's APIs: the service, path and JSON keys of each."""

from typing import NamedTuple


class ObjectKind(NamedTuple):
    """One REST collection of a service."""

    service: str
    """The service's type in Keystone's catalog."""
    path: str
    singular_key: str
    """The JSON key that wraps one object; empty for Glance, which has none."""
    plural_key: str
    """The JSON key that wraps a list."""
    label: str
    """The kind's name in messages."""
    detail_suffix: str = ""
    """What is added to the path to list objects with all their fields."""

    def object_path(self, identifier: str, *subpath: str) -> str:
        """Return the URL path of one object, or of something below it, with each segment quoted."""
        from urllib.parse import quote

        # A segment of only dots would be normalised away, and the request would go to the parent.
        segments = (
            quote(segment, safe="") if segment.strip(".") else "-" for segment in (identifier, *subpath)
        )
        return "/".join((self.path, *segments))


def _neutron(singular: str, label: str = "") -> ObjectKind:
    path = f"/{singular.replace('_', '-')}s"
    return ObjectKind(
        "network",
        path,
        singular_key=singular,
        plural_key=f"{singular}s",
        label=label or singular.replace("_", " "),
    )


def _octavia(singular: str, label: str) -> ObjectKind:
    return ObjectKind(
        "load-balancer", f"/lbaas/{singular}s", singular_key=singular, plural_key=f"{singular}s", label=label
    )


NETWORK = _neutron("network")
SUBNET = _neutron("subnet")
SUBNET_POOL = _neutron("subnetpool", "subnet pool")
SEGMENT = _neutron("segment")
PORT = _neutron("port")
ROUTER = _neutron("router")
FLOATING_IP = _neutron("floatingip", "floating IP")
SECURITY_GROUP = _neutron("security_group")
SECURITY_RULE = _neutron("security_group_rule")
QOS_POLICY = ObjectKind(
    "network", "/qos/policies", singular_key="policy", plural_key="policies", label="QoS policy"
)

SERVER = ObjectKind(
    "compute",
    "/servers",
    singular_key="server",
    plural_key="servers",
    label="server",
    detail_suffix="/detail",
)
FLAVOR = ObjectKind(
    "compute",
    "/flavors",
    singular_key="flavor",
    plural_key="flavors",
    label="flavor",
    detail_suffix="/detail",
)
KEY_PAIR = ObjectKind(
    "compute", "/os-keypairs", singular_key="keypair", plural_key="keypairs", label="key pair"
)
SERVER_GROUP = ObjectKind(
    "compute",
    "/os-server-groups",
    singular_key="server_group",
    plural_key="server_groups",
    label="server group",
)

IMAGE = ObjectKind("image", "/images", singular_key="", plural_key="images", label="image")

VOLUME = ObjectKind(
    "block-storage",
    "/volumes",
    singular_key="volume",
    plural_key="volumes",
    label="volume",
    detail_suffix="/detail",
)
VOLUME_SNAPSHOT = ObjectKind(
    "block-storage", "/snapshots", singular_key="snapshot", plural_key="snapshots", label="volume snapshot"
)
VOLUME_BACKUP = ObjectKind(
    "block-storage", "/backups", singular_key="backup", plural_key="backups", label="volume backup"
)
VOLUME_TYPE = ObjectKind(
    "block-storage", "/types", singular_key="volume_type", plural_key="volume_types", label="volume type"
)

LOAD_BALANCER = _octavia("loadbalancer", "load balancer")
LISTENER = _octavia("listener", "listener")
POOL = _octavia("pool", "pool")
HEALTH_MONITOR = _octavia("healthmonitor", "health monitor")
BALANCER_FLAVOR = _octavia("flavor", "load balancer flavor")

PROJECT = ObjectKind("identity", "/projects", singular_key="project", plural_key="projects", label="project")
USER = ObjectKind("identity", "/users", singular_key="user", plural_key="users", label="user")
