"""The checks between properties of the types of OpenStack's other services. No cloud is needed."""

import pytest

from stoker_hot.diagnostics.errors import TemplateError
from stoker_hot.values import UNKNOWN
from stoker_resources.registry import load_types
from stoker_resources.testing import resolve_properties

TASK = {"name": "a", "action": "std.noop"}
DATABASE = {"flavor": "small", "size": 1}
USER = {"name": "ann", "password": "secret", "databases": ["shop"]}
BINARY = {"payload_content_type": "application/octet-stream"}


@pytest.mark.parametrize(
    ("type", "values", "message"),
    [
        ("Swift::Container", {"X-Container-Meta": {"a": "1\r\nX-Other: 2"}}, "line break"),
        ("Swift::Container", {"X-Account-Meta": {"a: b": "1"}}, "cannot have in its name"),
        ("Swift::Container", {"name": "a/b"}, "pattern"),
        ("Swift::Container", {"name": ".."}, "pattern"),
        ("Barbican::Secret", BINARY | {"payload": "YQ=="}, '"payload_content_encoding" is needed'),
        ("Barbican::Secret", BINARY | {"payload": "a", "payload_content_encoding": "base64"}, "valid base64"),
        ("Barbican::RSAContainer", {"public_key_ref": "a", "private_key_ref": "a"}, "only once"),
        ("Barbican::Order", {"type": "key", "algorithm": "aes"}, '"bit_length"'),
        ("Barbican::Order", {"type": "certificate", "mode": "cbc"}, '"mode" does not apply'),
        ("Designate::Zone", {"name": "a.test."}, 'needs an "email"'),
        ("Designate::Zone", {"name": "a.test.", "type": "SECONDARY"}, 'one of "primaries"'),
        ("Manila::ShareNetwork", {"neutron_network": "lan"}, 'needs "neutron_subnet"'),
        ("Mistral::Workflow", {"type": "reverse", "tasks": [TASK]}, '"task_name"'),
        ("Mistral::Workflow", {"type": "direct", "tasks": [TASK | {"workflow": "b"}]}, "together"),
        ("Mistral::CronTrigger", {"workflow": {"name": "a"}}, 'one of "pattern"'),
        ("Mistral::ExternalResource", {"actions": {}, "always_update": True}, "not supported"),
        ("Zaqar::Subscription", {"queue_name": "a", "subscriber": "ftp://a"}, "pattern"),
        ("Trove::Instance", DATABASE | {"users": [USER]}, 'not in "databases"'),
        ("Trove::Instance", DATABASE | {"networks": [{"fixed_ip": "10.0.0.1"}]}, 'one of "network"'),
        ("Zun::Container", {"image": "a", "command": "echo 'a"}, "cannot be split"),
        ("Zun::Container", {"image": "a", "mounts": [{"mount_path": "/a"}]}, 'one of "volume_id"'),
    ],
)
def test_what_the_service_would_refuse_is_refused_by_name(type, values, message):
    with pytest.raises(TemplateError, match=message):
        resolve_properties(f"OS::{type}", values)


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("Swift::Container", ["name", "X-Container-Read", "X-Container-Meta"]),
        ("Barbican::Secret", ["payload", "payload_content_type"]),
        ("Barbican::Order", ["type", "algorithm"]),
        ("Barbican::GenericContainer", ["secrets"]),
        ("Designate::Zone", ["name", "email"]),
        ("Magnum::ClusterTemplate", ["image", "external_network", "coe", "volume_driver"]),
        ("Mistral::Workflow", ["type", "tasks", "params"]),
        ("Trove::Instance", ["flavor", "size", "databases", "users", "networks"]),
        ("Zun::Container", ["image", "command", "mounts", "networks"]),
    ],
)
def test_values_that_are_not_known_yet_pass(type, values):
    assert list(load_types()[f"OS::{type}"].schema.check(dict.fromkeys(values, UNKNOWN))) == []
