"""A server's block devices. Both of Heat's forms are sent in Nova's current one."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import kinds
from stoker_openstack.fields import at_most_one, between, entry, exactly_one, fixed, given, maps, one_of
from stoker_openstack.stages import Job

_SOURCES = {
    "volume_id": ("volume", kinds.VOLUME),
    "snapshot_id": ("snapshot", kinds.VOLUME_SNAPSHOT),
    "image": ("image", kinds.IMAGE),
}
_PASSED = ("device_name", "device_type", "disk_bus", "boot_index", "volume_size", "volume_type")
_SHARED = {
    "volume_id": fixed("string", "An existing volume."),
    "snapshot_id": fixed("string", "A snapshot to make a volume from."),
    "volume_size": fixed("integer", "The size of the new volume, in GiB."),
    "delete_on_termination": fixed("boolean", "Whether the volume is deleted with the server."),
}

PROPERTIES = {
    "block_device_mapping": fixed(
        "list",
        "Its volumes, in the older form.",
        item=entry(device_name=fixed("string", "The device; `vda` boots.", required=True), **_SHARED),
    ),
    "block_device_mapping_v2": fixed(
        "list",
        "Its volumes and local disks.",
        item=entry(
            **_SHARED,
            image=fixed("string", "An image to make a volume from.", old_names=["image_id"]),
            swap_size=fixed("integer", "The size of a swap disk, in MiB."),
            ephemeral_size=fixed("integer", "The size of a local disk, in GiB.", between(1)),
            ephemeral_format=fixed(
                "string", "Its file system.", one_of("ext2", "ext3", "ext4", "xfs", "ntfs")
            ),
            device_name=fixed("string", "The device."),
            device_type=fixed("string", "What the guest sees.", one_of("cdrom", "disk")),
            disk_bus=fixed("string", "The bus.", one_of("ide", "lame_bus", "sata", "scsi", "usb", "virtio")),
            boot_index=fixed("integer", "0, a volume's default, boots; -1 does not."),
            volume_type=fixed("string", "The type of the new volume."),
        ),
    ),
}


def problems(values: JsonMap) -> Iterator[str]:
    yield from at_most_one(values, *PROPERTIES)
    old, new = maps(values, "block_device_mapping"), maps(values, "block_device_mapping_v2")
    for disk in old:
        yield from (f"block_device_mapping: {text}" for text in exactly_one(disk, "volume_id", "snapshot_id"))
    for disk in new:
        local = "ephemeral_size" if "ephemeral_size" in disk else "ephemeral_format"
        yield from (
            f"block_device_mapping_v2: {text}" for text in exactly_one(disk, *_SOURCES, "swap_size", local)
        )
    boots = [disk for disk in new if given(disk, *_SOURCES) and disk.get("boot_index", 0) == 0]
    if len(boots) + len(given(values, "image")) > 1:
        yield 'more than one source would boot: give the other disks "boot_index: -1"'
    if not (
        old or new or any(values.get(key) is UNKNOWN or values.get(key) for key in ("image", *PROPERTIES))
    ):
        yield 'it needs an "image", or a volume to boot from'


async def for_boot(job: Job) -> list[JsonMap]:
    old = [
        disk | {"boot_index": 0 if disk["device_name"].removeprefix("/dev/") == "vda" else -1}
        for disk in job.want.get("block_device_mapping", ())
    ]
    return [await _device(job, disk) for disk in (*old, *job.want.get("block_device_mapping_v2", ()))]


async def _device(job: Job, disk: JsonMap) -> JsonMap:
    device: JsonMap = {"source_type": "blank", "destination_type": "local", "boot_index": -1}
    if sources := given(disk, *_SOURCES):
        source, kind = _SOURCES[sources[0]]
        device = {"source_type": source, "destination_type": "volume", "boot_index": 0}
        device["uuid"] = await job.cloud.resolve(kind, disk[sources[0]])
    elif disk.get("swap_size"):
        device |= {"guest_format": "swap", "volume_size": disk["swap_size"]}
    else:
        device |= {"guest_format": disk.get("ephemeral_format"), "volume_size": disk.get("ephemeral_size")}
    device["delete_on_termination"] = disk.get("delete_on_termination", not sources)
    device |= {key: disk[key] for key in _PASSED if disk.get(key) not in (None, "")}
    return {key: value for key, value in device.items() if value is not None}
