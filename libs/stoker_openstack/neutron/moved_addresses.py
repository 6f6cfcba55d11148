"""Releases a port's floating IPs while its addresses change, and restores them afterwards.

The released ones are kept in a record, because a checkpoint is dropped when an update fails, and the rollback
must restore them too.
"""

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.errors import CloudObjectNotFound, TransientCloudError
from stoker_openstack.stages import StageContext

_RECORD = "released-floating-ips"
"""The kind of the records. Each has a port's id, and maps floating IPs' ids to the addresses they led to."""


async def release(context: StageContext, addresses: list[JsonMap]) -> None:
    """Disassociate the floating IPs that lead to any of these addresses of the resource's port."""
    call, port, leaving = context.call, context.physical_id, {each["ip_address"] for each in addresses}
    floating = await context.cloud.list_if_offered(apis.FLOATING_IP, port_id=port) if leaving else []
    released = {
        each["id"]: each["fixed_ip_address"] for each in floating if each["fixed_ip_address"] in leaving
    }
    if released:
        await call.host.update_record(call, _RECORD, port, lambda earlier: released | (earlier or {}))
    for identifier in released:
        await context.cloud.update(apis.FLOATING_IP, identifier, {"port_id": None})


async def restore(context: StageContext) -> None:
    """Point each released floating IP that is still free at the port.

    It leads to its old address if the port has that one, and otherwise to an IPv4 address that has no other.
    """
    port = context.physical_id
    if not (released := await context.call.host.get_record(context.call, _RECORD, port)):
        return
    addresses = [each["ip_address"] for each in (await context.cloud.get(apis.PORT, port))["fixed_ips"]]
    for identifier, old in released.items():
        actual = await context.cloud.get_or_none(apis.FLOATING_IP, identifier)
        taken = {
            each["fixed_ip_address"] for each in await context.cloud.list(apis.FLOATING_IP, port_id=port)
        }
        usable = sorted(
            (each for each in addresses if ":" not in each), key=lambda each: (each != old, each in taken)
        )
        if actual and not actual["port_id"] and usable:
            await _associate(context, identifier, usable[0])
    await forget(context)


async def _associate(context: StageContext, identifier: str, address: str) -> None:
    try:
        target = {"port_id": context.physical_id, "fixed_ip_address": address}
        await context.cloud.update(apis.FLOATING_IP, identifier, target)
    except CloudObjectNotFound as error:
        # The address's subnet has no router yet. The same update may be about to add the interface.
        raise TransientCloudError(str(error), error.status) from None


async def forget(context: StageContext) -> None:
    """Delete the port's record."""
    await context.call.host.delete_record(context.call, _RECORD, context.physical_id)
