"""Aodh's alarms: the example that scales a group, and what the conformance suite does not cover."""

import time
from pathlib import Path

import pytest

from stoker_openstack.stages import build_context
from stoker_resources.contract import ActionFailed
from stoker_resources.registry import load_types
from tests.cloud.project import TIMEOUT_SECONDS
from tests.cloud.rig import cloud, optional, seed
from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/alarm-scaling"
AODH, GNOCCHI = (optional.SERVICES[name].url for name in ("aodh", "gnocchi"))
PERIOD = 300


@pytest.fixture(autouse=True)
def _aodh():
    cloud.add("aodh")


def alarms(project):
    return project.sdk.session.get(f"{AODH}/v2/alarms").json()


def prepare_gnocchi():
    """Create the resource type and the archive policy, as Ceilometer's installation does."""
    attributes = {"server_group": {"type": "string", "required": False}}
    for path, body in (
        ("resource_type", {"name": "instance", "attributes": attributes}),
        ("archive_policy", {"name": "cpu", "definition": [{"granularity": PERIOD, "points": 100}]}),
    ):
        response = seed.connect().session.post(f"{GNOCCHI}/v1/{path}", json=body, raise_exc=False)
        assert response.status_code in (201, 409), response.text


def report_load(project, load):
    """Give each server measures of a steady load around the present, in place of Ceilometer's."""
    session, now = project.sdk.session, int(time.time()) // PERIOD * PERIOD
    for server in project.live_servers():
        session.delete(f"{GNOCCHI}/v1/resource/instance/{server.id}", raise_exc=False)
        resource = {
            "id": server.id,
            "project_id": project.id,
            "server_group": server.metadata["metering.server_group"],
            "metrics": {"cpu": {"archive_policy_name": "cpu"}},
        }
        metric = session.post(f"{GNOCCHI}/v1/resource/instance", json=resource).json()["metrics"]["cpu"]
        measures = [
            {"timestamp": now + (step - 3) * PERIOD, "value": step * PERIOD * load * 1e9}
            for step in range(10)
        ]
        session.post(f"{GNOCCHI}/v1/metric/{metric}/measures", json=measures)
        session.get(f"{GNOCCHI}/v1/metric/{metric}/measures?refresh=true")


def test_alarms_scale_servers_behind_a_load_balancer(api, project):
    prepare_gnocchi()
    stack = api.create(
        (EXAMPLE / "stack.yaml").read_text(),
        files={"member.yaml": (EXAMPLE / "member.yaml").read_text()},
        parameters={"image": "cirros", "flavor": "m1.tiny", "max_size": 2, "cooldown": 0},
    )
    api.wait(stack, "CREATE_COMPLETE")
    (pool,) = project.sdk.load_balancer.pools(project_id=project.id)

    def wait_for_size(size):
        def has_size():
            if api.outputs(stack)["size"] != size:
                return False
            members = sorted(member.address for member in project.sdk.load_balancer.members(pool))
            servers = project.live_servers()
            addresses = sorted(
                each["addr"] for one in servers for net in one.addresses.values() for each in net
            )
            return len(servers) == size and members == addresses

        eventually(has_size, timeout=TIMEOUT_SECONDS)

    wait_for_size(1)
    report_load(project, 0.95)
    wait_for_size(2)
    assert sorted(alarm["state"] for alarm in alarms(project)) == ["alarm", "ok"]
    report_load(project, 0.05)
    wait_for_size(1)

    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
    assert (project.objects(), alarms(project)) == ({}, [])


async def test_an_alarm_is_disabled_while_suspended_and_keeps_its_state(stack, project):
    alarm = await stack.add("OS::Aodh::EventAlarm")
    project.sdk.session.put(f"{AODH}/v2/alarms/{alarm.id}/state", json="alarm")
    for verb, enabled in (("suspend", False), ("resume", True)):
        await alarm.run(verb)
        assert [(each["enabled"], each["state"]) for each in alarms(project)] == [(enabled, "alarm")]
    await alarm.run("delete")


@pytest.mark.parametrize(("meter", "prefix"), [("cpu_util", "user_metadata"), ("image.size", "metering")])
async def test_a_ceilometer_alarm_has_its_metadata_in_its_rule_and_aodh_refuses_it(stack, meter, prefix):
    metadata = {"metadata.user_metadata.stack": "s"}
    alarm = stack.define("OS::Aodh::Alarm", meter_name=meter, threshold=5, matching_metadata=metadata)

    body = await load_types()[alarm.type]().create_body(await build_context(alarm.call))

    query = [{"field": f"metadata.{prefix}.stack", "op": "eq", "value": "s"}]
    assert body["threshold_rule"] == {"meter_name": meter, "threshold": 5, "query": query}
    with pytest.raises(ActionFailed, match=r"alarming service answered 400.*threshold"):
        await alarm.run("create")
