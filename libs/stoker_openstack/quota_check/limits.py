"""Reads a project's limits and usage from Nova, Cinder and Neutron."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from stoker_openstack import apis
from stoker_openstack.service import Service, quoted

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient


class Limit(NamedTuple):
    """One quota of a project."""

    maximum: int
    """Negative if there is no limit."""
    used: int


@dataclass(frozen=True)
class Quotas:
    """The quotas of one service."""

    name: str
    service: Service
    units: Mapping[str, str]
    """What each quota counts, in words."""

    async def read(self, cloud: "CloudClient") -> dict[str, Limit]:
        """Return the project's limits, by quota."""
        raise NotImplementedError


@dataclass(frozen=True)
class _AbsoluteLimits(Quotas):
    """The quotas of a service that has the path `/limits`."""

    fields: Mapping[str, tuple[str, str]]
    """The fields with each quota's limit and usage."""

    async def read(self, cloud: "CloudClient") -> dict[str, Limit]:
        found = (await cloud.send(self.service, "GET", "/limits")).body["limits"]["absolute"]
        return {quota: Limit(found[maximum], found[used]) for quota, (maximum, used) in self.fields.items()}


class _QuotaDetails(Quotas):
    """Neutron's quotas. It leaves out those of the extensions that it lacks."""

    async def read(self, cloud: "CloudClient") -> dict[str, Limit]:
        path = f"/quotas/{quoted(await cloud.project_id())}/details"
        found = (await cloud.send(self.service, "GET", path)).body["quota"]
        return {quota: Limit(each["limit"], each["used"] + each["reserved"]) for quota, each in found.items()}


NOVA = _AbsoluteLimits(
    "Nova",
    apis.NOVA,
    {"instances": "instances", "cores": "cores", "ram": "MiB of RAM"},
    {
        "instances": ("maxTotalInstances", "totalInstancesUsed"),
        "cores": ("maxTotalCores", "totalCoresUsed"),
        "ram": ("maxTotalRAMSize", "totalRAMUsed"),
    },
)
CINDER = _AbsoluteLimits(
    "Cinder",
    apis.CINDER,
    {"volumes": "volumes", "gigabytes": "GiB of volumes"},
    {
        "volumes": ("maxTotalVolumes", "totalVolumesUsed"),
        "gigabytes": ("maxTotalVolumeGigabytes", "totalGigabytesUsed"),
    },
)
NEUTRON = _QuotaDetails(
    "Neutron",
    apis.NEUTRON,
    {
        "network": "networks",
        "subnet": "subnets",
        "subnetpool": "subnet pools",
        "port": "ports",
        "router": "routers",
        "floatingip": "floating IPs",
        "security_group": "security groups",
        "security_group_rule": "security group rules",
        "rbac_policy": "RBAC policies",
        "trunk": "trunks",
    },
)
