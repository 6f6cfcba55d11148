"""Provider networks and segments: the types that name the physical network beneath."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, JsonMap
from stoker_openstack import apis
from stoker_openstack.identity import MarkInText
from stoker_openstack.neutron.base import PORT_SECURITY, SHARED, TAGS, NeutronResource, number_if_digits
from stoker_openstack.neutron.networks import Net
from stoker_openstack.schema_helpers import (
    DESCRIPTION,
    ENABLED,
    NAME,
    OWNER,
    between,
    immutable,
    mutable,
    one_of,
    reference,
    schema,
    set_properties,
)

_NETWORK_TYPES = one_of("local", "vlan", "vxlan", "gre", "geneve", "flat")
_TYPE, _PHYSICAL, _ID = (
    "How it is carried.",
    "The physical network that carries it.",
    "Its VLAN or tunnel id.",
)
_MAX_VLAN = 4094


def _provider_problems(values: JsonMap) -> Iterator[str]:
    kind = values.get("network_type")
    if kind in ("local", "flat") and set_properties(values, "segmentation_id"):
        yield f'a {kind} network has no "segmentation_id"'
    if kind not in ("flat", "vlan", UNKNOWN) and set_properties(values, "physical_network"):
        yield f'a {kind} network has no "physical_network"'


def _segment_problems(values: JsonMap) -> Iterator[str]:
    yield from _provider_problems(values)
    kind, number = values.get("network_type"), values.get("segmentation_id")
    if kind in ("flat", "vlan") and "physical_network" not in values:
        yield f'a {kind} segment needs "physical_network"'
    if kind == "vlan" and number is not UNKNOWN and not (number and number <= _MAX_VLAN):
        yield f'a vlan segment needs a "segmentation_id" from 1 to {_MAX_VLAN}'


class ProviderNet(Net):
    """A network on a chosen physical network."""

    schema = schema(
        "OS::Neutron::ProviderNet",
        "A network that is mapped to a physical one; for administrators.",
        {
            "name": NAME,
            "network_type": mutable(
                "string", _TYPE, _NETWORK_TYPES, required=True, field="provider:network_type"
            ),
            "physical_network": mutable("string", _PHYSICAL, field="provider:physical_network"),
            "segmentation_id": mutable(
                "string", _ID, field="provider:segmentation_id", encode=number_if_digits
            ),
            "router_external": mutable(
                "boolean",
                "Whether routers may use it as their way out.",
                default=False,
                field="router:external",
            ),
            "shared": mutable("boolean", SHARED.description, default=True),
            "admin_state_up": ENABLED,
            "port_security_enabled": PORT_SECURITY,
            "dns_domain": Net.schema.properties["dns_domain"],
            "availability_zone_hints": mutable("list", "The zones that should host it."),
            "tenant_id": OWNER,
            "tags": TAGS,
        },
        {key: Net.schema.attributes[key] for key in ("status", "subnets", "segments")},
        check=_provider_problems,
        holds_data="none",
    )


class Segment(NeutronResource):
    """A segment of a network."""

    collection = apis.SEGMENT
    identity = MarkInText(filtered=False)
    schema = schema(
        "OS::Neutron::Segment",
        "One layer 2 part of a routed network; for administrators.",
        {
            "network": reference(apis.NETWORK, "Its network", "network_id", required=True),
            "network_type": immutable("string", _TYPE, _NETWORK_TYPES, required=True),
            "physical_network": immutable("string", _PHYSICAL),
            "segmentation_id": immutable("integer", _ID, between(1)),
            "name": NAME,
            "description": DESCRIPTION,
        },
        check=_segment_problems,
        holds_data="none",
    )
