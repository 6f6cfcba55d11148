"""The load balancer types on real Octavia."""

import asyncio

import pytest

from stoker_resources.contract import ActionFailed, Gone
from tests.cloud.rig import cloud
from tests.cloud.test_neutron import converge, drift


async def test_concurrent_changes_to_one_load_balancer_are_serialised(stack, project, lan):
    octavia = project.sdk.load_balancer
    balancer = await stack.add("OS::Octavia::LoadBalancer", vip_subnet="lan-v4", name="front")
    listener = await stack.add(
        "OS::Octavia::Listener", loadbalancer="front", protocol="HTTP", protocol_port=80
    )
    pool = await stack.add(
        "OS::Octavia::Pool", listener=listener.id, protocol="HTTP", lb_algorithm="ROUND_ROBIN",
        session_persistence={"type": "SOURCE_IP"},
    )  # fmt: skip
    monitor, *members = await asyncio.gather(
        stack.add("OS::Octavia::HealthMonitor", pool=pool.id, type="HTTP", delay=5, timeout=3, max_retries=2),
        *(
            stack.add("OS::Octavia::PoolMember", pool=pool.id, address=f"10.0.0.{n}", protocol_port=80)
            for n in (11, 12, 13)
        ),
    )
    everything = [*members, monitor, pool, listener, balancer]
    assert sorted(each.address for each in octavia.members(pool.id)) == [
        "10.0.0.11",
        "10.0.0.12",
        "10.0.0.13",
    ]
    assert balancer.attributes["vip_address"]
    for each in everything:
        assert (await each.find(), await drift(each)) == ([each.id], {})

    await pool.run("update", lb_algorithm="SOURCE_IP", session_persistence=None)
    assert octavia.get_pool(pool.id).session_persistence is None
    octavia.update_member(members[0].id, pool.id, weight=7)
    await asyncio.to_thread(octavia.wait_for_load_balancer, balancer.id, interval=0.2)
    await converge(members[0])
    assert octavia.get_member(members[0].id, pool.id).weight == 1

    await asyncio.gather(*(member.run("delete") for member in members))
    for each in everything:
        await each.run("delete")
    assert project.counts() == {"networks": 1, "subnets": 1}


async def test_a_load_balancer_in_error_fails_changes_at_once_and_is_deleted_with_its_parts(
    stack, project, lan
):
    balancer = await stack.add("OS::Octavia::LoadBalancer", vip_subnet="lan-v4")
    pool = await stack.add(
        "OS::Octavia::Pool", loadbalancer=balancer.id, protocol="TCP", lb_algorithm="SOURCE_IP"
    )
    await asyncio.to_thread(project.sdk.load_balancer.wait_for_load_balancer, balancer.id, interval=0.2)
    cloud.execute_sql(
        f"UPDATE octavia.load_balancer SET provisioning_status = 'ERROR' WHERE id = '{balancer.id}'"
    )

    member = stack.define("OS::Octavia::PoolMember", pool=pool.id, address="10.0.0.11", protocol_port=80)
    listener = stack.define(
        "OS::Octavia::Listener", loadbalancer=balancer.id, protocol="TCP", protocol_port=80
    )
    for action in (member.start("create"), listener.start("create"), pool.start("update", name="other")):
        with pytest.raises(ActionFailed, match=f"in status ERROR.*{balancer.id} is immutable") as failure:
            await action
        assert not failure.value.retry
    for action in (balancer.start("read"), pool.start("delete")):
        with pytest.raises(Gone, match="in status ERROR"):
            await action

    await balancer.run("delete")
    assert project.counts() == {"networks": 1, "subnets": 1}
    assert list(project.sdk.load_balancer.pools()) == []
