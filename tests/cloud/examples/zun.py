"""An example of Zun's container."""

from stoker_openstack.conformance import Example
from tests.cloud.examples.shared import NET, OTHER_NET

TESTED_ON = "a stand-in that checks each request with Zun 18's own JSON schemas; not on Zun"
SERVICES = ["zun"]

EXAMPLES = [
    Example(
        "OS::Zun::Container",
        {
            "image": "nginx",
            "image_driver": "docker",
            "image_pull_policy": "always",
            "command": "sh -c 'sleep 60'",
            "workdir": "/srv",
            "environment": {"PORT": 80},
            "interactive": True,
            "restart_policy": "on-failure:3",
            "cpu": 1,
            "memory": 256,
            "hostname": "web",
            "labels": {"a": "b"},
            "hints": {"label:zone": "a"},
            "security_groups": ["default"],
            "mounts": [{"mount_path": "/a", "volume_size": 1}, {"mount_path": "/b", "volume_id": "data"}],
            "networks": [{"network": NET, "fixed_ip": "10.0.0.50"}],
        },
        updates={"name": "other", "cpu": 1.5, "memory": 512, "networks": [{"network": OTHER_NET}]},
    )
]
