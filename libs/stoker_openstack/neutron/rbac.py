"""The `OS::Neutron::RBACPolicy` type."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.neutron.base import NeutronResource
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
    """One project's access to another's object."""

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
