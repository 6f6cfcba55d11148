"""What Trove's instances and clusters share."""

from collections.abc import Iterator

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.schema_helpers import IP, between, exactly_one, immutable, map_items, map_of, reference
from stoker_openstack.service import Service

TROVE = Service("database", "v1.0")
READY, FAILED = ("ACTIVE", "HEALTHY", "RESTART_REQUIRED"), ("ERROR", "FAILED")
LENGTH = {"length": {"max": 255}}
VOLUME_SIZE = between(1, 150)
NETWORKS = immutable(
    "list",
    "The interfaces. Current releases of Trove take one, and no `port`.",
    default=[],
    field="nics",
    item=map_of(
        network=reference(apis.NETWORK, "A network", "net-id"),
        fixed_ip=immutable("string", "The address in that network.", IP, field="ip_address"),
        port=reference(apis.PORT, "An existing port instead", "port-id"),
    ),
)


def network_problems(values: JsonMap) -> Iterator[str]:
    """Yield the problems in the `networks` of an instance."""
    for network in map_items(values, "networks"):
        yield from exactly_one(network, "network", "port")


def take_datastore(body: JsonMap) -> JsonMap:
    """Remove the datastore's two properties from a request's fields, and return them in Trove's form."""
    return {key: text for key in ("type", "version") if (text := body.pop(f"datastore_{key}", None))}
