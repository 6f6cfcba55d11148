"""Rolling updates and rollbacks of servers behind Octavia."""

import json
import re

import pytest

from tests.e2e.helpers import ref
from tests.support.client import template


def resource(type, **properties):
    return {"type": type, "properties": properties}


MEMBER = template(
    {
        "server": resource(
            "OS::Nova::Server",
            image={"get_param": "image"},
            flavor={"get_param": "flavor"},
            networks=[{"subnet": {"get_param": "subnet"}}],
        ),
        "backend": resource(
            "OS::Octavia::PoolMember",
            pool={"get_param": "pool"},
            address={"get_attr": ["server", "first_address"]},
            protocol_port=80,
        ),
    },
    parameters={name: {"type": "string"} for name in ("image", "flavor", "subnet", "pool")},
)


def service(image="cirros", flavor="m1.tiny", size=1, fail=False):
    member = resource("member.yaml", image=image, flavor=flavor, subnet=ref("subnet"), pool=ref("pool"))
    resources = {
        "net": resource("OS::Neutron::Net"),
        "subnet": resource("OS::Neutron::Subnet", network=ref("net"), cidr="10.0.0.0/24"),
        "balancer": resource("OS::Octavia::LoadBalancer", vip_subnet=ref("subnet")),
        "pool": resource(
            "OS::Octavia::Pool", loadbalancer=ref("balancer"), protocol="HTTP", lb_algorithm="ROUND_ROBIN"
        ),
        "disk": resource("OS::Cinder::Volume", size=size),
        "web": resource("OS::Heat::ResourceGroup", count=2, resource_def=member)
        | {"update_policy": {"rolling_update": {"max_batch_size": 1}}},
        "last": resource("OS::Heat::TestResource", fail=fail) | {"depends_on": ["web", "disk"]},
    }
    return {"template": template(resources), "files": {"member.yaml": json.dumps(MEMBER)}}


def enabled_addresses(project):
    octavia = project.sdk.load_balancer
    members = (each for pool in octavia.pools(project_id=project.id) for each in octavia.members(pool))
    return {member.address for member in members if member.is_admin_state_up}


@pytest.fixture
def server_changes(project, proxy, monkeypatch):
    """For each action on a server, and each delete: whether a pool member with its address was enabled."""
    seen = []

    def check(method, path):
        match = re.fullmatch(r"v2.1/servers/([^/]+)(/action)?", path)
        if match and (server := project.compute.get(f"/servers/{match[1]}")).ok:
            addresses = {
                each["addr"] for ips in server.json()["server"]["addresses"].values() for each in ips
            }
            seen.append(bool(addresses & enabled_addresses(project)))

    monkeypatch.setattr(proxy, "before_request", check)
    return seen


def test_servers_change_only_while_drained_and_a_rollback_keeps_a_grown_volume(api, project, server_changes):
    api.wait(stack := api.create(**service()))
    before, changed = project.objects(), service("cirros-next", "m1.small", size=2, fail=True)
    previewed = api.request_json("PUT", f"{stack}/preview", changed)["changes"]
    effects = {each["path"]: {one["effect"] for one in each["differences"]} for each in previewed}
    assert (effects["disk"], effects["web.0.server"]) == ({"one_way"}, {"rebuild", "restart"})

    api.update(stack, **changed, disable_rollback=False)

    assert "disk" in api.wait(stack, "ROLLBACK_COMPLETE")["stack_status_reason"]
    assert len(server_changes) >= 8, "each server is resized and rebuilt, there and back"
    assert not any(server_changes)
    assert (project.objects(), len(enabled_addresses(project))) == (before, 2)
    assert {server.flavor.original_name for server in project.live_servers()} == {"m1.tiny"}
    assert [volume.size for volume in project.sdk.block_storage.volumes()] == [2]


def test_the_servers_of_an_amazon_group_join_its_load_balancer_and_are_drained(api, project, server_changes):
    def group(flavor, size):
        listeners = [{"LoadBalancerPort": 80, "InstancePort": 8080, "Protocol": "TCP"}]
        sizes, zones = {"MinSize": size, "MaxSize": size}, {"AvailabilityZones": ["nova"]}
        members = {"LaunchConfigurationName": ref("launch"), "VPCZoneIdentifier": [ref("subnet")]}
        return template(
            {
                "net": resource("OS::Neutron::Net"),
                "subnet": resource("OS::Neutron::Subnet", network=ref("net"), cidr="10.0.0.0/24"),
                "balancer": resource("AWS::ElasticLoadBalancing::LoadBalancer", Listeners=listeners, **zones)
                | {"depends_on": "subnet"},
                "launch": resource(
                    "AWS::AutoScaling::LaunchConfiguration", ImageId="cirros", InstanceType=flavor
                ),
                "web": resource(
                    "AWS::AutoScaling::AutoScalingGroup",
                    LoadBalancerNames=[ref("balancer")],
                    **sizes,
                    **zones,
                    **members,
                )
                | {"update_policy": {"AutoScalingRollingUpdate": {"MaxBatchSize": 1}}},
            }
        )

    api.wait(stack := api.create(group("m1.tiny", 2)))
    assert len(enabled_addresses(project)) == 2

    api.update(stack, group("m1.small", 1))
    api.wait(stack)
    assert (len(enabled_addresses(project)), len(server_changes) > 1, any(server_changes)) == (1, True, False)

    api.delete_stack(stack)
    api.wait(stack)
    assert project.objects() == {}
