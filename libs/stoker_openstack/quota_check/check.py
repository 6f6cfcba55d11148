"""The `stoker.plan_checks` entry point: compares a plan's demand with the limits of the caller's project."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from stoker_openstack import apis
from stoker_openstack.caller import cloud_for_caller
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.quota_check.demand import Demand, peak_demand
from stoker_openstack.quota_check.limits import CINDER, NEUTRON, NOVA, Quotas
from stoker_resources.caller import TOKEN
from stoker_resources.contract import ActionFailed
from stoker_resources.plan_checks import PlannedObject

if TYPE_CHECKING:
    from stoker_openstack.client import CloudClient

_FLAVOR_FIELDS = {"cores": "vcpus", "ram": "ram"}


def check_quotas(objects: Sequence[PlannedObject]) -> list[str]:
    """Return a warning for each quota that the plan would exceed, and for each service that cannot say."""
    demand = peak_demand(objects)
    concerned = [
        quotas
        for quotas in (NOVA, CINDER, NEUTRON)
        if demand.amounts.keys() & quotas.units.keys() or (quotas is NOVA and demand.flavors)
    ]
    if not concerned or TOKEN.get() is None:
        return []
    try:
        cloud = cloud_for_caller()
        if cloud is None:
            return ["The project's quotas were not checked: that needs a Keystone token."]
        return asyncio.run(_check_services(cloud, concerned, demand))
    except (ActionFailed, OSError) as error:
        return [f"The project's quotas were not checked: {error}"]


async def _check_services(cloud: "CloudClient", concerned: Sequence[Quotas], demand: Demand) -> list[str]:
    await cloud.project_id()  # Sign in first, so that a failure gives one warning for all services.
    found = await asyncio.gather(*(_check_service(cloud, quotas, demand) for quotas in concerned))
    return [warning for warnings in found for warning in warnings]


async def _check_service(cloud: "CloudClient", quotas: Quotas, demand: Demand) -> list[str]:
    try:
        limits = await quotas.read(cloud, demand.amounts)
        needed = demand.amounts + await _flavor_amounts(cloud, demand) if quotas is NOVA else demand.amounts
    except ActionFailed as error:
        return [f"The {quotas.name} quota was not checked: {error}"]
    except (KeyError, TypeError):
        return [f"The {quotas.name} quota was not checked: the answer lacks the limits or the usage."]
    return [
        f"The {quotas.name} quota of {limit.maximum} {unit} would be exceeded: the project uses "
        f"{limit.used}, and the plan needs {needed[quota]} more at its peak."
        for quota, unit in quotas.units.items()
        if needed[quota] and (limit := limits.get(quota)) and 0 <= limit.maximum < limit.used + needed[quota]
    ]


async def _flavor_amounts(cloud: "CloudClient", demand: Demand) -> Counter[str]:
    """Return the cores and RAM of the new and the resized servers.

    A flavor that does not exist counts as nothing, because the same plan may create it.
    """

    async def size(flavor: str | None) -> Counter[str]:
        found = await cloud.look_up(apis.FLAVOR, flavor) if flavor else {}
        return Counter({quota: found.get(field, 0) for quota, field in _FLAVOR_FIELDS.items()})

    amounts: Counter[str] = Counter()
    for (old, new), servers in demand.flavors.items():
        try:
            growth = await size(new) - await size(old)
        except CloudObjectNotFound:
            continue
        amounts.update({quota: amount * servers for quota, amount in growth.items()})
    return amounts
