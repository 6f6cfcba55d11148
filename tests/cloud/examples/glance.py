"""An example of Glance's type."""

from stoker_openstack.conformance import Example
from tests.cloud.examples.shared import OTHER_PROJECT, PROJECT
from tests.cloud.rig.config import AUTH_URL

TESTED_ON = "Glance"

_IMAGE_ID = "11111111-2222-3333-4444-555555555555"
RAW_IMAGE = {"location": AUTH_URL, "disk_format": "raw", "container_format": "bare"}
"""Any bytes are a raw image, so Keystone's version document serves as one."""

EXAMPLES = [
    Example(
        "OS::Glance::WebImage",
        RAW_IMAGE
        | {"name": "web", "visibility": "shared", "members": [PROJECT], "extra_properties": {"a": "1"}},
        updates={
            "members": [OTHER_PROJECT],
            "active": False,
            "tags": ["a"],
            "architecture": "x86_64",
            "os_distro": "debian",
            "os_version": "13",
            "kernel_id": _IMAGE_ID,
            "ramdisk_id": _IMAGE_ID,
            "extra_properties": {"b": 2},
            "protected": True,
        },
        joint_updates=[{"visibility": "private", "members": [], "protected": False, "owner": PROJECT}],
        one_way=["owner"],
        unobserved=["members"],
        admin=True,
    )
]
