"""The `OS::Zun::Container` type."""

from collections.abc import Iterator

from stoker_hot.values import Json, JsonMap
from stoker_openstack import apis
from stoker_openstack.field_mapping import text_values, value_to_api
from stoker_openstack.identity import MarkInMetadata
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    IP,
    NAME,
    at_most_one,
    attribute,
    exactly_one,
    immutable,
    live,
    map_items,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.service import Service
from stoker_openstack.stages import NotReady, StageContext
from stoker_resources.contract import ActionFailed

ZUN = Service(
    "application-container",
    "v1",
    headers={"OpenStack-API-Version": "container 1.36"},
    enveloped=False,
    update="PATCH",
    id_field="uuid",
)


def _words(command: str) -> list[str]:
    import shlex

    return shlex.split(command)


def _restart_policy(text: str) -> JsonMap:
    name, _, count = text.partition(":")
    return {"Name": name or "no", "MaximumRetryCount": count or "0"}


def _problems(values: JsonMap) -> Iterator[str]:
    for mount in map_items(values, "mounts"):
        yield from exactly_one(mount, "volume_id", "volume_size")
    for network in map_items(values, "networks"):
        yield from exactly_one(network, "network", "port")
        yield from at_most_one(network, "port", "fixed_ip")
    try:
        _words(values["command"] if isinstance(values.get("command"), str) else "")
    except ValueError as error:
        yield f'"command" cannot be split into words: {str(error).lower()}'


def _is_attachment(wanted: JsonMap, network_id: str, addresses: list[JsonMap]) -> bool:
    """Return whether the container's addresses in a network are what an item of `networks` asks for."""
    if "port" in wanted:
        return any(each["port"] == wanted["port"] for each in addresses)
    has_address = "fixed_ip" not in wanted or any(each["addr"] == wanted["fixed_ip"] for each in addresses)
    return wanted["network"] == network_id and has_address


class Container(RestResource):
    """A Zun container. It can have one port in each network."""

    collection = ZUN.collection("containers")
    identity = MarkInMetadata("labels")
    status = Status(
        busy=["Creating", "Created", "Restarting", "Rebuilding", "Deleting"],
        failed=["Error", "Dead"],
        reason=["status_reason"],
        deletes_slowly=True,
    )
    schema = schema(
        "OS::Zun::Container",
        "A container that Zun runs.",
        {
            "name": NAME,
            "image": immutable("string", "Its image.", required=True),
            "image_driver": immutable("string", "Where the image comes from.", one_of("docker", "glance")),
            "image_pull_policy": immutable(
                "string", "When the image is fetched.", one_of("ifnotpresent", "always", "never")
            ),
            "command": immutable("string", "What it runs, with a shell's quoting.", encode=_words),
            "workdir": immutable("string", "The folder in which the command runs."),
            "environment": immutable("map", "The command's variables.", encode=text_values),
            "interactive": immutable("boolean", "Whether its standard input stays open."),
            "tty": immutable("boolean", "Whether it has a terminal; by default if it is interactive."),
            "restart_policy": immutable(
                "string",
                "When it is restarted. A number after `on-failure:` limits the restarts.",
                {"allowed_pattern": r"(no|always|unless-stopped|on-failure(:\d*)?)?"},
                encode=_restart_policy,
            ),
            "cpu": mutable("number", "Its number of processors."),
            "memory": mutable("integer", "Its memory in MB."),
            "hostname": immutable("string", "Its host name."),
            "labels": immutable("map", "Its labels."),
            "hints": immutable("map", "Hints for Zun's scheduler."),
            "security_groups": immutable("list", "Its security groups, by name or id.", default=[]),
            "mounts": immutable(
                "list",
                "Its volumes.",
                item=map_of(
                    mount_path=immutable(
                        "string", "Where it is mounted.", required=True, field="destination"
                    ),
                    volume_id=immutable("string", "An existing volume, by name or id.", field="source"),
                    volume_size=immutable("integer", "The GB of a new volume instead.", field="size"),
                ),
            ),
            "networks": mutable(
                "list",
                "Its interfaces. With none, Zun chooses a network, and an update changes nothing.",
                sent=False,
                item=map_of(
                    network=reference(apis.NETWORK, "A network"),
                    fixed_ip=immutable("string", "Its address in that network.", IP),
                    port=reference(apis.PORT, "An existing port instead"),
                ),
            ),
        },
        {
            "name": attribute("string", "Its name."),
            "addresses": live("map", "Its addresses, by the id and by the name of each network."),
        },
        check=_problems,
        holds_data="ephemeral",
    )

    def object_name(self, context: StageContext) -> str:
        import re

        return context.desired.get("name") or re.sub(r"[^A-Za-z0-9_.-]", "-", super().object_name(context))

    async def _networks(self, context: StageContext) -> list[JsonMap]:
        declared = self.schema.properties["networks"]
        return list(await value_to_api(context.cloud, declared, context.desired.get("networks", [])))

    async def send_create(self, context: StageContext, body: JsonMap) -> JsonMap:
        nets = await self._networks(context)
        for net in nets:
            if address := net.pop("fixed_ip", None):
                net["v6-fixed-ip" if ":" in address else "v4-fixed-ip"] = address
        body = {"tty": body.get("interactive", False), **body, "nets": nets}
        return dict(
            await context.cloud.request(self.collection, "POST", self.collection.path, body, run="true")
        )

    async def _differences(self, context: StageContext, actual: JsonMap) -> tuple[list[str], list[JsonMap]]:
        """Return the ids of the networks that it must leave, and the items of `networks` that it lacks."""
        wanted, attached = await self._networks(context), (actual.get("addresses") or {}).items()
        extra = [each[0] for each in attached if wanted and not any(_is_attachment(w, *each) for w in wanted)]
        return extra, [w for w in wanted if not any(_is_attachment(w, *each) for each in attached)]

    async def configure(self, context: StageContext) -> None:
        """After a create, check that it runs. In an update, detach networks and then attach the new ones."""
        actual, notes = await self.fetch(context), context.notes
        if context.call.verb == "create":
            if actual["status"] == "Stopped" and actual.get("interactive"):
                raise ActionFailed("The container is interactive, but has stopped.")
            return
        extra, missing = await self._differences(context, actual) if context.changed("networks") else ([], [])
        for network in extra:
            if (port := actual["addresses"][network][0]["port"]) not in notes.detaching_ports:
                await self._act(context, "network_detach", network=network)
                notes.detaching_ports.append(port)
        if missing and not extra and not notes.attach_requested:
            for each in missing:
                await self._act(context, "network_attach", **each)
            notes.attach_requested = True
        if extra or missing:
            raise NotReady

    async def _act(self, context: StageContext, action: str, **query: Json) -> None:
        path = self.collection.object_path(context.physical_id, action)
        await context.cloud.request(self.collection, "POST", path, **query)

    async def delete_object(self, context: StageContext) -> None:
        actual = await context.cloud.get_or_none(self.collection, context.physical_id)
        if actual and actual["status"] == "Creating":
            raise NotReady
        if actual and actual["status"] != "Deleting":
            await context.cloud.delete(self.collection, context.physical_id, stop="true")

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        if key == "memory":  # Zun gives it as text.
            return str(actual) == str(context.desired[key])
        return await super().matches_desired(context, key, actual)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        if not any(await self._differences(context, actual)):
            return {}
        return {"networks": [{"network": network} for network in actual.get("addresses") or {}]}

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        by_id = actual.get("addresses") or {}
        addresses = dict(by_id)
        for network in await context.cloud.list(apis.NETWORK, id=list(by_id)) if by_id else ():
            if name := network["name"]:
                addresses[name] = addresses.get(name, []) + by_id[network["id"]]
        return {"addresses": addresses}
