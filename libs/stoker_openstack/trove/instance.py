"""The `OS::Trove::Instance` type."""

from collections.abc import Iterator
from typing import ClassVar

from stoker_hot.schema import Effect
from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.readiness import Status
from stoker_openstack.rest_resource import CHECK_UPDATABLE, UPDATE_OBJECT, RestResource
from stoker_openstack.schema_helpers import (
    NAME,
    TEXT,
    attribute,
    immutable,
    live,
    map_items,
    map_of,
    mutable,
    reference,
    schema,
)
from stoker_openstack.service import Collection
from stoker_openstack.stages import NotReady, Plans, Stage, StageContext
from stoker_openstack.trove import base
from stoker_resources.contract import ActionFailed

INSTANCE = base.TROVE.collection("instances", "database instance")
_DATABASE = base.TROVE.collection("instances/{instance}/databases", id_field="name")
_USER = base.TROVE.collection("instances/{instance}/users", id_field="name")

_WORD = {"allowed_pattern": r"[a-zA-Z0-9_]+[a-zA-Z0-9_@?#\s]*[a-zA-Z0-9_]+"}
_DATABASE_NAME: list[JsonMap] = [
    {"length": {"max": 64}},
    {"allowed_pattern": r"[a-zA-Z0-9_\-]+[a-zA-Z0-9_@?#\s\-]*[a-zA-Z0-9_\-]+"},
]


def _by_name(names: list[str]) -> list[JsonMap]:
    return [{"name": name} for name in names]


def _user_id(user: JsonMap) -> str:
    return f"{user['name']}@{user.get('host', '%')}"


def _problems(values: JsonMap) -> Iterator[str]:
    yield from base.network_problems(values)
    if values.get("datastore_version") and "datastore_type" not in values:
        yield '"datastore_version" needs "datastore_type"'
    databases = values.get("databases", [])
    names = [each.get("name") for each in map_items(values, "databases")]
    if databases is UNKNOWN or len(names) < len(databases) or UNKNOWN in names:
        return
    for user in map_items(values, "users"):
        granted = user.get("databases")
        if isinstance(granted, list) and any(name is not UNKNOWN and name not in names for name in granted):
            yield 'a user has a database that is not in "databases"'


def _effects(old: JsonMap, new: JsonMap) -> dict[str, Effect]:
    return {"flavor": "restart", "size": "one_way"}


class Instance(RestResource):
    """A Trove instance. An update removes only the databases and users that the template had."""

    collection = INSTANCE
    identity = NewMatch("name", unique=False, filtered=False)
    status = Status(ready=base.READY, failed=base.FAILED, reason=["fault", "message"], deletes_slowly=True)
    plans: ClassVar[Plans] = {
        **RestResource.plans,
        "update": (
            CHECK_UPDATABLE,
            UPDATE_OBJECT,
            *(Stage(name, stored_as=name) for name in ("resize", "extend", "sync_databases", "sync_users")),
        ),
    }
    schema = schema(
        "OS::Trove::Instance",
        "A database server that Trove runs.",
        {
            "name": mutable("string", NAME.description, base.LENGTH),
            "flavor": reference(apis.FLAVOR, "Its flavor", "flavorRef", required=True, on_change="in_place"),
            "size": mutable(
                "integer", "The GB of its volume, which can only grow.", base.VOLUME_SIZE,
                required=True, field="volume", encode=lambda size: {"size": size},
            ),
            "datastore_type": immutable("string", "The kind of database, such as `mysql`.", base.LENGTH),
            "datastore_version": immutable("string", "Its version.", base.LENGTH),
            "availability_zone": immutable("string", "Its availability zone."),
            "networks": base.NETWORKS,
            "restore_point": immutable(
                "string", "The backup that it starts from.",
                field="restorePoint", encode=lambda backup: backup and {"backupRef": backup},
            ),
            "replica_of": reference(INSTANCE, "The instance that it copies, with its flavor and size"),
            "replica_count": immutable("integer", "How many replicas to create. Only the first is managed."),
            "databases": mutable(
                "list",
                "Its databases. Removing one from this list deletes its data.",
                default=[],
                item=map_of(
                    name=immutable("string", "Its name.", *_DATABASE_NAME, required=True),
                    character_set=immutable("string", "Its character set.", default="utf8"),
                    collate=immutable("string", "Its collation.", default="utf8_general_ci"),
                ),
            ),
            "users": mutable(
                "list",
                "Its users.",
                default=[],
                write_only=True,
                item=map_of(
                    name=mutable("string", "The user's name.", {"length": {"max": 16}}, _WORD, required=True),
                    password=mutable("string", "The password.", _WORD, required=True, sensitive=True),
                    host=mutable("string", "From where the user may connect.", default="%"),
                    databases=mutable(
                        "list", "The databases that the user may use.", {"length": {"min": 1}},
                        required=True, item=TEXT, encode=_by_name,
                    ),
                ),
            ),
        },
        {
            "hostname": live("string", "Its host name, or its address if Trove gives it no name."),
            "href": attribute("string", "Its URL in Trove's API."),
        },
        check=_problems,
        effects=_effects,
        holds_data="persistent",
    )  # fmt: skip

    async def create_body(self, context: StageContext) -> JsonMap:
        body = await super().create_body(context)
        body["datastore"] = base.take_datastore(body)
        for nic in body["nics"]:
            if "ip_address" in nic and "net-id" in nic:
                nic["subnet_id"] = await _subnet_with(context, nic["net-id"], nic["ip_address"])
        inherited = ("flavorRef", "volume", "datastore") if body.get("replica_of") else ()
        return {key: value for key, value in body.items() if value and key not in inherited}

    async def adjust_update_body(self, context: StageContext, body: JsonMap) -> JsonMap:
        return {key: value for key, value in body.items() if key == "name"}

    async def _is_resized(self, context: StageContext, key: str, *, was_requested: bool) -> bool:
        """Return whether the flavor or the size is as desired. If not, request that, but only once."""
        if not context.changed(key):
            return True
        actual = await self.fetch(context)
        self.check_ready(actual)
        if key not in await self._sizes(context, actual):
            return True
        if was_requested:
            raise ActionFailed(f'Trove could not change the database instance\'s "{key}".')
        body = await self.request_body(context, {key: context.desired[key]})
        await context.cloud.run_action(INSTANCE, context.physical_id, "resize", body)
        return False

    async def resize(self, context: StageContext) -> None:
        """Change the flavor."""
        if not await self._is_resized(context, "flavor", was_requested=context.notes.resize_requested):
            context.notes.resize_requested = True
            raise NotReady

    async def extend(self, context: StageContext) -> None:
        """Grow the volume."""
        if not await self._is_resized(context, "size", was_requested=context.notes.extend_requested):
            context.notes.extend_requested = True
            raise NotReady

    async def _sizes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        """Return the actual flavor and size, each only if it is not the desired one."""
        flavor, size = actual["flavor"]["id"], actual.get("volume", {}).get("size", context.desired["size"])
        found = {} if await self.matches_desired(context, "flavor", flavor) else {"flavor": flavor}
        return found | ({} if size == context.desired["size"] else {"size": size})

    def _below(self, context: StageContext, collection: Collection) -> Collection:
        return collection.below(instance=context.physical_id)

    async def sync_databases(self, context: StageContext) -> None:
        """Create the databases that are missing, and delete those that the template has dropped."""
        if not context.changed("databases"):
            return
        cloud, collection = context.cloud, self._below(context, _DATABASE)
        existing = {each["name"] for each in await cloud.list(collection)}
        wanted = {each["name"]: each for each in context.desired["databases"]}
        for each in context.previous.get("databases", ()):
            if each["name"] in existing - wanted.keys():
                await cloud.delete(collection, each["name"])
        if missing := [each for name, each in wanted.items() if name not in existing]:
            await cloud.request(collection, "POST", collection.path, {"databases": missing})

    async def sync_users(self, context: StageContext) -> None:
        """Create, change and delete users, as the template has."""
        if not context.changed("users"):
            return
        cloud, collection = context.cloud, self._below(context, _USER)
        existing = {_user_id(each): each for each in await cloud.list(collection)}
        old, new = (
            {_user_id(each): each for each in values.get("users", ())}
            for values in (context.previous, context.desired)
        )
        for user_id in sorted(old.keys() & existing.keys() - new.keys()):
            await cloud.delete(collection, user_id)
        for user_id, user in new.items():
            databases = _by_name(user["databases"])
            if user_id not in existing:
                await cloud.request(
                    collection, "POST", collection.path, {"users": [user | {"databases": databases}]}
                )
            elif user != old.get(user_id):
                await cloud.update(collection, user_id, {"password": user["password"]})
                await cloud.request(
                    collection, "PUT", collection.object_path(user_id, "databases"), {"databases": databases}
                )
                for each in existing[user_id].get("databases", ()):
                    if each not in databases:
                        await cloud.delete(collection, user_id, "databases", each["name"])

    async def observe(self, context: StageContext) -> None:
        """Record drift in the name, flavor and size, and the template's databases that are missing."""
        actual, wanted = await self.fetch_healthy(context), context.desired["databases"]
        observed = context.notes.observed = await self._sizes(context, actual)
        if context.desired.get("name"):
            observed["name"] = actual["name"]
        if wanted and not self.status.is_busy(actual):
            existing = {each["name"] for each in await context.cloud.list(self._below(context, _DATABASE))}
            observed["databases"] = [each for each in wanted if each["name"] in existing]

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return {
            "hostname": actual.get("hostname") or next(iter(actual.get("ip", ())), None),
            "href": next((link["href"] for link in actual.get("links", ()) if link["rel"] == "self"), None),
        }


async def _subnet_with(context: StageContext, network_id: str, address: str) -> str:
    """Return the id of the network's subnet that has an address. Trove takes an address only with that."""
    from ipaddress import ip_address, ip_network

    for subnet in await context.cloud.list(apis.SUBNET, network_id=network_id):
        if ip_address(address) in ip_network(subnet["cidr"]):
            return str(subnet["id"])
    raise ActionFailed(f"No subnet of the network {network_id} has the address {address}.")
