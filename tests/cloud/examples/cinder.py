"""Examples of Cinder's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import OTHER_PROJECT, OTHER_SERVER, PROJECT, SERVER, quota_example

TESTED_ON = "Cinder with its fake driver"

VOLUME, OTHER_VOLUME = (Prerequisite("OS::Cinder::Volume", {"size": 1}) for _ in range(2))
TYPE, OTHER_TYPE = (Prerequisite("OS::Cinder::VolumeType", {"name": f"{name}-{{unique}}"}) for name in "ab")


def _associated_types(cloud, values):
    return cloud.block_storage.get(f"/qos-specs/{values['qos_specs']}/associations").json()[
        "qos_associations"
    ]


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
    Example(
        "OS::Cinder::VolumeType",
        {"name": "fast-{unique}", "is_public": False, "projects": [PROJECT], "metadata": {"a": "1"}},
        updates={
            "name": "other-{unique}",
            "description": "mine",
            "metadata": {"b": 2},
            "projects": [OTHER_PROJECT],
        },
        joint_updates=[{"is_public": True, "projects": []}],
        unobserved=["projects"],
        admin=True,
    ),
    Example(
        "OS::Cinder::EncryptedVolumeType",
        {"volume_type": TYPE, "provider": "luks"},
        updates={
            "provider": "plain",
            "control_location": "back-end",
            "cipher": "aes-xts-plain64",
            "key_size": 256,
        },
        listed=lambda cloud, values: [
            cloud.block_storage.get(f"/types/{values['volume_type']}/encryption").json()
        ],
        admin=True,
    ),
    Example(
        "OS::Cinder::QoSSpecs",
        {"name": "slow-{unique}", "specs": {"read_iops_sec": 100}},
        updates={"specs": {"write_iops_sec": "50", "consumer": "front-end"}},
        admin=True,
    ),
    Example(
        "OS::Cinder::QoSAssociation",
        {"qos_specs": Prerequisite("OS::Cinder::QoSSpecs", {"specs": {}}), "volume_types": [TYPE]},
        updates={"volume_types": [OTHER_TYPE]},
        listed=_associated_types,
        admin=True,
    ),
    quota_example(
        "OS::Cinder::Quota",
        "block_storage:/os-quota-sets",
        "volumes",
        "snapshots",
        "gigabytes",
        "backups",
        "backup_gigabytes",
    ),
]
