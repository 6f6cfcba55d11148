"""The `OS::Neutron::RBACPolicy` type."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.neutron.base import SHARED_BY_POLICY_RECORD, NeutronResource
from stoker_openstack.schema_helpers import OWNER, immutable, mutable, one_of, schema
from stoker_openstack.stages import StageContext

_COLLECTIONS = {
    "network": apis.NETWORK,
    "qos_policy": apis.QOS_POLICY,
    "security_group": apis.SECURITY_GROUP,
    "address_scope": apis.ADDRESS_SCOPE,
    "subnetpool": apis.SUBNET_POOL,
}


def _problems(values: JsonMap) -> Iterator[str]:
    if values.get("action") == "access_as_external" and values.get("object_type") not in ("network", UNKNOWN):
        yield "access_as_external applies only to a network"


class RBACPolicy(NeutronResource):
    """One project's access to another's object.

    Neutron shows an object as `shared` once a policy shares it with every project. A record tells the
    object's own resource that this is not drift, and the data holds that record's id as `shares`.
    """

    collection = apis.NEUTRON.collection("rbac-policies", "RBAC policy")
    identity = NewMatch("object_id", "action", "target_tenant", unique=True, filtered=False)
    schema = schema(
        "OS::Neutron::RBACPolicy",
        "Lets another project use a Neutron object.",
        {
            "object_type": immutable("string", "The kind of object.", one_of(*_COLLECTIONS), required=True),
            "object_id": immutable("string", "The object, by name or id.", required=True),
            "action": immutable(
                "string",
                "How it may be used.",
                one_of("access_as_shared", "access_as_external"),
                required=True,
            ),
            "target_tenant": mutable("string", "The id of the project, or `*` for all.", required=True),
            "tenant_id": OWNER,
        },
        check=_problems,
        holds_data="none",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        body = await super().create_body(context)
        collection = _COLLECTIONS[body["object_type"]]
        return body | {"object_id": await context.cloud.resolve_id(collection, body["object_id"])}

    async def _record_sharing(self, context: StageContext, actual: JsonMap) -> None:
        """Store the record if the policy shares its object with every project, and otherwise delete it."""
        call = context.call
        if (actual["action"], actual["target_tenant"]) != ("access_as_shared", "*"):
            return await self._forget_sharing(context)
        context.data["shares"] = actual["object_id"]
        await call.host.put_record(call, SHARED_BY_POLICY_RECORD, actual["object_id"], {"token": call.token})

    async def _forget_sharing(self, context: StageContext) -> None:
        """Delete the record, unless a replacement has stored its own."""
        call = context.call
        if shared := context.data.get("shares"):
            if await call.host.get_record(call, SHARED_BY_POLICY_RECORD, shared) == {"token": call.token}:
                await call.host.delete_record(call, SHARED_BY_POLICY_RECORD, shared)
            del context.data["shares"]

    async def configure(self, context: StageContext) -> None:
        await self._record_sharing(context, await self.fetch(context))

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        """Store the record of a policy that is adopted, or that an earlier release created."""
        if not context.call.background and "shares" not in context.data:
            await self._record_sharing(context, actual)
        return {}

    async def delete_object(self, context: StageContext) -> None:
        await super().delete_object(context)
        await self._forget_sharing(context)
