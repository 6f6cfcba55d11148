"""The `OS::Nova::ServerGroup` type."""

from stoker_hot.schema import Property
from stoker_hot.values import JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import IMMUTABLE_NAME, immutable, one_of, schema
from stoker_openstack.stages import StageContext

_POLICIES = one_of("anti-affinity", "affinity", "soft-anti-affinity", "soft-affinity")


class ServerGroup(RestResource):
    """A Nova server group."""

    collection = apis.SERVER_GROUP
    identity = NewMatch("name", "policy", "rules", unique=False, filtered=False)
    schema = schema(
        "OS::Nova::ServerGroup",
        "Keeps servers together or apart. A server joins through `scheduler_hints: {group: ID}`.",
        {
            "name": IMMUTABLE_NAME,
            "policies": immutable(
                "list",
                "Its one policy.",
                {"length": {"min": 1, "max": 1}},
                default=["anti-affinity"],
                item=Property("string", constraints=[_POLICIES]),
            ),
            "rules": immutable(
                "map",
                "Limits for `anti-affinity`.",
                fields={"max_server_per_host": immutable("integer", "How many members may share a host.")},
            ),
        },
        holds_data="none",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        body = await super().create_body(context)
        return {"name": body["name"], "policy": body["policies"][0], "rules": body.get("rules", {})}
