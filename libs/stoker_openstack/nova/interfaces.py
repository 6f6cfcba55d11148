"""Brings a server's network interfaces in line with its `networks` property.

A NIC is one item of `networks`, with names resolved to ids and its `port_extra_properties` under `extra`.
NICs are matched against the ports that Neutron shows, so no function depends on what an earlier attempt did.
"""

from stoker_hot.values import JsonMap, same
from stoker_openstack import apis
from stoker_openstack.errors import CloudObjectNotFound
from stoker_openstack.field_mapping import ApiProperty, includes, to_api
from stoker_openstack.neutron.ports import port_body, server_ports
from stoker_openstack.stages import NotReady, SaveProgress, StageContext
from stoker_resources.contract import ActionFailed

_NIC_FIELDS = {
    "network": ApiProperty("string", refers_to=apis.NETWORK),
    "subnet": ApiProperty("string", refers_to=apis.SUBNET),
    "port": ApiProperty("string", refers_to=apis.PORT),
    "port_extra_properties": ApiProperty("map", sent=False),
}


async def _resolve_nics(context: StageContext, values: JsonMap) -> list[JsonMap]:
    """Return the NICs of a server's properties."""
    found = []
    for entry in values.get("networks", ()):
        nic = {
            key: value for key, value in (await to_api(context.cloud, _NIC_FIELDS, entry)).items() if value
        }
        found.append(nic | {"extra": entry.get("port_extra_properties", {})})
    return [nic for nic in found if "allocate_network" not in nic]


async def _resolvable_nics(context: StageContext, values: JsonMap) -> list[JsonMap]:
    """Return the NICs whose names still resolve. A stale name in stored properties must not block updates."""
    found = []
    for entry in values.get("networks", ()):
        try:
            found += await _resolve_nics(context, {"networks": [entry]})
        except ActionFailed as error:
            if error.retry:
                raise
    return found


def _allocation_mode(values: JsonMap) -> str | None:
    """Return `auto` or `none` if Nova chooses the networks, and None if the template lists them."""
    entries = values.get("networks") or [{"allocate_network": "auto"}]
    return str(entries[0]["allocate_network"]) if entries[0].get("allocate_network") else None


def _needs_own_port(nic: JsonMap) -> bool:
    """Return whether Stoker must create the NIC's port.

    Nova can create one only from a network and an address.
    """
    return "port" not in nic and bool(nic.get("subnet") or nic["extra"] or nic.get("floating_ip"))


def _port_matches(nic: JsonMap, port: JsonMap) -> bool:
    """Return whether the port has all that the NIC asks for."""
    if "port" in nic:
        return bool(port["id"] == nic["port"])
    requested = {"subnet_id": nic.get("subnet"), "ip_address": nic.get("fixed_ip")}
    return (
        nic.get("network") in (None, port["network_id"])
        and (nic["extra"].get("mac_address") or port["mac_address"]).lower() == port["mac_address"]
        and all(
            any(includes(each[key], value) for each in port["fixed_ips"])
            for key, value in requested.items()
            if value
        )
    )


def _match_ports(nics: list[JsonMap], ports: list[JsonMap]) -> list[JsonMap | None]:
    """Return the port of each NIC, or None where none matches. The most specific NICs choose first."""
    free, chosen = list(ports), {}
    exactness = [[key not in nic for key in ("port", "fixed_ip", "subnet")] for nic in nics]
    for index in sorted(range(len(nics)), key=exactness.__getitem__):
        if port := next((port for port in free if _port_matches(nics[index], port)), None):
            free.remove(port)
            chosen[index] = port
    return [chosen.get(index) for index in range(len(nics))]


async def owned_ports(context: StageContext) -> list[JsonMap]:
    """Return the ports that Stoker or Heat created for the server.

    Nova does not delete them with the server.
    """
    ports = await context.cloud.list(apis.PORT, description=context.token_mark)
    adopted = context.data.get("ports")
    return ports + (await context.cloud.list(apis.PORT, id=adopted) if adopted else [])


async def _ensure_ports(context: StageContext, nics: list[JsonMap]) -> list[JsonMap]:
    """Set `port` on each NIC that needs its own, reusing the ports that an interrupted attempt created."""
    needing_port = [nic for nic in nics if _needs_own_port(nic)]
    unattached = (
        [port for port in await owned_ports(context) if not port["device_id"]] if needing_port else []
    )
    for number, (nic, port) in enumerate(
        zip(needing_port, _match_ports(needing_port, unattached), strict=True)
    ):
        nic["port"] = (port or await _create_port(context, nic, number))["id"]
    return nics


async def _create_port(context: StageContext, nic: JsonMap, number: int) -> JsonMap:
    network = nic.get("network") or (await context.cloud.get(apis.SUBNET, nic["subnet"]))["network_id"]
    values = {
        "network": network,
        "fixed_ips": [{"subnet": nic.get("subnet"), "ip_address": nic.get("fixed_ip")}],
    }
    if context.desired.get("security_groups"):
        values["security_groups"] = context.desired["security_groups"]
    names = {"name": f"{context.call.name[:200]}-port-{number}", "description": context.token_mark}
    return await context.cloud.create(apis.PORT, await port_body(context, values | nic["extra"]) | names)


async def boot_networks(context: StageContext) -> str | list[JsonMap]:
    """Return the `networks` field of the request that creates the server. Create any ports that it needs."""
    if allocation := _allocation_mode(context.desired):
        return allocation
    requests = []
    for nic in await _ensure_ports(context, await _resolve_nics(context, context.desired)):
        requested = (
            {"port": nic["port"]}
            if "port" in nic
            else {"uuid": nic["network"], "fixed_ip": nic.get("fixed_ip")}
        )
        requests.append({key: value for key, value in (requested | {"tag": nic.get("tag")}).items() if value})
    return requests


async def _attached_ports(context: StageContext) -> list[JsonMap]:
    return await server_ports(context, await context.cloud.get(apis.SERVER, context.physical_id))


async def _detach_all(context: StageContext, ports: list[JsonMap]) -> None:
    """Ask Nova once to detach each port, and raise `NotReady` unless the list is empty."""
    for port in ports:
        if port["id"] not in context.notes.detaching_ports:
            await context.cloud.delete(apis.SERVER, port["device_id"], "os-interface", port["id"])
            context.notes.detaching_ports.append(port["id"])
    if ports:
        raise NotReady


async def detach_unwanted(context: StageContext) -> None:
    """Detach the interfaces that the template no longer lists, and delete the owned ports among them.

    An interface that the previous `networks` did not ask for was attached by someone else, and stays.
    """
    ports = await _attached_ports(context)
    if context.notes.unwanted_ports is None:
        context.notes.unwanted_ports = await _unwanted_port_ids(context, ports)
        if context.notes.unwanted_ports:
            raise SaveProgress  # Store the choice first: with some ports gone, a second match could differ.
    await _detach_all(context, [port for port in ports if port["id"] in context.notes.unwanted_ports])
    for port in await owned_ports(context):
        if port["id"] in context.notes.unwanted_ports:
            await context.cloud.delete(apis.PORT, port["id"])


async def _unwanted_port_ids(context: StageContext, ports: list[JsonMap]) -> list[str]:
    """Return the ids of the ports that match the previous `networks`, and not the desired."""
    if _allocation_mode(context.desired) == _allocation_mode(context.previous) == "auto":
        return []
    before = (
        ports
        if _allocation_mode(context.previous)
        else _match_ports(await _resolvable_nics(context, context.previous), ports)
    )
    kept = _match_ports(await _resolve_nics(context, context.desired), ports)
    return [port["id"] for port in before if port and port not in kept]


async def attach_missing(context: StageContext) -> None:
    """Attach an interface for each NIC that has no matching port."""
    nics, ports = await _resolve_nics(context, context.desired), await _attached_ports(context)
    path = apis.SERVER.object_path(context.physical_id, "os-interface")
    if _allocation_mode(context.desired) == "auto" and not ports:
        await context.cloud.request(apis.SERVER, "POST", path, {"interfaceAttachment": {}})
    missing = [nic for nic, port in zip(nics, _match_ports(nics, ports), strict=True) if not port]
    for nic in await _ensure_ports(context, missing):
        request: JsonMap = {"port_id": nic["port"]} if "port" in nic else {"net_id": nic["network"]}
        if "port" not in nic and "fixed_ip" in nic:
            request["fixed_ips"] = [{"ip_address": nic["fixed_ip"]}]
        if "tag" in nic:
            request["tag"] = nic["tag"]
        await context.cloud.request(apis.SERVER, "POST", path, {"interfaceAttachment": request})


async def configure_ports(context: StageContext) -> None:
    """Set the ports' options, security groups and floating IPs."""
    nics = await _resolve_nics(context, context.desired)
    before = context.previous.get("networks", ())
    dropped = {each.get("floating_ip") for each in before} - {nic.get("floating_ip") for nic in nics}
    ports = (
        await _attached_ports(context)
        if context.previous or any("floating_ip" in nic for nic in nics)
        else []
    )
    for address in filter(None, dropped):
        actual = await context.cloud.get_or_none(apis.FLOATING_IP, address)
        if actual and actual["port_id"] in [port["id"] for port in ports]:
            await context.cloud.update(apis.FLOATING_IP, address, {"port_id": None})
    for entry, nic, port in zip(
        context.desired.get("networks", ()), nics, _match_ports(nics, ports), strict=False
    ):
        if port and context.previous and "port" not in nic and not any(same(entry, old) for old in before):
            options = {key: value for key, value in nic["extra"].items() if key != "mac_address"}
            groups = (
                {"security_groups": context.desired["security_groups"]}
                if context.desired.get("security_groups")
                else {}
            )
            if body := await port_body(context, groups | options):
                await context.cloud.update(apis.PORT, port["id"], body)
        if port and "floating_ip" in nic:
            target = {"port_id": port["id"], "fixed_ip_address": nic.get("fixed_ip")}
            await context.cloud.update(apis.FLOATING_IP, nic["floating_ip"], target)


def _is_exclusive(nic: JsonMap) -> bool:
    """Return whether the NIC names a port, address or MAC address, which only one server can have."""
    return bool(nic.get("port") or nic.get("fixed_ip") or nic["extra"].get("mac_address"))


async def exclusive_ports(context: StageContext) -> list[JsonMap]:
    """Return the server's ports that a replacement could not share with it."""
    nics = [nic for nic in await _resolvable_nics(context, context.desired) if _is_exclusive(nic)]
    ports = await context.cloud.list(apis.PORT, device_id=context.physical_id) if nics else []
    return list(filter(None, _match_ports(nics, ports)))


async def release_ports(context: StageContext) -> None:
    """Free the ports and addresses that a replacement may name. The other interfaces keep working."""
    nics = [nic for nic in await _resolvable_nics(context, context.desired) if _is_exclusive(nic)]
    await _detach_all(context, await exclusive_ports(context))
    unattached = [port for port in await owned_ports(context) if not port["device_id"]] if nics else []
    for port in filter(None, _match_ports(nics, unattached)):
        await context.cloud.delete(apis.PORT, port["id"])


async def reclaim_ports(context: StageContext) -> None:
    """Free the server's exclusive ports and addresses in a rollback, to attach them again.

    They are taken from the replacement, which is deleted only later, and never from an unrelated server.
    """
    nics = [nic for nic in await _resolvable_nics(context, context.desired) if _is_exclusive(nic)]
    marked = {"tags-any": ",".join(context.replacement_marks)}
    for replacement in await context.cloud.list(apis.SERVER, **marked) if nics else []:
        if replacement["id"] == context.physical_id:
            continue
        if replacement["status"] == "BUILD":
            raise NotReady
        attached = await context.cloud.list(apis.PORT, device_id=replacement["id"])
        await _detach_all(context, list(filter(None, _match_ports(nics, attached))))
        marks = [tag for tag in replacement["tags"] if tag.startswith("stoker:")]
        created = await context.cloud.list(apis.PORT, description=marks) if marks else []
        for port in filter(None, _match_ports(nics, created)):
            await context.cloud.delete(apis.PORT, port["id"])


async def heat_created_port_ids(context: StageContext) -> list[str]:
    """Return the ids of the ports that Heat created for an adopted server, to delete them with it."""
    nics = await _resolve_nics(context, context.desired)
    pairs = zip(nics, _match_ports(nics, await _attached_ports(context)), strict=True)
    return [port["id"] for nic, port in pairs if port and _needs_own_port(nic)]


async def observe_networks(context: StageContext) -> JsonMap:
    """Return the observed `networks` property: the items that still have a matching port."""
    entries = context.desired.get("networks", ())
    try:
        nics = await _resolve_nics(context, context.desired)
    except CloudObjectNotFound:
        return {}
    if not nics:
        return {}
    pairs = zip(entries, _match_ports(nics, await _attached_ports(context)), strict=True)
    return {"networks": [entry for entry, port in pairs if port]}
