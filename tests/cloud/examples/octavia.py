"""Examples of Octavia's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import SUBNET, quota_example

TESTED_ON = "Octavia with its no-op drivers"

BALANCER = Prerequisite("OS::Octavia::LoadBalancer", {"vip_subnet": SUBNET})
_POOL = {"loadbalancer": BALANCER, "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}
POOL = Prerequisite("OS::Octavia::Pool", _POOL)
LISTENER = Prerequisite(
    "OS::Octavia::Listener", {"loadbalancer": BALANCER, "protocol": "HTTP", "protocol_port": 81}
)
_REJECT = {"listener": LISTENER, "action": "REJECT"}
_FLAVOR_PROFILE = {"provider_name": "amphora", "flavor_data": "{}"}
_ZONE_PROFILE = {"provider_name": "amphora", "availability_zone_data": "{}"}
_COMMON = {"name": "other", "description": "mine", "admin_state_up": False}
_NO_SECRETS = "Octavia would have to read a certificate from Barbican."

EXAMPLES = [
    Example("OS::Octavia::LoadBalancer", {"vip_subnet": SUBNET}, updates=_COMMON),
    Example(
        "OS::Octavia::Listener",
        {"loadbalancer": BALANCER, "protocol": "HTTP", "protocol_port": 80},
        updates=_COMMON | {"default_pool": POOL, "connection_limit": 10, "allowed_cidrs": ["10.0.0.0/8"]},
        skipped=dict.fromkeys(("default_tls_container_ref", "sni_container_refs"), _NO_SECRETS),
    ),
    Example(
        "OS::Octavia::Pool",
        _POOL,
        updates=_COMMON
        | {"lb_algorithm": "SOURCE_IP", "session_persistence": {"type": "SOURCE_IP"}, "tls_enabled": True},
    ),
    Example(
        "OS::Octavia::PoolMember",
        {"pool": POOL, "address": "10.0.0.11", "protocol_port": 80},
        updates={"weight": 2, "admin_state_up": False, "tags": ["a"]},
    ),
    Example(
        "OS::Octavia::HealthMonitor",
        {"pool": POOL, "type": "HTTP", "delay": 5, "timeout": 3, "max_retries": 2, "max_retries_down": 3},
        updates={
            "delay": 6,
            "timeout": 4,
            "max_retries": 3,
            "max_retries_down": 4,
            "http_method": "HEAD",
            "url_path": "/health",
            "expected_codes": "204",
            "admin_state_up": False,
        },
    ),
    Example(
        "OS::Octavia::L7Policy",
        _REJECT,
        updates=_COMMON | {"position": 1},
        joint_updates=[
            {"action": "REDIRECT_TO_POOL", "redirect_pool": POOL},
            {"action": "REDIRECT_TO_URL", "redirect_url": "https://shop.test/", "redirect_pool": None},
        ],
        unobserved=["position"],
    ),
    Example(
        "OS::Octavia::L7Rule",
        {
            "l7policy": Prerequisite("OS::Octavia::L7Policy", _REJECT),
            "type": "PATH",
            "compare_type": "EQUAL_TO",
            "value": "/a",
        },
        updates={"compare_type": "CONTAINS", "value": "b", "invert": True, "admin_state_up": False},
        joint_updates=[{"type": "HEADER", "key": "X-Shop"}],
    ),
    Example(
        "OS::Octavia::FlavorProfile",
        _FLAVOR_PROFILE,
        updates={
            "name": "other",
            "provider_name": "octavia",
            "flavor_data": '{"loadbalancer_topology": "SINGLE"}',
        },
        admin=True,
    ),
    Example(
        "OS::Octavia::Flavor",
        {"flavor_profile": Prerequisite("OS::Octavia::FlavorProfile", _FLAVOR_PROFILE)},
        updates={"name": "other-{unique}", "description": "mine", "enabled": False},
        admin=True,
    ),
    Example(
        "OS::Octavia::AvailabilityZoneProfile",
        _ZONE_PROFILE,
        updates={
            "name": "other",
            "provider_name": "octavia",
            "availability_zone_data": '{"compute_zone": "nova"}',
        },
        admin=True,
    ),
    Example(
        "OS::Octavia::AvailabilityZone",
        {"availability_zone_profile": Prerequisite("OS::Octavia::AvailabilityZoneProfile", _ZONE_PROFILE)},
        updates={"description": "mine", "enabled": False},
        admin=True,
    ),
    quota_example(
        "OS::Octavia::Quota",
        "load_balancer:/lbaas/quotas",
        "loadbalancer",
        "listener",
        "pool",
        "member",
        "healthmonitor",
    ),
]
