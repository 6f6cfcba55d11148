"""Plans and automatic repair through a cluster, on real Nova and Neutron."""

import pytest

from tests.cloud.test_neutron import SSH
from tests.cloud.test_nova import SERVER, SMALL
from tests.support.client import template
from tests.support.waiting import eventually

RESOURCES = {
    "net": {"type": "OS::Neutron::Net"},
    "subnet": {
        "type": "OS::Neutron::Subnet",
        "properties": {"network": {"get_resource": "net"}, "cidr": "10.0.0.0/24"},
    },
    "group": {"type": "OS::Neutron::SecurityGroup", "properties": {"rules": [SSH]}},
    "port": {
        "type": "OS::Neutron::Port",
        "depends_on": "subnet",
        "properties": {"network": {"get_resource": "net"}, "security_groups": [{"get_resource": "group"}]},
    },
    "server": {"type": SERVER, "properties": SMALL | {"networks": [{"port": {"get_resource": "port"}}]}},
}


@pytest.fixture
def watched(api):
    stack = api.create(template(RESOURCES))
    api.wait(stack)
    yield stack
    api.delete_stack(stack)
    api.wait(stack)


def watch(api, stack):
    api.request_json("PUT", f"{stack}/drift-policy", {"mode": "repair", "every_seconds": 3})


def physical_ids(api, stack):
    return {name: row["physical_resource_id"] for name, row in api.resources(stack).items()}


def repairs(api, stack, status):
    events = api.events(stack)
    return {e["resource_name"] for e in events if e["kind"] == "repair" and e["resource_status"] == status}


@pytest.mark.parametrize("kills_executor", [False, True])
def test_a_deleted_server_and_a_rule_added_by_hand_are_put_right(
    keystone_cluster, api, project, watched, kills_executor
):
    before = physical_ids(api, watched)
    server = project.compute.get_server(before["server"])
    project.compute.delete_server(server)
    project.compute.wait_for_delete(server, interval=0.5)
    rule = project.network.create_security_group_rule(
        security_group_id=before["group"], direction="ingress", protocol="udp"
    )
    shown = api.request_json("PATCH", f"{watched}/plan", {})["plan"]
    assert {c["path"]: c["verdict"] for c in shown["changes"]} == {"server": "replaced", "group": "updated"}

    watch(api, watched)
    if kills_executor:
        eventually(lambda: api.resources(watched)["server"]["resource_status"] == "CREATE_IN_PROGRESS")
        keystone_cluster["executor-1"].kill()
        keystone_cluster.start()

    eventually(
        lambda: repairs(api, watched, "UPDATE_COMPLETE") == {"server", "group"},
        lambda: api.events(watched)[-8:],
    )
    after = physical_ids(api, watched)
    assert [(each.id, each.status) for each in project.compute.servers()] == [(after["server"], "ACTIVE")]
    assert project.network.get_port(before["port"]).device_id == after["server"] != before["server"]
    assert project.network.find_security_group_rule(rule.id) is None


def test_nothing_is_replaced_while_the_cloud_is_down(api, proxy, watched):
    before, sequence = physical_ids(api, watched), api.show(watched)["sequence"]

    def unknown():
        return api.request_json("GET", f"{watched}/drift-policy")["drift_policy"]["unknown"]

    proxy.is_down = True
    try:
        watch(api, watched)
        eventually(lambda: unknown() == len(RESOURCES))
    finally:
        proxy.is_down = False

    eventually(lambda: unknown() == 0)
    assert (physical_ids(api, watched), api.show(watched)["sequence"]) == (before, sequence)


def test_a_plan_warns_of_a_quota_that_it_would_exceed(api):
    servers = {"count": 500, "resource_def": {"type": SERVER, "properties": SMALL}}
    body = {
        "stack_name": "large",
        "template": template({"all": {"type": "OS::Heat::ResourceGroup", "properties": servers}}),
    }

    plan = api.request_json("POST", "/plans", body)["plan"]

    assert any("instances" in note for note in plan["notes"])
