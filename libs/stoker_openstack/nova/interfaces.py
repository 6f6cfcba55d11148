"""Brings a server's interfaces in line with its `networks`, working from the ports that Neutron shows."""

from stoker_hot.values import JsonMap, same
from stoker_openstack import kinds
from stoker_openstack.errors import Missing
from stoker_openstack.neutron.ports import port_body
from stoker_openstack.nova.addresses import ports_of
from stoker_openstack.stages import Job, Later
from stoker_openstack.wire import Field, to_wire
from stoker_resources.contract import ActionFailed

_IDS = {
    "network": Field("network", kinds.NETWORK),
    "subnet": Field("subnet", kinds.SUBNET),
    "port": Field("port", kinds.PORT),
    "port_extra_properties": None,
}


async def _resolved(job: Job, values: JsonMap) -> list[JsonMap]:
    found = []
    for entry in values.get("networks", ()):
        nic = {key: value for key, value in (await to_wire(job.cloud, _IDS, entry)).items() if value}
        found.append(nic | {"extra": entry.get("port_extra_properties", {})})
    return [nic for nic in found if "allocate_network" not in nic]


async def _still_known(job: Job, values: JsonMap) -> list[JsonMap]:
    """For stored properties: a name that no longer leads to one object must not block every update."""
    found = []
    for entry in values.get("networks", ()):
        try:
            found += await _resolved(job, {"networks": [entry]})
        except ActionFailed as error:
            if error.retry:
                raise
    return found


def _allocation(values: JsonMap) -> str | None:
    entries = values.get("networks") or [{"allocate_network": "auto"}]
    return str(entries[0]["allocate_network"]) if entries[0].get("allocate_network") else None


def _needs_own_port(nic: JsonMap) -> bool:
    """Nova makes a port from a network and an address, and from nothing else."""
    return "port" not in nic and bool(nic.get("subnet") or nic["extra"] or nic.get("floating_ip"))


def _fits(nic: JsonMap, port: JsonMap) -> bool:
    if "port" in nic:
        return bool(port["id"] == nic["port"])
    asked = {"subnet_id": nic.get("subnet"), "ip_address": nic.get("fixed_ip")}
    return (
        nic.get("network") in (None, port["network_id"])
        and (nic["extra"].get("mac_address") or port["mac_address"]).lower() == port["mac_address"]
        and all(any(one[key] == value for one in port["fixed_ips"]) for key, value in asked.items() if value)
    )


def _pair(nics: list[JsonMap], ports: list[JsonMap]) -> list[JsonMap | None]:
    """The port of each entry. The most exact entries choose first."""
    free, chosen = list(ports), {}
    exactness = [[key not in nic for key in ("port", "fixed_ip", "subnet")] for nic in nics]
    for index in sorted(range(len(nics)), key=exactness.__getitem__):
        if port := next((port for port in free if _fits(nics[index], port)), None):
            free.remove(port)
            chosen[index] = port
    return [chosen.get(index) for index in range(len(nics))]


async def own_ports(job: Job) -> list[JsonMap]:
    """Those that were made for the server, and that Nova therefore does not delete with it."""
    ports = await job.cloud.list(kinds.PORT, description=job.mark)
    adopted = job.data.get("ports")
    return ports + (await job.cloud.list(kinds.PORT, id=adopted) if adopted else [])


async def _with_ports(job: Job, nics: list[JsonMap]) -> list[JsonMap]:
    """Gives each entry that needs one a port of its own, reusing those of an attempt that was cut short."""
    needy = [nic for nic in nics if _needs_own_port(nic)]
    spare = [port for port in await own_ports(job) if not port["device_id"]] if needy else []
    for number, (nic, port) in enumerate(zip(needy, _pair(needy, spare), strict=True)):
        nic["port"] = (port or await _make_port(job, nic, number))["id"]
    return nics


async def _make_port(job: Job, nic: JsonMap, number: int) -> JsonMap:
    network = nic.get("network") or (await job.cloud.get(kinds.SUBNET, nic["subnet"]))["network_id"]
    values = {
        "network": network,
        "fixed_ips": [{"subnet": nic.get("subnet"), "ip_address": nic.get("fixed_ip")}],
    }
    if job.want.get("security_groups"):
        values["security_groups"] = job.want["security_groups"]
    names = {"name": f"{job.call.name[:200]}-port-{number}", "description": job.mark}
    return await job.cloud.add(kinds.PORT, await port_body(job, values | nic["extra"]) | names)


async def for_boot(job: Job) -> str | list[JsonMap]:
    if allocation := _allocation(job.want):
        return allocation
    requests = []
    for nic in await _with_ports(job, await _resolved(job, job.want)):
        asked = (
            {"port": nic["port"]}
            if "port" in nic
            else {"uuid": nic["network"], "fixed_ip": nic.get("fixed_ip")}
        )
        requests.append({key: value for key, value in (asked | {"tag": nic.get("tag")}).items() if value})
    return requests


async def _attached(job: Job) -> list[JsonMap]:
    return await ports_of(job, await job.cloud.get(kinds.SERVER, job.id))


async def _detach_all(job: Job, ports: list[JsonMap]) -> None:
    for port in ports:
        if (note := f"detach {port['id']}") not in job.notes:
            await job.cloud.remove(kinds.SERVER, port["device_id"], "os-interface", port["id"])
            job.notes[note] = True
    if ports:
        raise Later


async def detach_unwanted(job: Job) -> None:
    """Only what the old `networks` asked for: an interface that someone else attached stays."""
    ports = await _attached(job)
    if "unwanted" not in job.notes:
        job.notes["unwanted"] = await _unwanted(job, ports)
        if job.notes["unwanted"]:
            raise Later  # a second reckoning, with some of them gone, could pick others
    await _detach_all(job, [port for port in ports if port["id"] in job.notes["unwanted"]])
    for port in await own_ports(job):
        if port["id"] in job.notes["unwanted"]:
            await job.cloud.remove(kinds.PORT, port["id"])


async def _unwanted(job: Job, ports: list[JsonMap]) -> list[str]:
    if _allocation(job.want) == _allocation(job.had) == "auto":
        return []
    before = ports if _allocation(job.had) else _pair(await _still_known(job, job.had), ports)
    kept = _pair(await _resolved(job, job.want), ports)
    return [port["id"] for port in before if port and port not in kept]


async def attach_missing(job: Job) -> None:
    nics, ports = await _resolved(job, job.want), await _attached(job)
    path = kinds.SERVER.at(job.id, "os-interface")
    if _allocation(job.want) == "auto" and not ports:
        await job.cloud.request(kinds.SERVER, "POST", path, {"interfaceAttachment": {}})
    missing = [nic for nic, port in zip(nics, _pair(nics, ports), strict=True) if not port]
    for nic in await _with_ports(job, missing):
        request: JsonMap = {"port_id": nic["port"]} if "port" in nic else {"net_id": nic["network"]}
        if "port" not in nic and "fixed_ip" in nic:
            request["fixed_ips"] = [{"ip_address": nic["fixed_ip"]}]
        if "tag" in nic:
            request["tag"] = nic["tag"]
        await job.cloud.request(kinds.SERVER, "POST", path, {"interfaceAttachment": request})


async def furnish(job: Job) -> None:
    """Sets the ports' options, security groups and floating IPs."""
    nics = await _resolved(job, job.want)
    before = job.had.get("networks", ())
    dropped = {one.get("floating_ip") for one in before} - {nic.get("floating_ip") for nic in nics}
    ports = await _attached(job) if job.had or any("floating_ip" in nic for nic in nics) else []
    for address in filter(None, dropped):
        real = await job.cloud.maybe(kinds.FLOATING_IP, address)
        if real and real["port_id"] in [port["id"] for port in ports]:
            await job.cloud.change(kinds.FLOATING_IP, address, {"port_id": None})
    for entry, nic, port in zip(job.want.get("networks", ()), nics, _pair(nics, ports), strict=False):
        if port and job.had and "port" not in nic and not any(same(entry, old) for old in before):
            options = {key: value for key, value in nic["extra"].items() if key != "mac_address"}
            groups = (
                {"security_groups": job.want["security_groups"]} if job.want.get("security_groups") else {}
            )
            if body := await port_body(job, groups | options):
                await job.cloud.change(kinds.PORT, port["id"], body)
        if port and "floating_ip" in nic:
            target = {"port_id": port["id"], "fixed_ip_address": nic.get("fixed_ip")}
            await job.cloud.change(kinds.FLOATING_IP, nic["floating_ip"], target)


def _exclusive(nic: JsonMap) -> bool:
    return bool(nic.get("port") or nic.get("fixed_ip") or nic["extra"].get("mac_address"))


async def exclusive_ports(job: Job) -> list[JsonMap]:
    nics = [nic for nic in await _still_known(job, job.want) if _exclusive(nic)]
    ports = await job.cloud.list(kinds.PORT, device_id=job.id) if nics else []
    return list(filter(None, _pair(nics, ports)))


async def release(job: Job) -> None:
    """Lets go of the ports and addresses that a replacement may name. Other interfaces go on working."""
    nics = [nic for nic in await _still_known(job, job.want) if _exclusive(nic)]
    await _detach_all(job, await exclusive_ports(job))
    spare = [port for port in await own_ports(job) if not port["device_id"]] if nics else []
    for port in filter(None, _pair(nics, spare)):
        await job.cloud.remove(kinds.PORT, port["id"])


async def take_back(job: Job) -> None:
    """Takes them from the replacement, which is deleted only later; never from a stranger."""
    nics = [nic for nic in await _still_known(job, job.want) if _exclusive(nic)]
    for heir in await job.cloud.list(kinds.SERVER, tags=job.lineage) if nics else []:
        if heir["id"] == job.id:
            continue
        if heir["status"] == "BUILD":
            raise Later
        held = await job.cloud.list(kinds.PORT, device_id=heir["id"])
        await _detach_all(job, list(filter(None, _pair(nics, held))))
        marks = [tag for tag in heir["tags"] if tag.startswith("stoker:")]
        made = await job.cloud.list(kinds.PORT, description=marks) if marks else []
        for port in filter(None, _pair(nics, made)):
            await job.cloud.remove(kinds.PORT, port["id"])


async def made_by_heat(job: Job) -> list[str]:
    """The ports that Heat made for an adopted server, which are now this resource's to delete."""
    nics = await _resolved(job, job.want)
    pairs = zip(nics, _pair(nics, await _attached(job)), strict=True)
    return [port["id"] for nic, port in pairs if port and _needs_own_port(nic)]


async def observed(job: Job) -> JsonMap:
    entries = job.want.get("networks", ())
    try:
        nics = await _resolved(job, job.want)
    except Missing:
        return {}
    if not nics:
        return {}
    pairs = zip(entries, _pair(nics, await _attached(job)), strict=True)
    return {"networks": [entry for entry, port in pairs if port]}
