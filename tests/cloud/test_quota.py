"""Rolling updates and scaling against Nova's own quota."""

import httpx
import pytest

from tests.cloud.project import TIMEOUT_SECONDS
from tests.cloud.test_stacks import server_without_network
from tests.support.client import template
from tests.support.waiting import eventually

SIZE = 2


def server_group_template(release, cleanup):
    """Return a group of servers with a rolling update. A new `release` replaces every server."""
    member = server_without_network(name="web-%index%", user_data=release, user_data_format="RAW")
    policy = {"rolling_update": {"max_batch_size": 1}, "cleanup": cleanup}
    properties = {"count": SIZE, "resource_def": member}
    return template(
        {"web": {"type": "OS::Heat::ResourceGroup", "properties": properties, "update_policy": policy}}
    )


def create_group(api, project, cleanup, server_quota):
    """Set the project's quota, create the group, and return the stack and its servers' ids."""
    project.set_server_quota(server_quota)
    stack = api.create(server_group_template("one", cleanup))
    api.wait(stack)
    return stack, set(project.objects()["servers"])


@pytest.mark.parametrize(("cleanup", "server_quota"), [("eager", SIZE + 1), ("delete_first", SIZE)])
def test_a_rolling_update_fits_in_the_quota_that_its_policy_needs(api, project, cleanup, server_quota):
    stack, before = create_group(api, project, cleanup, server_quota)
    api.update(stack, server_group_template("two", cleanup))
    api.wait(stack)
    after = set(project.objects()["servers"])
    assert (len(after), after & before) == (SIZE, set())


def test_a_deferred_update_that_meets_the_quota_rolls_back_to_the_same_servers(api, project):
    stack, before = create_group(api, project, "deferred", SIZE + 1)
    api.update(stack, server_group_template("two", "deferred"), disable_rollback=False)
    eventually(lambda: api.show(stack)["stack_status"] == "ROLLBACK_COMPLETE", timeout=TIMEOUT_SECONDS)
    assert any("Quota exceeded" in each["resource_status_reason"] for each in api.events(stack))
    assert set(project.objects()["servers"]) == before


def test_members_that_fail_on_quota_are_never_published_and_the_next_alarm_tries_again(api, project):
    net, subnet = {"get_resource": "net"}, {"get_resource": "subnet"}
    group = {"min_size": 1, "max_size": 5, "resource": server_without_network(networks=[{"subnet": subnet}])}
    step = {"adjustment_type": "change_in_capacity", "scaling_adjustment": 2, "cooldown": 3600}
    addresses = {"get_attr": ["web", "outputs_list", "first_address"]}
    resources = {
        "net": {"type": "OS::Neutron::Net"},
        "subnet": {"type": "OS::Neutron::Subnet", "properties": {"network": net, "cidr": "10.0.0.0/24"}},
        "web": {"type": "OS::Heat::AutoScalingGroup", "properties": group},
        "grow": {
            "type": "OS::Heat::ScalingPolicy",
            "properties": step | {"auto_scaling_group_id": {"get_resource": "web"}},
        },
        "balancer": {"type": "OS::Heat::Value", "properties": {"value": addresses}},
    }
    outputs = {"url": {"get_attr": ["grow", "alarm_url"]}, "balanced": {"get_attr": ["balancer", "value"]}}
    project.set_server_quota(2)
    stack = api.create(template(resources, outputs={key: {"value": value} for key, value in outputs.items()}))
    api.wait(stack)

    def alarm():
        after = api.show(stack)["sequence"]
        httpx.post(api.outputs(stack)["url"], trust_env=False).raise_for_status()

        def results():
            mine = [each for each in api.events(stack, after=after) if each["resource_name"] == "web"]
            return [each for each in mine if not each["resource_status"].endswith("IN_PROGRESS")]

        return eventually(results, timeout=TIMEOUT_SECONDS)[0]

    def serving():
        ports = project.network.ports(project_id=project.id)
        return sorted(port.fixed_ips[0]["ip_address"] for port in ports if port.device_id)

    failure = alarm()
    assert failure["resource_status"] == "UPDATE_FAILED"
    assert "Quota exceeded" in failure["resource_status_reason"]
    eventually(lambda: sorted(api.outputs(stack)["balanced"]) == serving())
    survivors = len(serving())

    project.set_server_quota(5)
    assert alarm()["resource_status"] == "UPDATE_COMPLETE"
    eventually(lambda: sorted(api.outputs(stack)["balanced"]) == serving())
    assert project.counts()["servers"] == project.counts()["ports"] == survivors + 2
