"""The `AWS::EC2::Instance` type."""

from collections.abc import Iterator
from contextlib import suppress
from typing import ClassVar

from stoker_hot.schema import Attribute
from stoker_hot.values import UNKNOWN, Json, JsonMap, has_unknown
from stoker_openstack import apis
from stoker_openstack.ec2 import backends
from stoker_openstack.ec2.base import KEY_AND_VALUE, TranslatedResource, amazon_only, tags_as_map
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.nova.server import Server
from stoker_openstack.octavia.base import BalancerFailed
from stoker_openstack.schema_helpers import (
    at_most_one,
    immutable,
    live,
    map_items,
    map_of,
    mutable,
    schema,
)
from stoker_openstack.stages import Plans, Stage, StageContext

_ADDRESS_ATTRIBUTES = ("PrivateIp", "PublicIp", "PrivateDnsName", "PublicDnsName")
_BLOCK_DEVICE = map_of(
    DeviceName=immutable("string", "The device; `vda` boots.", required=True),
    Ebs=immutable(
        "map",
        "The volume that is made for it.",
        fields={
            "SnapshotId": immutable("string", "The Cinder snapshot to make it from."),
            "VolumeSize": immutable("string", "Its size, in GiB.", {"allowed_pattern": "[0-9]{0,9}"}),
            "DeleteOnTermination": immutable(
                "boolean", "Whether it is deleted with the server.", default=True
            ),
        },
    ),
)


def _is_interface(entry: Json) -> bool:
    return isinstance(entry, str) or (
        isinstance(entry, dict)
        and "NetworkInterfaceId" in entry
        and str(entry.get("DeviceIndex")).isdecimal()
    )


def _problems(values: JsonMap) -> Iterator[str]:
    for groups in ("SecurityGroups", "SecurityGroupIds"):
        yield from at_most_one(values, groups, "NetworkInterfaces")
    for device in map_items(values, "BlockDeviceMappings"):
        if device.get("Ebs") is not UNKNOWN and "SnapshotId" not in device.get("Ebs", ()):
            yield 'BlockDeviceMappings: each item needs "Ebs" with a "SnapshotId"'
    entries = values.get("NetworkInterfaces", [])
    if not has_unknown(entries) and not all(map(_is_interface, entries)):
        yield 'NetworkInterfaces: each item is an id, or has "NetworkInterfaceId" and a number "DeviceIndex"'


def _port_of(entry: Json) -> str:
    return str(entry if isinstance(entry, str) else entry["NetworkInterfaceId"])


def _networks(values: JsonMap) -> list[JsonMap] | None:
    """Return a server's `networks`. Interfaces take the place of the subnet."""
    entries = values.get("NetworkInterfaces") or ()
    indexed = [
        (number if isinstance(each, str) else int(each["DeviceIndex"]), _port_of(each))
        for number, each in enumerate(entries)
    ]
    ports = [{"port": port} for _, port in sorted(indexed)]
    return ports or ([{"subnet": values["SubnetId"]}] if values.get("SubnetId") else None)


def _block_devices(values: JsonMap) -> list[JsonMap]:
    new = [
        {
            "device_name": each["DeviceName"],
            "snapshot_id": each["Ebs"]["SnapshotId"],
            "volume_size": int(each["Ebs"].get("VolumeSize") or 0) or None,
            "delete_on_termination": each["Ebs"].get("DeleteOnTermination", True),
        }
        for each in values.get("BlockDeviceMappings", ())
    ]
    return new + [
        {"device_name": each["Device"], "volume_id": each["VolumeId"]} for each in values.get("Volumes", ())
    ]


def _scheduler_hints(values: JsonMap) -> JsonMap:
    """Return the hints as a map. A key that is given several times has a list of values."""
    hints: dict[str, list[str]] = {}
    for hint in values.get("NovaSchedulerHints", ()):
        hints.setdefault(hint["Key"], []).append(hint["Value"])
    return {key: found if len(found) > 1 else found[0] for key, found in hints.items()}


_JOIN = Stage("join_balancers", stored_as="join_balancers")


class _BalancedServer(Server):
    """A server that is a member of the load balancers in its property `load_balancers`."""

    plans: ClassVar[Plans] = {
        **Server.plans,
        "create": (*Server.plans["create"], _JOIN),
        "update": (*Server.plans["update"], _JOIN),
        "delete": (Stage("leave_balancers", stored_as="leave_balancers"), *Server.plans["delete"]),
        "drain": (_JOIN,),
        "undrain": (_JOIN, Stage("wait_healthy", stored_as="wait_healthy")),
    }

    async def join_balancers(self, context: StageContext) -> None:
        """Add the server's address to each load balancer. It is disabled from a drain until the undrain."""
        if context.call.verb in ("drain", "undrain"):
            context.data["drained"] = context.call.verb == "drain"
        for name in context.desired.get("load_balancers", ()):
            balancer = await context.cloud.resolve_id(apis.LOAD_BALANCER, name)
            own, enabled = [context.physical_id], not context.data.get("drained")
            await backends.set_members(context, balancer, context.token_mark, own, enabled=enabled)

    async def wait_healthy(self, context: StageContext) -> None:
        for name in context.desired.get("load_balancers", ()):
            balancer = await context.cloud.resolve_id(apis.LOAD_BALANCER, name)
            await backends.wait_for_members(context, balancer, context.token_mark)

    async def leave_balancers(self, context: StageContext) -> None:
        for name in context.desired.get("load_balancers", ()):
            with suppress(CloudObjectNotFound, BalancerFailed):
                balancer = await context.cloud.resolve_id(apis.LOAD_BALANCER, name)
                await backends.set_members(context, balancer, context.token_mark, ())


class Instance(TranslatedResource):
    """A Nova server."""

    implementation = _BalancedServer
    plans = implementation.plans
    renamed: ClassVar = {
        "ImageId": "image",
        "InstanceType": "flavor",
        "KeyName": "key_name",
        "AvailabilityZone": "availability_zone",
        "UserData": "user_data",
        "LoadBalancerNames": "load_balancers",
    }
    schema = schema(
        "AWS::EC2::Instance",
        "A Nova server.",
        {
            "ImageId": immutable("string", "What it boots, by name or id.", required=True),
            "InstanceType": mutable("string", "Its flavor, by name or id.", required=True),
            "KeyName": immutable("string", "The key pair that may log in as `ec2-user`."),
            "AvailabilityZone": immutable("string", "The zone to run in."),
            "SubnetId": mutable(
                "string", "The subnet of its one interface, unless `NetworkInterfaces` is given."
            ),
            "NetworkInterfaces": mutable(
                "list", "Its ports: ids, or maps with `NetworkInterfaceId` and `DeviceIndex`."
            ),
            "SecurityGroups": immutable("list", "Its security groups, by name or id."),
            "SecurityGroupIds": immutable("list", "More security groups."),
            "UserData": immutable("string", "The script that it runs at its first boot.", write_only=True),
            "LoadBalancerNames": immutable("list", "The load balancers to join; a group sets this."),
            "Tags": mutable("list", "Its metadata.", item=KEY_AND_VALUE),
            "NovaSchedulerHints": immutable("list", "Hints for Nova's scheduler.", item=KEY_AND_VALUE),
            "Volumes": immutable(
                "list",
                "The existing volumes to attach.",
                default=[],
                item=map_of(
                    Device=immutable("string", "The device.", required=True),
                    VolumeId=immutable("string", "The volume, by name or id.", required=True),
                ),
            ),
            "BlockDeviceMappings": immutable(
                "list", "The volumes to make from snapshots.", item=_BLOCK_DEVICE
            ),
            **dict.fromkeys(("Monitoring", "SourceDestCheck"), amazon_only("boolean")),
            **dict.fromkeys(
                (
                    "DisableApiTermination",
                    "KernelId",
                    "PlacementGroupName",
                    "PrivateIpAddress",
                    "RamDiskId",
                    "Tenancy",
                ),
                amazon_only("string"),
            ),
        },
        {
            "AvailabilityZone": Attribute("string", "Its zone."),
            **dict.fromkeys(_ADDRESS_ATTRIBUTES, live("string", "Its first address, or `0.0.0.0`.")),
        },
        check=_problems,
        effects=lambda old, new: {"InstanceType": "restart"},
        prepares_replacement=True,
        drains=True,
        holds_data="ephemeral",
    )

    def translate(self, values: JsonMap) -> JsonMap:
        return {
            "admin_user": "ec2-user",
            "networks": _networks(values),
            "security_groups": [*values.get("SecurityGroups", ()), *values.get("SecurityGroupIds", ())],
            "metadata": tags_as_map(values.get("Tags")),
            "scheduler_hints": _scheduler_hints(values),
            "block_device_mapping": _block_devices(values),
        }

    def translate_observed(self, desired: JsonMap, observed: JsonMap) -> JsonMap:
        found: JsonMap = {}
        if "metadata" in observed:
            found["Tags"] = [{"Key": key, "Value": value} for key, value in observed["metadata"].items()]
        if "networks" in observed and (entries := desired.get("NetworkInterfaces")):
            found["NetworkInterfaces"] = [
                each for each in entries if {"port": _port_of(each)} in observed["networks"]
            ]
        elif "networks" in observed:
            found["SubnetId"] = None
        return found

    def translate_attributes(self, attributes: JsonMap) -> JsonMap:
        zone = attributes["show"].get("OS-EXT-AZ:availability_zone")
        return {"AvailabilityZone": zone} | dict.fromkeys(
            _ADDRESS_ATTRIBUTES, attributes["first_address"] or "0.0.0.0"
        )
