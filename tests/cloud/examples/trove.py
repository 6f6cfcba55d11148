"""Examples of Trove's types."""

from stoker_openstack.conformance import Example
from tests.cloud.examples.shared import NET, SUBNET

TESTED_ON = "a stand-in that checks each request with Trove 26's own JSON schemas; not on Trove"
SERVICES = ["trove"]

_DATASTORE = {"datastore_type": "mysql", "datastore_version": "8.4"}
_ANN = {"name": "ann", "password": "first", "databases": ["shop"]}
_BOB = {"name": "bob", "password": "other", "databases": ["logs"], "host": "10.0.0.9"}
_MEMBER = {"flavor": "m1.tiny", "volume_size": 1, "networks": [{"network": NET}], "availability_zone": "nova"}

EXAMPLES = [
    Example(
        "OS::Trove::Instance",
        _DATASTORE
        | {"flavor": "m1.tiny", "size": 1, "networks": [{"network": NET, "fixed_ip": "10.0.0.40"}]}
        | {"databases": [{"name": "shop"}], "users": [_ANN]},
        updates={
            "name": "other",
            "flavor": "m1.small",
            "size": 2,
            "databases": [{"name": "shop"}, {"name": "logs"}],
            "users": [_ANN | {"password": "second", "databases": ["logs"]}, _BOB],
        },
        one_way=["size"],
        after=[SUBNET],
    ),
    Example("OS::Trove::Cluster", _DATASTORE | {"name": "galera", "instances": [_MEMBER] * 3}),
]
