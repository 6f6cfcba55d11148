"""A read reports only what the cloud has confirmed, changes nothing, and sees no false drift."""

import uuid

import pytest

from stoker_openstack.catalog import TYPES
from stoker_openstack.conformance.example import AttributeOf, Prerequisite
from stoker_openstack.connection import shared_connection
from stoker_openstack.field_mapping import includes
from stoker_resources.contract import ActionFailed, Gone, Unhealthy
from stoker_resources.registry import load_types
from tests.cloud import examples
from tests.openstack.fixed_cloud import existing

ID = str(uuid.uuid4())
NET = {"id": ID, "status": "ACTIVE", "tags": [], "admin_state_up": True, "shared": False}
SERVER = {
    "id": ID, "status": "ACTIVE", "tags": [], "metadata": {}, "addresses": {}, "image": {"id": ID},
    "flavor": {"original_name": "small"},
}  # fmt: skip


def with_ids(value):
    """Return an example's value with an id in place of each prerequisite."""
    if isinstance(value, Prerequisite):
        return str(uuid.uuid4())
    if isinstance(value, AttributeOf):
        return "10.0.0.1"
    if isinstance(value, dict):
        return {key: with_ids(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_ids(item) for item in value]
    return value.replace("{unique}", "x") if isinstance(value, str) else value


PROPERTIES = {example.type: with_ids(example.properties) for example, _ in examples.examples()} | {
    "OS::Aodh::Alarm": {"meter_name": "cpu", "threshold": 1},
    "OS::Ironic::Port": {"node": ID, "address": "fa:16:3e:00:00:01"},
    "OS::Neutron::Firewall": {"firewall_policy_id": ID},
    "OS::Neutron::FirewallPolicy": {},
    "OS::Neutron::FirewallRule": {},
    "OS::Neutron::NetworkGateway": {"devices": [{"id": ID, "interface_name": "eth0"}]},
    "Stoker::OpenStack::RemoteStack": {"template": "heat_template_version: wallaby"},
}
READING_TYPES = [name for name in TYPES if load_types()[name].plans["read"]]


@pytest.mark.parametrize("type", READING_TYPES)
async def test_a_failed_read_is_an_error_and_neither_gone_nor_drift(cloud, type):
    resource = existing(type, f"{ID}:{ID}" if "Router" in type else ID, **PROPERTIES[type])
    resource.call.data = {"server": ID, "volume": ID} if "VolumeAttachment" in type else {}
    for cloud.otherwise in (401, 403, 404, 500, 503):  # A proxy with no service behind it may answer 404.
        cloud.requests.clear()
        with pytest.raises(ActionFailed, match=f"answered {cloud.otherwise}") as failure:
            await resource.drift()
        assert not failure.value.retry
        assert {line.split()[0] for line in cloud.requests} <= {"GET", "HEAD"}
        assert len(cloud.requests) == 1 or cloud.otherwise == 404


@pytest.mark.parametrize("fault", ["refused", "timeout", "not in the catalog"])
async def test_a_service_that_cannot_be_reached_is_an_error(cloud, monkeypatch, fault):
    from keystoneauth1 import exceptions, session

    def fail(*_, **__):
        kinds = {"refused": exceptions.ConnectFailure, "timeout": exceptions.ConnectTimeout}
        raise kinds.get(fault, exceptions.EndpointNotFound)(fault)

    monkeypatch.setattr(session.Session, "request", fail)
    shared_connection.cache_clear()
    with pytest.raises(ActionFailed, match=fault):
        await existing("OS::Neutron::Net", ID).drift()


@pytest.mark.parametrize("listing", [{"networks": []}, 400, 403])
async def test_an_object_is_gone_if_its_collection_answers(cloud, listing):
    cloud.answers["network/networks"] = listing
    with pytest.raises(Gone) as gone:
        await existing("OS::Neutron::Net", ID).drift()
    assert not isinstance(gone.value, Unhealthy)


async def test_an_object_is_gone_with_its_parent(cloud):
    cloud.answers["network/qos/policies"] = {"policies": []}
    with pytest.raises(Gone):
        await existing("OS::Neutron::QoSDscpMarkingRule", ID, policy=ID, dscp_mark=8).drift()


async def test_a_404_from_a_service_that_then_returns_is_not_gone(cloud):
    answers = iter([404, {"network": NET}])
    cloud.answers = {"network/networks": {"networks": []}, f"network/networks/{ID}": lambda _: next(answers)}
    with pytest.raises(ActionFailed, match="and then found it"):
        await existing("OS::Neutron::Net", ID).drift()


async def test_a_background_read_of_a_server_makes_one_call_and_no_console_token(cloud):
    cloud.answers[f"compute/servers/{ID}"] = {"server": SERVER}
    server = existing("OS::Nova::Server", ID, flavor="small", image="cirros")
    server.call.asked = ["console_urls"]
    assert await server.drift() == {}
    assert cloud.requests == [f"GET compute/servers/{ID}"]


async def test_a_server_in_error_is_unhealthy_and_a_deleted_one_is_only_gone(cloud):
    server = existing("OS::Nova::Server", ID, flavor="small", image="cirros")
    for status, expected in (("ERROR", Unhealthy), ("DELETED", Gone)):
        cloud.answers[f"compute/servers/{ID}"] = {"server": SERVER | {"status": status}}
        with pytest.raises(Gone) as raised:
            await server.drift()
        assert raised.type is expected


@pytest.mark.parametrize(
    ("actual", "requested", "expected"),
    [
        ("2001:db8::1", "2001:DB8:0:0::0001", True),
        ("2001:db8::/64", "2001:0db8::/64", True),
        ("2001:db8::/64", "2001:db8::/48", False),
        ("fa:16:3e:00:00:0a", "FA:16:3E:00:00:0A", True),
        ("fa:16:3e:00:00:0a", "fa:16:3e:00:00:0b", False),
        ("web", "Web", False),
    ],
)
def test_the_spelling_of_an_address_is_not_drift(actual, requested, expected):
    assert includes([{"address": actual}], [{"address": requested}]) == expected


async def test_a_dns_name_that_neutron_stores_in_lower_case_is_not_drift(cloud):
    cloud.answers[f"network/networks/{ID}"] = {"network": NET | {"dns_domain": "shop.example."}}
    assert await existing("OS::Neutron::Net", ID, dns_domain="Shop.Example.").drift() == {}


def named(type, identity):
    """Return the path and the answer for an object named `same`, whose creation `identity` identifies."""
    return {
        "OS::Mistral::Workflow": ("workflow/workflows/same", {"name": "same", "id": identity}),
        "OS::Mistral::CronTrigger": ("workflow/cron_triggers/same", {"name": "same", "id": identity}),
        "OS::Swift::Container": ("object-store/same", ([], {"x-container-meta-stoker-token": identity})),
        "OS::Zaqar::Queue": (
            "messaging/queues",
            {"queues": [{"name": "same", "metadata": {"stoker_token": identity}}]},
        ),
    }[type]


@pytest.mark.parametrize("was_replaced", [False, True])
@pytest.mark.parametrize(
    "type", ["OS::Mistral::Workflow", "OS::Mistral::CronTrigger", "OS::Swift::Container", "OS::Zaqar::Queue"]
)
async def test_the_delete_of_a_lost_object_spares_a_replacement_with_its_name(cloud, type, was_replaced):
    path, first = named(type, "first")
    cloud.answers = {path: first, "workflow/executions": {"executions": []}}
    old = existing(type, "same", **PROPERTIES[type] | {"name": "same"})
    shown = first[1] if isinstance(first, tuple) else first.get("queues", [first])[0]
    old.call.attributes = {"show": shown}

    if was_replaced:
        cloud.answers[path] = named(type, "second")[1]
    await old.run("delete")

    assert any(line.startswith("DELETE") for line in cloud.requests) != was_replaced
