"""A server's address attributes. They are read from Neutron, because Nova learns of floating IPs late."""

from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.neutron.ports import NOVA_MAC_FIELD, network_and_subnets, server_ports
from stoker_openstack.stages import StageContext

_TYPE_FIELD = "OS-EXT-IPS:type"


async def address_attributes(context: StageContext, server: JsonMap) -> JsonMap:
    """Return `addresses`, `networks` and `first_address`.

    Each network is listed under its name and its id.
    """
    ports = await server_ports(context, server)
    floating = (
        await context.cloud.list_if_offered(apis.FLOATING_IP, port_id=[port["id"] for port in ports])
        if ports
        else []
    )
    addresses: dict[str, list[JsonMap]] = {}
    for port in ports:
        network_details = await network_and_subnets(context, port)
        found = [
            _address(each["ip_address"], port, "fixed") | {"port": port["id"]} | network_details
            for each in port["fixed_ips"]
        ]
        found += [
            _address(each["floating_ip_address"], port, "floating")
            for each in floating
            if each["port_id"] == port["id"]
        ]
        for key in dict.fromkeys(
            [(network_details["network"] or {}).get("name") or port["network_id"], port["network_id"]]
        ):
            addresses.setdefault(key, []).extend(found)
    networks = {key: [each["addr"] for each in found] for key, found in addresses.items()}
    first = next((found[0] for found in networks.values() if found), "")
    return {"addresses": addresses, "networks": networks, "first_address": first}


def _address(address: str, port: JsonMap, kind: str) -> JsonMap:
    """Return an address in the form in which Nova lists one."""
    version = 6 if ":" in address else 4
    return {
        "addr": address,
        "version": version,
        NOVA_MAC_FIELD: port["mac_address"],
        _TYPE_FIELD: kind,
        "port": None,
    }
