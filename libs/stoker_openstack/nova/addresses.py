"""A server's addresses, read from Neutron, because Nova's copy learns of floating IPs late."""

from stoker_hot.values import JsonMap
from stoker_openstack import kinds
from stoker_openstack.neutron.ports import surroundings
from stoker_openstack.stages import Job

_MAC, _TYPE = "OS-EXT-IPS-MAC:mac_addr", "OS-EXT-IPS:type"


async def ports_of(job: Job, server: JsonMap) -> list[JsonMap]:
    """In the order of the server's interfaces, which only Nova knows."""
    macs = [address.get(_MAC) for addresses in server["addresses"].values() for address in addresses]
    ports = await job.cloud.list(kinds.PORT, device_id=server["id"])
    return sorted(ports, key=lambda port: [*macs, port["mac_address"]].index(port["mac_address"]))


async def address_attributes(job: Job, server: JsonMap) -> JsonMap:
    """Each network is listed under its name and under its id."""
    ports = await ports_of(job, server)
    floating = (
        await job.cloud.list(kinds.FLOATING_IP, port_id=[port["id"] for port in ports]) if ports else []
    )
    addresses: dict[str, list[JsonMap]] = {}
    for port in ports:
        around = await surroundings(job, port)
        found = [
            _address(one["ip_address"], port, "fixed") | {"port": port["id"]} | around
            for one in port["fixed_ips"]
        ]
        found += [
            _address(one["floating_ip_address"], port, "floating")
            for one in floating
            if one["port_id"] == port["id"]
        ]
        for key in dict.fromkeys(
            [(around["network"] or {}).get("name") or port["network_id"], port["network_id"]]
        ):
            addresses.setdefault(key, []).extend(found)
    networks = {key: [one["addr"] for one in found] for key, found in addresses.items()}
    first = next((found[0] for found in networks.values() if found), "")
    return {"addresses": addresses, "networks": networks, "first_address": first}


def _address(address: str, port: JsonMap, kind: str) -> JsonMap:
    version = 6 if ":" in address else 4
    return {"addr": address, "version": version, _MAC: port["mac_address"], _TYPE: kind, "port": None}
