"""Failure 5: a load balancer must never get a member that cannot serve. The tests run real HAProxy."""

import re
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.e2e.helpers import anonymous_post, example_request, nested_stack_path
from tests.support.programs import program
from tests.support.waiting import eventually

TEMPLATE = "web-cluster/stack.yaml"


class WebCluster:
    """A stack of the web-cluster example: HAProxy in front of a scaling group of web servers."""

    def __init__(self, api, **parameters):
        self.api = api
        self.stack = api.create(**example_request(TEMPLATE, **parameters))
        api.wait(self.stack)
        self.outputs = api.outputs(self.stack)
        self.group = nested_stack_path(api.resources(self.stack)["web"])
        self._opener = build_opener(ProxyHandler({}))

    def attribute(self, name, key, stack=None):
        return self.api.request_json("GET", f"{stack or self.stack}/resources/{name}")["resource"][
            "attributes"
        ][key]

    def get(self, path="/"):
        """Send a GET to the load balancer, and return the body."""
        with self._opener.open(self.outputs["url"] + path, timeout=60) as response:
            return response.read().decode()

    def balancer_members(self):
        """Return the addresses in HAProxy's current configuration."""
        return set(self.get("/members").strip("[]").split())

    def complete_members(self):
        """Return the addresses of the group's members that are CREATE_COMPLETE."""
        rows = self.api.resources(self.group)
        complete = [name for name, row in rows.items() if row["resource_status"] == "CREATE_COMPLETE"]
        return {self.attribute(name, "address", self.group) for name in complete}

    def loaded_configurations(self):
        """Return the members of each configuration that HAProxy has loaded, according to its log."""
        log = Path(self.attribute("balancer", "log")).read_text()
        return [set(members.split()) for members in re.findall(r"members: \[(.*?)\]", log)]

    def scale(self, direction, status="COMPLETE"):
        """Send a scaling signal, and return the group's final event, which must have this status."""
        after = self.api.show(self.stack)["sequence"]
        anonymous_post(self.outputs[f"scale_{direction}_url"]).raise_for_status()

        def final_events():
            events = self.api.events(self.stack, after=after)
            group_events = [event for event in events if event["resource_name"] == "web"]
            return [event for event in group_events if not event["resource_status"].endswith("IN_PROGRESS")]

        event = eventually(final_events, lambda: self.api.events(self.stack, after=after, nested_depth=2))[0]
        assert event["resource_status"].endswith(status), event
        return event

    @contextmanager
    def traffic(self):
        """Send requests from two threads during the block. Yield a list of the bodies and any errors."""
        responses, stop = [], threading.Event()

        def send_requests():
            while not stop.wait(0.005):
                try:
                    responses.append(self.get())
                except Exception as error:
                    responses.append(repr(error))

        clients = [threading.Thread(target=send_requests) for _ in range(2)]
        for client in clients:
            client.start()
        try:
            yield responses
        finally:
            stop.set()
            for client in clients:
                client.join()


@pytest.fixture
def web(api):
    program("haproxy")
    web = WebCluster(api, quota=3, cooldown=3600)
    site_folder = Path(web.attribute("site", "path"))
    yield web
    api.delete_stack(web.stack)
    api.wait(web.stack)
    assert not site_folder.exists()
    with pytest.raises(OSError, match="refused"):
        web.get()


def connect(address):
    return socket.create_connection(address.split(":"))


def is_listening(address):
    try:
        connect(address).close()
    except ConnectionError:
        return False
    return True


def failures(responses):
    return [response for response in responses if not response.startswith("release ")]


def test_members_that_fail_never_reach_the_balancer_and_the_next_signal_tries_again(api, web):
    with web.traffic() as responses:
        final_event = web.scale("out", "FAILED")
        assert "quota exceeded" in final_event["resource_status_reason"]
        assert api.resources(web.stack)["web"]["resource_status"].endswith("FAILED")
        serving = web.complete_members()
        assert len(serving) == 3
        eventually(lambda: web.balancer_members() == serving)

        Path(web.attribute("quota_file", "path")).write_text("8")
        web.scale("out")
        assert api.resources(web.stack)["web"]["resource_status"].endswith("COMPLETE")
        serving = web.complete_members()
        assert len(serving) == len(api.resources(web.group)) == 5
        eventually(lambda: {response.split()[-1] for response in responses} >= serving)

    assert failures(responses) == []
    loaded_configurations = web.loaded_configurations()
    assert {len(members) for members in loaded_configurations} == {2, 3, 5}
    assert all(members <= serving for members in loaded_configurations)


def test_no_request_fails_through_a_scale_in_and_a_rolling_update_with_an_executor_killed(
    e2e_cluster, api, web
):
    api.update(web.stack, **example_request(TEMPLATE, cooldown=0))
    api.wait(web.stack)
    web.scale("out")
    eventually(lambda: len(web.balancer_members()) == 4)

    with web.traffic() as responses:
        web.scale("in")
        assert len(web.balancer_members()) == len(api.resources(web.group)) == 3

        # A slow request at each old server delays its delete, so that the executor is busy when killed.
        old = web.balancer_members()
        with ExitStack() as slow_requests:
            for address in old:
                slow_requests.enter_context(connect(address))
            api.update(web.stack, **example_request(TEMPLATE, cooldown=0, release="2"))
            eventually(lambda: not all(map(is_listening, old)))
            e2e_cluster["executor-1"].kill()
        e2e_cluster.start()
        api.wait(web.stack, "UPDATE_COMPLETE")

    assert failures(responses) == []
    assert {response.split()[1] for response in responses} == {"1", "2"}
    assert web.balancer_members() == web.complete_members()
    assert [web.get().split()[1] for _ in range(3)] == ["2"] * 3
    assert any(event["kind"] == "executor_lost" for event in api.events(web.stack, nested_depth=2))
    print(f"{len(responses)} requests, none failed")
