"""Keeps servers in the pools of an `AWS::ElasticLoadBalancing::LoadBalancer`.

A pool's name is the port of its members. A member's name says who added it, and for which server.
"""

from collections.abc import Collection as Names

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.octavia.base import wait_if_immutable
from stoker_openstack.octavia.pools import PoolMember, wait_until_healthy
from stoker_openstack.service import Collection
from stoker_openstack.stages import NotReady, StageContext
from stoker_resources.contract import ActionFailed


async def first_address(context: StageContext, server: str) -> str:
    """Return the first fixed address of a server, which is given by name or id."""
    networks = (await context.cloud.look_up(apis.SERVER, server))["addresses"].values()
    fixed = (each for addresses in networks for each in addresses if each["OS-EXT-IPS:type"] == "fixed")
    if (address := next(fixed, None)) is None:
        raise ActionFailed(f"The server {server} has no address for the load balancer.")
    return str(address["addr"])


async def members(context: StageContext, balancer: str, prefix: str) -> list[tuple[JsonMap, list[JsonMap]]]:
    """Return each pool of a load balancer, with those of its members whose names have the prefix."""
    found = []
    for pool in await context.cloud.list(apis.POOL, loadbalancer_id=balancer):
        listed = await context.cloud.list(_members_of(pool))
        found.append((pool, [each for each in listed if each["name"].startswith(prefix)]))
    return found


async def set_members(
    context: StageContext, balancer: str, prefix: str, servers: Names[str], *, enabled: bool = True
) -> None:
    """Make the members with the prefix be exactly these servers, in every pool, and wait for Octavia."""
    wanted = {(prefix + server, await first_address(context, server)) for server in servers}
    for pool, existing in await members(context, balancer, prefix):
        collection = _members_of(pool)
        for name, address in sorted(wanted - {(each["name"], each["address"]) for each in existing}):
            fields = {"name": name, "address": address, "protocol_port": int(pool["name"])}
            await wait_if_immutable(
                context, context.cloud.create(collection, fields | {"admin_state_up": enabled})
            )
        for each in existing:
            if (each["name"], each["address"]) not in wanted:
                await wait_if_immutable(context, context.cloud.delete(collection, each["id"]))
            elif each["admin_state_up"] != enabled:
                change = context.cloud.update(collection, each["id"], {"admin_state_up": enabled})
                await wait_if_immutable(context, change)
    actual = await context.cloud.get_or_none(apis.LOAD_BALANCER, balancer)
    if actual and PoolMember.status.is_busy(actual):
        raise NotReady


async def wait_for_members(context: StageContext, balancer: str, prefix: str) -> None:
    """Wait until the members with the prefix are healthy."""
    for pool, existing in await members(context, balancer, prefix):
        for member in existing:
            await wait_until_healthy(context, member, pool["id"])


def _members_of(pool: JsonMap) -> Collection:
    return PoolMember.collection.below(pool=pool["id"])
