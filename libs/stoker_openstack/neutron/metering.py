"""Metering labels and their rules."""

from stoker_openstack import apis
from stoker_openstack.identity import NewMatch
from stoker_openstack.neutron.base import NeutronResource, schema_with_echo
from stoker_openstack.schema_helpers import DESCRIPTION, IMMUTABLE_NAME, immutable, one_of, reference

_LABEL = apis.NEUTRON.collection("metering/metering-labels")


class MeteringLabel(NeutronResource):
    """A metering label."""

    collection = _LABEL
    schema = schema_with_echo(
        "OS::Neutron::MeteringLabel",
        "A counter of the traffic through a project's routers; for administrators.",
        {
            "name": IMMUTABLE_NAME,
            "description": immutable("string", DESCRIPTION.description),
            "shared": immutable("boolean", "Whether it counts the traffic of every project.", default=False),
        },
        holds_data="none",
    )


class MeteringRule(NeutronResource):
    """A rule of a metering label. Neutron lets no two overlap."""

    collection = apis.NEUTRON.collection("metering/metering-label-rules")
    identity = NewMatch("metering_label_id", "direction", "excluded", "remote_ip_prefix", unique=True)
    schema = schema_with_echo(
        "OS::Neutron::MeteringRule",
        "Selects traffic for a metering label; for administrators.",
        {
            "metering_label_id": reference(_LABEL, "Its label", required=True),
            "remote_ip_prefix": immutable("string", "The addresses at the other end.", required=True),
            "direction": immutable(
                "string", "Which way the traffic goes.", one_of("ingress", "egress"), default="ingress"
            ),
            "excluded": immutable("boolean", "Whether this traffic is left out of the count.", default=False),
        },
        holds_data="none",
    )
