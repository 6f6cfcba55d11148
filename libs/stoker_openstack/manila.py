"""Manila's shares, share networks, share types and security services."""

from collections.abc import Iterator

from stoker_hot.values import Json, JsonMap
from stoker_openstack import apis
from stoker_openstack.apis import MANILA, SHARE_NETWORK, SHARE_TYPE
from stoker_openstack.field_mapping import text_values
from stoker_openstack.identity import MarkInMetadata, MarkInText
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import (
    DESCRIPTION,
    NAME,
    TEXT,
    attribute,
    immutable,
    live,
    map_of,
    mutable,
    one_of,
    reference,
    schema,
    unsupported,
)
from stoker_openstack.stages import NotReady, StageContext
from stoker_resources.contract import ActionFailed

SECURITY_SERVICE = MANILA.collection("security-services", list_suffix="/detail")
_ACCESS_RULE = MANILA.collection("share-access-rules", plural_key="access_list")
_RULE_KEYS = ("access_type", "access_to", "access_level")


def _metadata_query(mark: JsonMap) -> JsonMap:
    import json

    return {"metadata": json.dumps(mark)}


def _rule_key(rule: JsonMap) -> tuple[str, str, str]:
    return rule["access_type"], rule["access_to"], rule.get("access_level") or "rw"


class Share(RestResource):
    """A Manila share."""

    collection = MANILA.collection("shares", list_suffix="/detail")
    identity = MarkInMetadata(query=_metadata_query)
    status = Status(
        busy=["creating", "creating_from_snapshot", "deleting"],
        failed=["error", "error_deleting"],
        deletes_slowly=True,
    )
    schema = schema(
        "OS::Manila::Share",
        "A shared file system.",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "share_protocol": immutable(
                "string", "How clients mount it.", one_of("NFS", "CIFS", "GlusterFS", "HDFS", "CEPHFS"),
                required=True, field="share_proto",
            ),
            "size": immutable("integer", "Its size in GB.", required=True),
            "snapshot": reference(apis.SHARE_SNAPSHOT, "The snapshot that it starts from", "snapshot_id"),
            "share_network": reference(SHARE_NETWORK, "The share network to serve it on", "share_network_id"),
            "share_type": reference(SHARE_TYPE, "Its type"),
            "metadata": mutable("map", "Its metadata.", encode=text_values, reset={}),
            "is_public": mutable("boolean", "Whether all projects can see it.", default=False),
            "access_rules": mutable(
                "list",
                "Who may mount it. A change removes every other rule.",
                default=[],
                sent=False,
                item=map_of(
                    access_type=immutable(
                        "string", "How the client is known.", one_of("ip", "user", "cert", "cephx"),
                        required=True,
                    ),
                    access_to=immutable("string", "The client's address or name.", required=True),
                    access_level=immutable("string", "What it may do; by default `rw`.", one_of("ro", "rw")),
                ),
            ),
        },
        {
            "export_locations": live("list", "The paths at which it can be mounted."),
            "status": live("string", "Its status."),
            "availability_zone": attribute("string", "Its availability zone."),
            "host": live("string", "The back end that holds it; for administrators."),
            "share_server_id": live("string", "The share server that exports it; for administrators."),
            "project_id": attribute("string", "The project that owns it."),
            "created_at": attribute("string", "When it was created."),
        },
        holds_data="persistent",
    )  # fmt: skip

    async def send_update(self, context: StageContext, body: JsonMap) -> None:
        if "metadata" in body:
            path = self.collection.object_path(context.physical_id, "metadata")
            await context.cloud.request(self.collection, "PUT", path, {"metadata": body.pop("metadata")})
        if body:
            renamed = {key if key == "is_public" else f"display_{key}": value for key, value in body.items()}
            await super().send_update(context, renamed)

    async def delete_object(self, context: StageContext) -> None:
        """Delete the share once it is idle, since Manila refuses that with a 403 before."""
        actual = await context.cloud.get_or_none(self.collection, context.physical_id)
        if actual and not self.status.is_busy(actual):
            await super().delete_object(context)
        elif actual and actual["status"] != "deleting":
            raise NotReady

    async def _rules(self, context: StageContext) -> list[JsonMap]:
        return await context.cloud.list(_ACCESS_RULE, share_id=context.physical_id)

    async def configure(self, context: StageContext) -> None:
        """Make the share's rules those of the template: remove the others first, and then add the new."""
        if not (context.changed("access_rules") and (context.previous or context.desired["access_rules"])):
            return
        cloud, rules = context.cloud, await self._rules(context)
        if any(rule["state"] not in ("active", "error") for rule in rules):
            raise NotReady
        wanted = list(dict.fromkeys(map(_rule_key, context.desired["access_rules"])))
        unwanted = [rule["id"] for rule in rules if _rule_key(rule) not in wanted]
        missing = [key for key in wanted if key not in map(_rule_key, rules)]
        for rule_id in unwanted:
            await cloud.run_action(
                self.collection, context.physical_id, "deny_access", {"access_id": rule_id}
            )
        for key in () if unwanted else missing:
            fields = dict(zip(_RULE_KEYS, key, strict=True))
            await cloud.run_action(self.collection, context.physical_id, "allow_access", fields)
        if unwanted or missing:
            raise NotReady
        if failed := [rule["access_to"] for rule in rules if rule["state"] == "error"]:
            raise ActionFailed(f"The share's back end could not apply the access rule for {failed[0]}.")

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        rules, desired = await self._rules(context), context.desired["access_rules"]
        if set(map(_rule_key, rules)) == set(map(_rule_key, desired)):
            return {"access_rules": desired}
        return {"access_rules": [{key: rule[key] for key in _RULE_KEYS} for rule in rules]}

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        path = self.collection.object_path(context.physical_id, "export_locations")
        locations = (await context.cloud.request(self.collection, "GET", path))["export_locations"]
        return {"export_locations": [each["path"] for each in locations]}


def _network_problems(values: JsonMap) -> Iterator[str]:
    if values.get("neutron_network") and "neutron_subnet" not in values:
        yield '"neutron_network" needs "neutron_subnet"'


class ShareNetwork(RestResource):
    """A Manila share network."""

    collection = SHARE_NETWORK
    identity = MarkInText()
    schema = schema(
        "OS::Manila::ShareNetwork",
        "The subnet and the security services with which Manila serves shares.",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "neutron_subnet": reference(apis.SUBNET, "The subnet", "neutron_subnet_id", on_change="in_place"),
            "neutron_network": reference(apis.NETWORK, "Its network", "neutron_net_id", on_change="in_place"),
            "nova_network": unsupported("string", "Nova has no networks of its own any longer."),
            "security_services": mutable(
                "list", "Its security services, by name or id.", default=[], item=TEXT, sent=False
            ),
        },
        {
            "cidr": live("string", "The subnet's addresses, once a share uses it."),
            "ip_version": live("string", "The subnet's IP version, once a share uses it."),
            "network_type": live("string", "The network's type, such as `vlan`."),
            "segmentation_id": live("string", "The network's segment."),
        },
        check=_network_problems,
        holds_data="none",
    )

    async def request_body(self, context: StageContext, values: JsonMap) -> JsonMap:
        """Return the fields. Manila takes the subnet and its network only together."""
        pair = {key: context.desired.get(key) for key in ("neutron_subnet", "neutron_network")}
        body = await super().request_body(context, values | pair if values.keys() & pair.keys() else values)
        if "neutron_subnet_id" in body:
            network = (await context.cloud.get(apis.SUBNET, body["neutron_subnet_id"]))["network_id"]
            if body.setdefault("neutron_net_id", network) != network:
                raise ActionFailed('"neutron_subnet" is not a subnet of "neutron_network".')
        return body

    async def _services(self, context: StageContext) -> tuple[set[str], set[str]]:
        """Return the ids of the security services that it has, and of those that it should have."""
        cloud, names = context.cloud, context.desired["security_services"]
        attached = await cloud.list(SECURITY_SERVICE, share_network_id=context.physical_id)
        return {each["id"] for each in attached}, {await cloud.resolve_id(SECURITY_SERVICE, n) for n in names}

    async def configure(self, context: StageContext) -> None:
        if context.changed("security_services"):
            attached, wanted = await self._services(context)
            for action, ids in (("remove", attached - wanted), ("add", wanted - attached)):
                for each in sorted(ids):
                    await context.cloud.run_action(
                        SHARE_NETWORK, context.physical_id, f"{action}_security_service",
                        {"security_service_id": each},
                    )  # fmt: skip

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        attached, wanted = await self._services(context)
        return {} if attached == wanted else {"security_services": sorted(attached)}


class SecurityService(RestResource):
    """A Manila security service."""

    collection = SECURITY_SERVICE
    identity = MarkInText(filtered=False)
    schema = schema(
        "OS::Manila::SecurityService",
        "A directory that authenticates the clients of shares.",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "type": immutable(
                "string", "Its kind.", one_of("ldap", "kerberos", "active_directory"), required=True
            ),
            "server": mutable("string", "Its host name or address.", reset=None),
            "domain": mutable("string", "Its domain.", reset=None),
            "dns_ip": mutable("string", "The address of the name server that knows the domain.", reset=None),
            "user": mutable("string", "The account with which Manila joins it.", reset=None),
            "password": mutable(
                "string", "That account's password.", reset=None, sensitive=True, write_only=True
            ),
        },
        holds_data="none",
    )

    async def fetch(self, context: StageContext) -> JsonMap:
        return {key: value for key, value in (await super().fetch(context)).items() if key != "password"}


def _spec_text(value: Json) -> str:
    return str(value).strip()


class ShareType(RestResource):
    """A Manila share type."""

    collection = SHARE_TYPE
    identity = MarkInText(filtered=False)
    schema = schema(
        "OS::Manila::ShareType",
        "A class of shares, by which Manila chooses a back end; for administrators.",
        {
            "name": immutable("string", "Its name.", required=True),
            "is_public": immutable("boolean", "Whether all projects can use it.", default=True),
            "driver_handles_share_servers": immutable(
                "boolean", "Whether its back ends create a server for each share network.", required=True
            ),
            "snapshot_support": immutable("boolean", "Whether its shares can have snapshots.", default=True),
            "extra_specs": mutable("map", "What else a back end must offer.", sent=False),
        },
        holds_data="none",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        values = context.desired
        specs = {key: values[key] for key in ("driver_handles_share_servers", "snapshot_support")}
        specs |= values.get("extra_specs", {})
        return {
            "name": values["name"],
            "share_type_access:is_public": values["is_public"],
            "extra_specs": {key: _spec_text(value) for key, value in specs.items()},
        }

    async def update_object(self, context: StageContext) -> None:
        if context.changed("extra_specs"):
            specs = (await self.create_body(context))["extra_specs"]
            for key in context.previous.get("extra_specs", {}).keys() - specs.keys():
                await context.cloud.delete(SHARE_TYPE, context.physical_id, "extra_specs", key)
            path = SHARE_TYPE.object_path(context.physical_id, "extra_specs")
            await context.cloud.request(SHARE_TYPE, "POST", path, {"extra_specs": specs})

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        specs, wanted = actual["extra_specs"], context.desired.get("extra_specs", {})
        if all(specs.get(key) == _spec_text(value) for key, value in wanted.items()):
            return {}
        return {"extra_specs": {key: specs[key] for key in wanted if key in specs}}
