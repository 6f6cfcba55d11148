"""QoS policies and their rules."""

from typing import ClassVar

from stoker_hot.schema import Property, TypeSchema
from stoker_openstack import apis
from stoker_openstack.identity import Identity, NewMatch
from stoker_openstack.neutron.base import SHARED, NeutronResource
from stoker_openstack.schema_helpers import (
    DESCRIPTION,
    NAME,
    OWNER,
    between,
    immutable,
    live,
    mutable,
    one_of,
    reference,
    schema,
)

_DSCP_MARKS = (0, *range(8, 42, 2), 46, 48, 56)


class QoSPolicy(NeutronResource):
    """A QoS policy."""

    collection = apis.QOS_POLICY
    schema = schema(
        "OS::Neutron::QoSPolicy",
        "A set of rules for the traffic of ports and networks.",
        {"name": NAME, "description": DESCRIPTION, "shared": SHARED, "tenant_id": OWNER},
        {"rules": live("list", "Its rules.")},
        holds_data="none",
    )


def _direction(*more: str) -> Property:
    meaning = "The traffic that it applies to, as the server sees it."
    return mutable("string", meaning, one_of(*more, "egress", "ingress"), default="egress")


def _rule_schema(name: str, description: str, **properties: Property) -> TypeSchema:
    common = {
        "policy": reference(apis.QOS_POLICY, "Its policy", required=True),
        "tenant_id": immutable(
            "string", "Has no effect: a rule belongs to its policy's project.", sent=False
        ),
    }
    return schema(f"OS::Neutron::{name}", description, common | properties, holds_data="none")


class _Rule(NeutronResource):
    """A rule. A policy has at most one of each kind for each direction."""

    identity: ClassVar[Identity] = NewMatch("direction", unique=True, filtered=False)


class QoSBandwidthLimitRule(_Rule):
    """A limit on bandwidth."""

    collection = apis.NEUTRON.collection("qos/policies/{policy}/bandwidth_limit_rules")
    schema = _rule_schema(
        "QoSBandwidthLimitRule",
        "Limits the bandwidth of each port that has a QoS policy.",
        max_kbps=mutable("integer", "The limit, in kbit/s.", between(0), required=True),
        max_burst_kbps=mutable("integer", "The largest burst, in kbit.", between(0), default=0),
        direction=_direction(),
    )


class QoSDscpMarkingRule(_Rule):
    """A mark on outgoing packets."""

    collection = apis.NEUTRON.collection("qos/policies/{policy}/dscp_marking_rules", "DSCP marking rule")
    schema = _rule_schema(
        "QoSDscpMarkingRule",
        "Sets the DSCP field of the packets that leave each port that has a QoS policy.",
        dscp_mark=mutable("integer", "The value of the field.", one_of(*_DSCP_MARKS), required=True),
    )


class QoSMinimumBandwidthRule(_Rule):
    """A guaranteed bandwidth."""

    collection = apis.NEUTRON.collection("qos/policies/{policy}/minimum_bandwidth_rules")
    schema = _rule_schema(
        "QoSMinimumBandwidthRule",
        "Reserves bandwidth for each port that has a QoS policy.",
        min_kbps=mutable("integer", "The bandwidth, in kbit/s.", between(0), required=True),
        direction=_direction(),
    )


class QoSMinimumPacketRateRule(_Rule):
    """A guaranteed packet rate."""

    collection = apis.NEUTRON.collection("qos/policies/{policy}/minimum_packet_rate_rules")
    schema = _rule_schema(
        "QoSMinimumPacketRateRule",
        "Reserves a packet rate for each port that has a QoS policy.",
        min_kpps=mutable("integer", "The rate, in thousands of packets a second.", between(0), required=True),
        direction=_direction("any"),
    )
