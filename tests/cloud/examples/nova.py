"""Examples of Nova's types."""

from stoker_openstack.conformance import Example
from tests.cloud.examples.shared import (
    NET,
    OTHER_SERVER,
    OTHER_SUBNET,
    SERVER,
    SUBNET,
    associated_addresses,
    new_floating_ip,
    quota_example,
)

TESTED_ON = "Nova with its fake hypervisor"

_POLICIES = {
    "flavor_update_policy": "REPLACE",
    "image_update_policy": "REPLACE",
    "user_data_update_policy": "IGNORE",
    "software_config_transport": "POLL_TEMP_URL",
}

EXAMPLES = [
    Example(
        "OS::Nova::Server",
        {
            "flavor": "m1.tiny",
            "image": "cirros",
            "networks": [{"subnet": SUBNET, "fixed_ip": "10.0.0.220"}],
            "user_data_update_policy": "REBUILD",
        },
        updates={
            "name": "other",
            "metadata": {"a": "1"},
            "tags": ["a"],
            "networks": [{"network": NET}, {"subnet": OTHER_SUBNET}],
            "flavor": "m1.small",
            "admin_pass": "another",
        },
        joint_updates=[{"image": "cirros-next", "user_data": "#!/bin/sh\n"}, _POLICIES],
        local=[*_POLICIES],
        unobserved=["image"],  # Its id is compared with the one that the server was given.
    ),
    Example(
        "OS::Nova::KeyPair",
        {"name": "key-{unique}", "save_private_key": True},
        listed=lambda cloud, _: [each.name for each in cloud.compute.keypairs()],
    ),
    Example("OS::Nova::ServerGroup", {"name": "apart"}),
    Example(
        "OS::Nova::Flavor",
        {"ram": 64, "vcpus": 1, "is_public": False, "extra_specs": {"a": "1"}},
        updates={"extra_specs": {"b": 2}, "tenants": ["demo"]},
        unobserved=["tenants"],
        admin=True,
    ),
    Example(
        "OS::Nova::HostAggregate",
        {"name": "rack-{unique}", "metadata": {"a": "1"}},
        updates={
            "name": "other-{unique}",
            "metadata": {"b": 2},
            "hosts": ["cloud"],
        },
        skipped={
            "availability_zone": "The one host must stay in its zone; test_administration.py has a test."
        },
        admin=True,
    ),
    quota_example(
        "OS::Nova::Quota",
        "compute:/os-quota-sets",
        "instances",
        "cores",
        "ram",
        "key_pairs",
        "metadata_items",
        "server_groups",
        "server_group_members",
        "injected_files",
        "injected_file_content_bytes",
        "injected_file_path_bytes",
        "fixed_ips",
        "floating_ips",
        "security_groups",
        "security_group_rules",
    ),
    Example("OS::Nova::FloatingIP", {"pool": "public"}),
    Example(
        "OS::Nova::FloatingIPAssociation",
        {"floating_ip": new_floating_ip(), "server_id": SERVER},
        updates={"floating_ip": new_floating_ip(), "server_id": OTHER_SERVER},
        unobserved=["floating_ip"],
        listed=associated_addresses,
    ),
]
