"""Examples of Magnum's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import NET, SUBNET

TESTED_ON = "a stand-in that checks each request with Magnum 23's own API types; not on Magnum"
SERVICES = ["magnum"]

_TEMPLATE = {"image": "cirros", "coe": "kubernetes", "external_network": "public"}
_MORE = {"flavor": "m1.tiny", "master_flavor": "m1.small", "keypair": "mine", "labels": {"a": "b"}}
_MORE |= {
    "fixed_network": NET,
    "fixed_subnet": SUBNET,
    "dns_nameserver": "10.0.0.2",
    "network_driver": "calico",
}
_MORE |= {"volume_driver": "cinder", "docker_volume_size": 5}
_MORE |= dict.fromkeys(("http_proxy", "https_proxy", "no_proxy"), "proxy.test")

EXAMPLES = [
    Example("OS::Magnum::ClusterTemplate", _TEMPLATE | _MORE, updates={"public": True}),
    Example(
        "OS::Magnum::Cluster",
        {"cluster_template": Prerequisite("OS::Magnum::ClusterTemplate", _TEMPLATE), "keypair": "mine"},
        updates={"node_count": 3},
        skipped=dict.fromkeys(
            ("master_count", "discovery_url", "create_timeout"), "Magnum refuses the change."
        ),
    ),
]
