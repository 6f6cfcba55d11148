"""Works out how much of each quota a plan needs at its peak, from properties alone.

A value that is not known yet counts as nothing, so the result is a lower bound.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from stoker_hot.values import Json
from stoker_resources.plan_checks import PlannedObject

Values: TypeAlias = Mapping[str, Json]
Amounts: TypeAlias = Mapping[str, int]
"""Numbers by the name that a service has for the quota."""

_DEFAULT_EGRESS_RULES = 2
"""Neutron creates these with each security group, also if the template then removes them."""


@dataclass
class Demand:
    """What a plan adds to the project's usage before its deletes begin."""

    amounts: Counter[str] = field(default_factory=Counter)
    flavors: Counter[tuple[str | None, str]] = field(default_factory=Counter)
    """The number of servers by old and new flavor. A new server has None as its old flavor."""


def _maps(values: Values, key: str) -> list[Values]:
    return [each for each in values.get(key) or () if isinstance(each, Mapping)]


def _volumes(sizes: Iterable[Json]) -> Amounts:
    gigabytes = [int(size) if str(size).isdecimal() else 0 for size in sizes]
    return {"volumes": len(gigabytes), "gigabytes": sum(gigabytes)}


def _is_new_volume(disk: Values) -> bool:
    """Return whether Nova creates a volume for a block device. Its source may not be known yet."""
    is_other_disk = any(disk.get(key) for key in ("volume_id", "swap_size", "ephemeral_size"))
    return not is_other_disk and any(disk.get(key) for key in ("image", "snapshot_id", "volume_size"))


def _server(values: Values) -> Amounts:
    disks = _maps(values, "block_device_mapping") + _maps(values, "block_device_mapping_v2")
    nics = [nic for nic in _maps(values, "networks") if not nic.get("port")]
    return {
        "instances": 1,
        "port": sum(any(nic.get(key) for key in ("network", "subnet", "fixed_ip")) for nic in nics),
        **_volumes(disk.get("volume_size") for disk in disks if _is_new_volume(disk)),
    }


def _instance(values: Values) -> Amounts:
    disks = _maps(values, "BlockDeviceMappings")
    return {
        "instances": 1,
        "port": int(bool(values.get("SubnetId")) and not values.get("NetworkInterfaces")),
        **_volumes((disk.get("Ebs") or {}).get("VolumeSize") for disk in disks),
    }


def _one(*quotas: str) -> Callable[[Values], Amounts]:
    return lambda values: dict.fromkeys(quotas, 1)


def _security_group(values: Values) -> Amounts:
    return {"security_group": 1, "security_group_rule": _DEFAULT_EGRESS_RULES}


_USAGE: dict[str, Callable[[Values], Amounts]] = {
    "AWS::EC2::EIP": _one("floatingip"),
    "AWS::EC2::Instance": _instance,
    "AWS::EC2::NetworkInterface": _one("port"),
    "AWS::EC2::RouteTable": _one("router"),
    "AWS::EC2::SecurityGroup": _security_group,
    "AWS::EC2::Subnet": _one("subnet", "port"),
    "AWS::EC2::VPC": _one("network", "router"),
    "AWS::EC2::Volume": lambda values: _volumes([values.get("Size")]),
    "OS::Cinder::Volume": lambda values: _volumes([values.get("size")]),
    "OS::Neutron::FloatingIP": _one("floatingip"),
    "OS::Neutron::Net": _one("network"),
    "OS::Neutron::Port": _one("port"),
    "OS::Neutron::ProviderNet": _one("network"),
    "OS::Neutron::RBACPolicy": _one("rbac_policy"),
    "OS::Neutron::Router": _one("router"),
    "OS::Neutron::RouterInterface": lambda values: {"port": int(bool(values.get("subnet")))},
    "OS::Neutron::SecurityGroup": _security_group,
    "OS::Neutron::SecurityGroupRule": _one("security_group_rule"),
    "OS::Neutron::Subnet": _one("subnet"),
    "OS::Neutron::SubnetPool": _one("subnetpool"),
    "OS::Neutron::Trunk": _one("trunk"),
    "OS::Nova::FloatingIP": _one("floatingip"),
    "OS::Nova::Server": _server,
}
"""What one object of each type uses, besides its flavor and its inline rules."""

_FLAVOR_PROPERTY = {"AWS::EC2::Instance": "InstanceType", "OS::Nova::Server": "flavor"}
_RULE_PROPERTIES = {
    "AWS::EC2::SecurityGroup": ("SecurityGroupIngress", "SecurityGroupEgress"),
    "OS::Neutron::SecurityGroup": ("rules",),
}


def peak_demand(objects: Iterable[PlannedObject]) -> Demand:
    """Return the demand of a plan.

    A replacement is created before the old object is deleted, and deletes come last, so neither frees
    anything in time. Nor does an object that shrinks, because it may be updated after one that grows.
    """
    demand = Demand()
    for each in objects:
        usage, after = _USAGE.get(each.type), each.after or {}
        if usage is None or each.action == "delete" or after.get("tenant_id"):
            continue
        is_update = each.action == "update"
        before = (each.before or {}) if is_update else {}
        if is_update and each.type.endswith("::Volume") and not (before.get("size") or before.get("Size")):
            continue  # The volume has the size of its source, so its growth is not known.
        demand.amounts += Counter(usage(after)) - Counter(usage(before) if is_update else {})
        for key in _RULE_PROPERTIES.get(each.type, ()):  # New rules are added before old ones are deleted.
            added = [rule for rule in _maps(after, key) if rule not in _maps(before, key)]
            demand.amounts += Counter(security_group_rule=len(added))
        key = _FLAVOR_PROPERTY.get(each.type, "")
        old, new = before.get(key), after.get(key)
        if new and new != old and (old or not is_update):
            demand.flavors[old, new] += 1
    return demand
