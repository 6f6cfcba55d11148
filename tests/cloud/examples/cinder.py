"""Examples of Cinder's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import OTHER_SERVER, SERVER

TESTED_ON = "Cinder with its fake driver"

VOLUME, OTHER_VOLUME = (Prerequisite("OS::Cinder::Volume", {"size": 1}) for _ in range(2))

EXAMPLES = [
    Example(
        "OS::Cinder::Volume",
        {"size": 1, "metadata": {"a": "1"}},
        updates={"size": 2, "name": "other", "description": "mine", "metadata": {"b": 2}, "read_only": True},
        skipped={"volume_type": "The cloud has one type."},
        one_way=["size"],
        unobserved=["read_only"],
    ),
    Example(
        "OS::Cinder::VolumeAttachment",
        {"instance_uuid": SERVER, "volume_id": VOLUME},
        joint_updates=[{"instance_uuid": OTHER_SERVER, "volume_id": OTHER_VOLUME, "mountpoint": "/dev/vdc"}],
        unobserved=["instance_uuid", "volume_id", "mountpoint"],
        listed=lambda cloud, _: [each.id for each in cloud.block_storage.volumes() if each.attachments],
    ),
]
