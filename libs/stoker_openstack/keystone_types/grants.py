"""The roles of users and groups, and the types that only assign roles."""

from collections.abc import Iterator

from stoker_hot.values import Json, JsonMap
from stoker_openstack import apis
from stoker_openstack.schema_helpers import exactly_one, map_items, map_of, mutable, reference, schema
from stoker_openstack.service import Collection, quoted
from stoker_openstack.setting_resource import Member, MemberSet, MemberSetResource
from stoker_openstack.stages import StageContext

ROLES = mutable(
    "list",
    "The roles to assign.",
    sent=False,
    item=map_of(
        role=reference(apis.ROLE, "The role", required=True),
        project=reference(apis.PROJECT, "The project that it applies in"),
        domain=reference(apis.DOMAIN, "The domain that it applies in"),
    ),
)


def role_problems(values: JsonMap) -> Iterator[str]:
    """Yield a problem for each item of `roles` that does not have exactly one scope."""
    for item in map_items(values, "roles"):
        yield from (f"roles: {text}" for text in exactly_one(item, "project", "domain"))


class Relations(MemberSet):
    """Relations that Keystone adds by PUT and checks by HEAD. A member is the segments of the path."""

    async def _send(self, context: StageContext, method: str, member: Member) -> None:
        path = "/" + "/".join(map(quoted, member))
        await context.cloud.send(apis.KEYSTONE, method, path, within=apis.ROLE)

    async def is_present(self, context: StageContext, member: Member) -> bool:
        await self._send(context, "HEAD", member)
        return True

    async def add(self, context: StageContext, members: list[Member]) -> None:
        for member in members:
            await self._send(context, "PUT", member)

    async def remove(self, context: StageContext, members: list[Member]) -> None:
        for member in members:
            await self._send(context, "DELETE", member)


class Grants(Relations):
    """The roles of the user or group that a property names, or else of the resource's own object."""

    key = "roles"

    def __init__(self, actors: Collection) -> None:
        self.actors = actors

    async def member(self, context: StageContext, values: JsonMap, item: Json) -> Member:
        cloud, named = context.cloud, values.get(self.actors.singular_key)
        scopes = apis.PROJECT if item.get("project") else apis.DOMAIN
        scope = await cloud.resolve_id(scopes, item[scopes.singular_key])
        actor = await cloud.resolve_id(self.actors, named) if named else context.physical_id
        role = await cloud.resolve_id(apis.ROLE, item["role"])
        return scopes.plural_key, scope, self.actors.plural_key, actor, "roles", role


class UserRoleAssignment(MemberSetResource):
    """Some roles of an existing user."""

    members = Grants(apis.USER)
    schema = schema(
        "OS::Keystone::UserRoleAssignment",
        "Gives roles to an existing user; for administrators.",
        {"user": reference(apis.USER, "The user", required=True, on_change="in_place"), "roles": ROLES},
        check=role_problems,
        prepares_replacement=True,
        holds_data="none",
    )


class GroupRoleAssignment(MemberSetResource):
    """Some roles of an existing group."""

    members = Grants(apis.GROUP)
    schema = schema(
        "OS::Keystone::GroupRoleAssignment",
        "Gives roles to an existing group; for administrators.",
        {"group": reference(apis.GROUP, "The group", required=True, on_change="in_place"), "roles": ROLES},
        check=role_problems,
        prepares_replacement=True,
        holds_data="none",
    )
