"""VPN services, their policies and their site-to-site connections."""

from collections.abc import Callable

from stoker_hot.schema import Attribute, Property
from stoker_openstack import apis, ordering
from stoker_openstack.neutron.base import (
    PROJECT_ATTRIBUTE,
    STATUS_ATTRIBUTE,
    NeutronResource,
    schema_with_echo,
)
from stoker_openstack.readiness import Status
from stoker_openstack.schema_helpers import (
    CIDR,
    DESCRIPTION,
    ENABLED,
    NAME,
    immutable,
    mutable,
    one_of,
    reference,
)

_SERVICE = apis.NEUTRON.collection("vpn/vpnservices", "VPN service")
_IKE_POLICY = apis.NEUTRON.collection("vpn/ikepolicies", "IKE policy")
_IPSEC_POLICY = apis.NEUTRON.collection("vpn/ipsecpolicies", "IPsec policy")
_AES_MODES = ("", "-ctr", *(f"-{mode}-{tag}" for mode in ("ccm", "gcm") for tag in (8, 12, 16)))
_CIPHERS = ("3des", *(f"aes-{bits}{mode}" for mode in _AES_MODES for bits in (128, 192, 256)))


def _policy_properties(declare: Callable[..., Property]) -> dict[str, Property]:
    """Return the properties that both kinds of policy have. `declare` says what a change of one does."""
    return {
        "name": NAME,
        "description": DESCRIPTION,
        "auth_algorithm": declare(
            "string",
            "The hash. By default Neutron chooses: sha1, or sha256 if it no longer has sha1.",
            one_of("sha1", "sha256", "sha384", "sha512", "aes-xcbc", "aes-cmac"),
        ),
        "encryption_algorithm": declare("string", "The cipher.", one_of(*_CIPHERS), default="aes-128"),
        "pfs": declare(
            "string",
            "The Diffie-Hellman group.",
            one_of(*(f"group{number}" for number in (2, 5, *range(14, 32)))),
            default="group5",
        ),
        "lifetime": declare(
            "map",
            "When keys are renewed.",
            reset={"units": "seconds", "value": 3600},
            fields={
                "units": immutable("string", "The unit.", one_of("seconds", "kilobytes"), default="seconds"),
                "value": immutable("integer", "The amount.", default=3600),
            },
        ),
    }


class IKEPolicy(NeutronResource):
    """The settings of IKE's first phase."""

    collection = _IKE_POLICY
    schema = schema_with_echo(
        "OS::Neutron::IKEPolicy",
        "How the ends of a VPN connection agree on keys.",
        {
            **_policy_properties(mutable),
            "ike_version": mutable("string", "The version of IKE.", one_of("v1", "v2"), default="v1"),
            "phase1_negotiation_mode": immutable("string", "The mode.", one_of("main"), default="main"),
        },
        PROJECT_ATTRIBUTE,
        holds_data="none",
    )


class IPsecPolicy(NeutronResource):
    """The settings of IKE's second phase."""

    collection = _IPSEC_POLICY
    schema = schema_with_echo(
        "OS::Neutron::IPsecPolicy",
        "How a VPN connection protects its traffic.",
        {
            **_policy_properties(immutable),
            "transform_protocol": immutable(
                "string", "The protocol.", one_of("esp", "ah", "ah-esp"), default="esp"
            ),
            "encapsulation_mode": immutable(
                "string", "The mode.", one_of("tunnel", "transport"), default="tunnel"
            ),
        },
        PROJECT_ATTRIBUTE,
        holds_data="none",
    )


class VPNService(NeutronResource):
    """A router's VPN service. It stays in PENDING_CREATE until it has a connection, so that is not busy."""

    collection = _SERVICE
    schema = schema_with_echo(
        "OS::Neutron::VPNService",
        "The local end of VPN connections: a router and one of its subnets.",
        {
            "router": reference(
                apis.ROUTER, "The router", "router_id", required=True, old_names=["router_id"]
            ),
            "subnet": reference(
                apis.SUBNET, "The subnet", "subnet_id", required=True, old_names=["subnet_id"]
            ),
            "name": NAME,
            "description": DESCRIPTION,
            "admin_state_up": ENABLED,
        },
        PROJECT_ATTRIBUTE | STATUS_ATTRIBUTE,
        after=lambda sketch, neighbours: ordering.router_links(sketch.properties.get("router"), neighbours),
        holds_data="none",
    )


class IPsecSiteConnection(NeutronResource):
    """A connection to a peer. It is complete once an agent has set it up, even if the peer is down."""

    collection = apis.NEUTRON.collection("vpn/ipsec-site-connections", "IPsec site connection")
    status = Status(busy=["PENDING_CREATE", "PENDING_UPDATE"], failed=["ERROR"])
    schema = schema_with_echo(
        "OS::Neutron::IPsecSiteConnection",
        "An IPsec tunnel from a VPN service to another site.",
        {
            "vpnservice_id": reference(_SERVICE, "Its VPN service", required=True),
            "ikepolicy_id": reference(_IKE_POLICY, "Its IKE policy", required=True),
            "ipsecpolicy_id": reference(_IPSEC_POLICY, "Its IPsec policy", required=True),
            "peer_address": immutable("string", "The peer's public address or host name.", required=True),
            "peer_id": immutable("string", "The identity that the peer presents.", required=True),
            "peer_cidrs": immutable(
                "list",
                "The ranges behind the peer.",
                required=True,
                item=Property("string", constraints=[CIDR]),
            ),
            "psk": immutable("string", "The pre-shared key.", required=True, sensitive=True),
            "initiator": immutable(
                "string",
                "Whether this end may start the tunnel.",
                one_of("bi-directional", "response-only"),
                default="bi-directional",
            ),
            "mtu": immutable("integer", "The largest packet, in bytes.", default=1500),
            "dpd": immutable(
                "map",
                "How a dead peer is detected.",
                fields={
                    "actions": immutable(
                        "string",
                        "What is done about it.",
                        one_of("clear", "disabled", "hold", "restart", "restart-by-peer"),
                        default="hold",
                        field="action",
                    ),
                    "interval": immutable("integer", "Seconds between probes.", default=30),
                    "timeout": immutable("integer", "Seconds of silence that count as dead.", default=120),
                },
            ),
            "name": NAME,
            "description": DESCRIPTION,
            "admin_state_up": ENABLED,
        },
        {
            **PROJECT_ATTRIBUTE,
            **STATUS_ATTRIBUTE,
            "auth_mode": Attribute("string", "How the ends authenticate."),
            "route_mode": Attribute("string", "How routes are exchanged."),
        },
        holds_data="none",
    )
