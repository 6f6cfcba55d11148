"""Address scopes and subnet pools."""

from collections.abc import Iterator

from stoker_hot.schema import Effect, Property
from stoker_hot.values import Json, JsonMap, has_unknown
from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.neutron.base import SHARED, TAGS, NeutronResource
from stoker_openstack.schema_helpers import (
    CIDR,
    NAME,
    OWNER,
    between,
    immutable,
    mutable,
    one_of,
    reference,
    schema,
)
from stoker_openstack.stages import StageContext


class AddressScope(NeutronResource):
    """An address scope."""

    collection = apis.ADDRESS_SCOPE
    identity = NewMatch("name", "ip_version", unique=False)
    schema = schema(
        "OS::Neutron::AddressScope",
        "A space in which the ranges of subnet pools do not overlap, so routers need no NAT between them.",
        {
            "name": NAME,
            "ip_version": immutable("integer", "The version of IP.", one_of(4, 6), default=4),
            "shared": SHARED,
            "tenant_id": immutable("string", OWNER.description, refers_to=apis.PROJECT),
        },
        effects=lambda old, new: {"shared": "one_way"} if new.get("shared") is True else {},
        holds_data="none",
    )


def _pool_problems(values: JsonMap) -> Iterator[str]:
    lengths = [values.get(f"{bound}_prefixlen") for bound in ("min", "default", "max")]
    known = [length for length in lengths if isinstance(length, int) and length]
    if known != sorted(known):
        yield '"min_prefixlen", "default_prefixlen" and "max_prefixlen" must not decrease in this order'


def _merged(prefixes: list[str]) -> set[str]:
    """Return prefixes as Neutron stores them, with neighbouring and overlapping ones joined."""
    from ipaddress import IPv4Network, IPv6Network, collapse_addresses

    v4 = collapse_addresses(IPv4Network(each, strict=False) for each in prefixes if ":" not in each)
    v6 = collapse_addresses(IPv6Network(each, strict=False) for each in prefixes if ":" in each)
    return {str(each) for each in (*v4, *v6)}


def _pool_effects(old: JsonMap, new: JsonMap) -> dict[str, Effect]:
    if has_unknown([old["prefixes"], new["prefixes"]]):
        return {}
    before, after = _merged(old["prefixes"]), _merged(new["prefixes"])
    return {"prefixes": "one_way"} if before != after == _merged([*before, *after]) else {}


class SubnetPool(NeutronResource):
    """A subnet pool."""

    collection = apis.SUBNET_POOL
    schema = schema(
        "OS::Neutron::SubnetPool",
        "Address ranges from which subnets are cut.",
        {
            "name": NAME,
            "prefixes": mutable(
                "list",
                "Its ranges, which can only grow.",
                {"length": {"min": 1}},
                required=True,
                item=Property("string", constraints=[CIDR]),
            ),
            "address_scope": reference(
                apis.ADDRESS_SCOPE, "Its address scope", "address_scope_id", on_change="in_place", reset=None
            ),
            "default_prefixlen": mutable(
                "integer", "The prefix length of a subnet that gives none.", between(0)
            ),
            "min_prefixlen": mutable("integer", "The shortest prefix of a subnet.", between(0)),
            "max_prefixlen": mutable("integer", "The longest prefix of a subnet.", between(0)),
            "default_quota": mutable(
                "integer", "How many IPv4 addresses, or IPv6 /64 subnets, a project may take.", between(0)
            ),
            "is_default": mutable("boolean", "Whether it is the cloud's default pool.", default=False),
            "shared": immutable("boolean", SHARED.description, default=False),
            "tenant_id": OWNER,
            "tags": TAGS,
        },
        check=_pool_problems,
        effects=_pool_effects,
        holds_data="none",
    )

    async def matches_desired(self, context: StageContext, key: str, actual: Json) -> bool:
        if key == "prefixes":
            return _merged(actual) == _merged(context.desired[key])
        return str(actual) == str(context.desired[key]) or await super().matches_desired(context, key, actual)
