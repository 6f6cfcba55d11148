"""Examples of Manila's types."""

from stoker_openstack.conformance import Example, Prerequisite
from tests.cloud.examples.shared import NET, OTHER_NET, OTHER_SUBNET, SUBNET

TESTED_ON = "Manila with its dummy driver"
SERVICES = ["manila"]

_TYPE = {"driver_handles_share_servers": False}
SHARE_TYPE = Prerequisite("OS::Manila::ShareType", _TYPE | {"name": "shared-{unique}"})
DIRECTORY, OTHER_DIRECTORY = (Prerequisite("OS::Manila::SecurityService", {"type": "ldap"}) for _ in range(2))
_NAMED = {"name": "other", "description": "mine"}
_RULE = {"access_type": "ip", "access_to": "10.0.0.0/24"}

EXAMPLES = [
    Example(
        "OS::Manila::SecurityService",
        {"type": "kerberos"},
        updates=_NAMED
        | {"server": "kdc", "domain": "a.test", "dns_ip": "10.0.0.2", "user": "me", "password": "pw"},
    ),
    Example(
        "OS::Manila::ShareNetwork",
        {"neutron_subnet": SUBNET, "neutron_network": NET, "security_services": [DIRECTORY]},
        updates=_NAMED | {"security_services": [OTHER_DIRECTORY]},
        joint_updates=[{"neutron_subnet": OTHER_SUBNET, "neutron_network": OTHER_NET}],
    ),
    Example(
        "OS::Manila::ShareType",
        _TYPE | {"name": "{unique}", "extra_specs": {"a": 1}},
        updates={"extra_specs": {"b": True}},
        admin=True,
    ),
    Example(
        "OS::Manila::Share",
        {"share_protocol": "NFS", "size": 1, "share_type": SHARE_TYPE, "access_rules": [_RULE]},
        updates=_NAMED
        | {"metadata": {"a": 1}, "is_public": True, "access_rules": [_RULE | {"access_level": "ro"}]},
        admin=True,
    ),
]
