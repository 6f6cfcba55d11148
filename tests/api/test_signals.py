"""Signals, signed URLs, and software configs and deployments."""

import httpx
import pytest

from tests.api.helpers import (
    assert_error,
    create_and_wait,
    deployment_template,
    fake_resource,
    scaling_template,
    show_resource,
)
from tests.support.client import template
from tests.support.servers import sql
from tests.support.waiting import eventually


@pytest.fixture
def guest():
    """A client without a token, like the agent on a server."""
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def test_a_firing_alert_scales_and_a_resolved_one_does_not(api, guest):
    stack = create_and_wait(api, scaling_template())
    url = show_resource(api, stack, "up")["attributes"]["alarm_url"]

    for status in ("resolved", "firing"):
        assert guest.post(url, json={"version": "4", "status": status, "alerts": []}).status_code == 200

    eventually(
        lambda: show_resource(api, stack, "group")["attributes"]["current_size"] == 2, "the group to grow"
    )
    assert api.event_statuses(stack, "up").count("SIGNAL_COMPLETE") == 1


def test_a_suspended_group_refuses_a_signal_and_says_so_in_an_event(api, guest):
    stack = create_and_wait(api, scaling_template())
    api.run_action(stack, "suspend")
    api.wait(stack)

    assert_error(guest.post(show_resource(api, stack, "up")["attributes"]["alarm_url"]), 400, "SUSPEND")

    eventually(lambda: "Cannot signal" in api.events(stack)[-1]["resource_status_reason"], "the event")


def test_a_signed_url_works_for_one_purpose_until_its_resource_is_deleted(api, guest):
    stack = create_and_wait(api, scaling_template())
    url = show_resource(api, stack, "up")["attributes"]["alarm_url"]

    assert_error(guest.get(url.replace("/signal/", "/metadata/")), 403, "signature")
    assert_error(guest.post(url, content="{"), 400, "JSON")
    api.delete_stack(stack)
    api.wait(stack)
    assert_error(guest.post(url), 404)


def test_a_reader_is_never_given_a_signed_url_that_works(api, reader, guest):
    stack = create_and_wait(
        api, scaling_template() | {"outputs": {"url": {"value": {"get_attr": ["up", "alarm_url"]}}}}
    )
    for url in (reader.outputs(stack)["url"], show_resource(reader, stack, "up")["attributes"]["alarm_url"]):
        assert_error(guest.post(url), 403, "signature")


def test_a_signal_that_a_resource_cannot_use_is_refused(api):
    stack = create_and_wait(
        api, template({"plain": fake_resource(), "handle": {"type": "OS::Heat::WaitConditionHandle"}})
    )
    assert_error(api.post(f"{stack}/resources/plain/signal"), 400, "takes no signals")
    assert_error(api.post(f"{stack}/resources/handle/signal", json={"colour": "red"}), 400, "colour")


def test_what_a_signed_url_can_store_is_bounded(make_stoker, guest):
    stoker = make_stoker(max_signals=3, max_kept_signal_bytes=5000)
    api, database = stoker.api, stoker.settings.database_url
    definition = scaling_template()
    definition["resources"]["handle"] = {"type": "OS::Heat::WaitConditionHandle"}
    stack = create_and_wait(api, definition)
    handle = show_resource(api, stack, "handle")["attributes"]["endpoint"]
    alarm = show_resource(api, stack, "up")["attributes"]["alarm_url"]

    guest.post(handle, json={"data": "x" * 3000}).raise_for_status()
    assert_error(
        guest.post(handle, json={"data": "x" * 3000}), 400, '"handle"', "max_kept_signal_bytes = 5,000"
    )
    for url in (handle, handle + "?action=invented", alarm, alarm, alarm):
        guest.post(url).raise_for_status()
    for url in (handle, alarm):
        assert_error(guest.post(url), 429, "max_signals = 3")

    sql(database, "UPDATE channels SET at = at - 3601")
    for url in (handle, alarm):
        guest.post(url).raise_for_status()
    assert_error(guest.post(handle), 400, "no room", "max_signals = 3")
    assert len(sql(database, "SELECT FROM signals")) == 3


@pytest.mark.parametrize("way", ["signed URL", "signal route", "deployment route"])
def test_a_guest_reads_its_deployment_and_reports_back(api, guest, way):
    stack = api.create(deployment_template())
    api.wait_resource(stack, "server", "CREATE_COMPLETE")
    url = show_resource(api, stack, "server")["attributes"]["os_collect_config"]["request"]["metadata_url"]
    (config,) = eventually(lambda: guest.get(url).json()["deployments"], "the deployment")
    metadata = api.request_json("GET", f"{stack}/resources/server/metadata")["metadata"]
    settings = {"collectors": ["request"], "request": {"metadata_url": url}}
    assert guest.get(url).json() == metadata | {"os-collect-config": settings}
    assert guest.head(url).status_code == 200 and guest.get(url).json()["role"] == "web"

    outputs = {"result": "done"}
    if way == "signed URL":
        inputs = {item["name"]: item["value"] for item in config["inputs"]}
        guest.post(inputs["deploy_signal_id"], json=outputs).raise_for_status()
    elif way == "signal route":
        api.request_json("POST", f"{stack}/resources/deployment/signal", outputs)
    else:
        (row,) = api.request_json("GET", "/software_deployments")["software_deployments"]
        api.request_json(
            "PUT", f"/software_deployments/{row['id']}", {"status": "COMPLETE", "output_values": outputs}
        )

    api.wait(stack)
    assert api.outputs(stack) == outputs


def test_a_client_can_manage_configs_and_deployments_without_a_stack(api):
    def config(name):
        body = {"name": name, "group": "script", "config": "true", "inputs": [{"name": "port", "value": 0}]}
        return api.request_json("POST", "/software_configs", body)["software_config"]

    def deploy(config):
        body = {"config_id": config["id"], "server_id": "rack/1"}
        return api.request_json("POST", "/software_deployments", body)["software_deployment"]

    second, first = config("b"), config("a")
    deployments = [deploy(second), deploy(first)]

    assert first["inputs"] == [{"name": "port", "type": "String", "value": 0, "replace_on_change": False}]
    assert api.request_json("GET", "/software_deployments/metadata/rack/1") == {"metadata": [first, second]}
    assert api.request_json("GET", "/software_deployments", server_id="other") == {"software_deployments": []}
    assert [
        row["name"]
        for row in api.request_json("GET", "/software_configs", marker=first["id"])["software_configs"]
    ] == ["b"]
    assert_error(api.delete(f"/software_configs/{second['id']}"), 400, deployments[0]["id"])
    api.request_json("DELETE", f"/software_deployments/{deployments[0]['id']}")
    api.request_json("DELETE", f"/software_configs/{second['id']}")
    assert_error(api.get(f"/software_configs/{second['id']}"), 404)
    assert_error(api.post("/software_deployments", json={"config_id": second["id"], "server_id": "s"}), 404)
    assert_error(api.post("/software_configs", json={"inputs": [{}]}), 400, "name", "inputs[0]")
