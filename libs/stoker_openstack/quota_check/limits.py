"""Reads a project's limits and usage from Nova, Cinder and Neutron."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

from stoker_openstack import apis
from stoker_openstack.errors import CloudError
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

    async def read(self, cloud: "CloudClient", needed: Container[str]) -> dict[str, Limit]:
        """Return the project's limits by quota: at least those in `needed` that the service has."""
        raise NotImplementedError


@dataclass(frozen=True)
class _AbsoluteLimits(Quotas):
    """The quotas of a service that has the path `/limits`."""

    fields: Mapping[str, tuple[str, str]]
    """The fields with each quota's limit and usage."""

    async def read(self, cloud: "CloudClient", needed: Container[str]) -> dict[str, Limit]:
        found = (await cloud.send(self.service, "GET", "/limits")).body["limits"]["absolute"]
        return {quota: Limit(found[maximum], found[used]) for quota, (maximum, used) in self.fields.items()}


_NEUTRON_COLLECTIONS = {
    "network": apis.NETWORK,
    "subnet": apis.SUBNET,
    "subnetpool": apis.SUBNET_POOL,
    "port": apis.PORT,
    "router": apis.ROUTER,
    "floatingip": apis.FLOATING_IP,
    "security_group": apis.SECURITY_GROUP,
    "security_group_rule": apis.SECURITY_RULE,
    "rbac_policy": apis.NEUTRON.collection("rbac-policies", "RBAC policy"),
    "trunk": apis.NEUTRON.collection("trunks"),
}


class _QuotaDetails(Quotas):
    """Neutron's quotas. It leaves out those of the extensions that it lacks."""

    async def read(self, cloud: "CloudClient", needed: Container[str]) -> dict[str, Limit]:
        project = await cloud.project_id()
        try:
            found = (await cloud.send(self.service, "GET", f"/quotas/{quoted(project)}/details")).body[
                "quota"
            ]
        except CloudError as error:
            # The details are an extension, and with the L2 gateway plug-in only administrators get them.
            if error.status not in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND):
                raise
            return await self._count(cloud, project, needed)
        return {quota: Limit(each["limit"], each["used"] + each["reserved"]) for quota, each in found.items()}

    async def _count(self, cloud: "CloudClient", project: str, needed: Container[str]) -> dict[str, Limit]:
        """Return the needed limits, each with the number of the project's objects as its usage."""
        limits = (await cloud.send(self.service, "GET", f"/quotas/{quoted(project)}")).body["quota"]
        return {
            quota: Limit(limits[quota], len(await cloud.list(collection, project_id=project, fields="id")))
            for quota, collection in _NEUTRON_COLLECTIONS.items()
            if quota in needed and quota in limits and limits[quota] >= 0
        }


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
