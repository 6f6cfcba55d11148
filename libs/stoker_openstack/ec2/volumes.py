"""The `AWS::EC2::Volume` and `AWS::EC2::VolumeAttachment` types."""

from typing import ClassVar

from stoker_hot.values import JsonMap
from stoker_openstack.cinder import attachment, volume
from stoker_openstack.ec2.base import KEY_AND_VALUE, TranslatedResource, tags_as_map
from stoker_openstack.schema_helpers import at_least_one, between, fixed, schema


class Volume(TranslatedResource):
    """A Cinder volume. What Amazon calls a snapshot is a Cinder backup."""

    implementation = volume.Volume
    plans = implementation.plans
    renamed: ClassVar = {"AvailabilityZone": "availability_zone", "Size": "size"}
    schema = schema(
        "AWS::EC2::Volume",
        "A Cinder volume.",
        {
            "AvailabilityZone": fixed("string", "Its zone.", required=True),
            "Size": fixed("integer", "Its size, in GiB.", between(1)),
            "SnapshotId": fixed("string", "A Cinder backup to fill it from, by name or id."),
            "Tags": fixed("list", "Its metadata.", item=KEY_AND_VALUE),
        },
        check=lambda values: at_least_one(values, "Size", "SnapshotId"),
        holds_data="persistent",
    )

    def translate(self, values: JsonMap) -> JsonMap:
        backup = values.get("backup_id") or values.get("SnapshotId")
        return {"metadata": tags_as_map(values.get("Tags")), "backup_id": backup}

    def translate_observed(self, desired: JsonMap, observed: JsonMap) -> JsonMap:
        """Keep a snapshot's backup under its own key, because a restore could not change `SnapshotId`."""
        return {"backup_id": observed["backup_id"]} if "backup_id" in observed else {}


class VolumeAttachment(TranslatedResource):
    """The attachment of a volume to a server."""

    implementation = attachment.VolumeAttachment
    plans = implementation.plans
    renamed: ClassVar = {"InstanceId": "instance_uuid", "VolumeId": "volume_id", "Device": "mountpoint"}
    schema = schema(
        "AWS::EC2::VolumeAttachment",
        "Attaches a volume to a server.",
        {
            "InstanceId": fixed("string", "The id of the server.", required=True),
            "VolumeId": fixed("string", "The volume, by name or id.", required=True),
            "Device": fixed(
                "string",
                "The device that it should be; the hypervisor may choose another.",
                {"allowed_pattern": "/dev/vd[b-z]"},
                required=True,
            ),
        },
        prepares_replacement=True,
        holds_data="none",
    )
