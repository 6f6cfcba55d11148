"""Failure 5, on the web-cluster example: real HAProxy is never given a member that cannot serve."""

import re
import socket
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.e2e.stories import example, nested_path, post
from tests.support.programs import program
from tests.support.waiting import eventually

TEMPLATE = "web-cluster/stack.yaml"


class WebCluster:
    def __init__(self, api, **parameters):
        self.api = api
        self.stack = api.create(**example(TEMPLATE, **parameters))
        api.wait(self.stack)
        self.outputs = api.outputs(self.stack)
        self.group = nested_path(api.resources(self.stack)["web"])
        self._opener = build_opener(ProxyHandler({}))

    def attribute(self, name, key, stack=None):
        return self.api.request_json("GET", f"{stack or self.stack}/resources/{name}")["resource"][
            "attributes"
        ][key]

    def get(self, path="/"):
        with self._opener.open(self.outputs["url"] + path, timeout=60) as answer:
            return answer.read().decode()

    def balanced(self):
        return set(self.get("/members").strip("[]").split())

    def complete_members(self):
        rows = self.api.resources(self.group)
        complete = [name for name, row in rows.items() if row["resource_status"] == "CREATE_COMPLETE"]
        return {self.attribute(name, "address", self.group) for name in complete}

    def loaded(self):
        """The members in each configuration that HAProxy has ever read, by its own log."""
        log = Path(self.attribute("balancer", "log")).read_text()
        return [set(members.split()) for members in re.findall(r"members: \[(.*?)\]", log)]

    def scale(self, direction, status="COMPLETE"):
        """Signals, and gives the event in which the group says how it went."""
        after = self.api.show(self.stack)["sequence"]
        post(self.outputs[f"scale_{direction}_url"]).raise_for_status()

        def verdicts():
            events = self.api.events(self.stack, after=after)
            mine = [event for event in events if event["resource_name"] == "web"]
            return [event for event in mine if not event["resource_status"].endswith("IN_PROGRESS")]

        event = eventually(verdicts, lambda: self.api.events(self.stack, after=after, nested_depth=2))[0]
        assert event["resource_status"].endswith(status), event
        return event

    @contextmanager
    def traffic(self):
        """Two clients that ask without a break. Gives their answers; an error counts as one."""
        answers, stop = [], threading.Event()

        def ask():
            while not stop.wait(0.005):
                try:
                    answers.append(self.get())
                except Exception as error:
                    answers.append(repr(error))

        clients = [threading.Thread(target=ask) for _ in range(2)]
        for client in clients:
            client.start()
        try:
            yield answers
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


def failures(answers):
    return [answer for answer in answers if not answer.startswith("release ")]


def test_members_that_fail_never_reach_the_balancer_and_the_next_signal_tries_again(api, web):
    with web.traffic() as answers:
        verdict = web.scale("out", "FAILED")
        assert "quota exceeded" in verdict["resource_status_reason"]
        assert api.resources(web.stack)["web"]["resource_status"].endswith("FAILED")
        serving = web.complete_members()
        assert len(serving) == 3
        eventually(lambda: web.balanced() == serving)

        Path(web.attribute("quota_file", "path")).write_text("8")
        web.scale("out")
        assert api.resources(web.stack)["web"]["resource_status"].endswith("COMPLETE")
        serving = web.complete_members()
        assert len(serving) == len(api.resources(web.group)) == 5
        eventually(lambda: {answer.split()[-1] for answer in answers} >= serving)

    assert failures(answers) == []
    loaded = web.loaded()
    assert {len(members) for members in loaded} == {2, 3, 5}
    assert all(members <= serving for members in loaded)


def test_no_request_fails_through_a_scale_in_and_a_rolling_update_with_an_executor_killed(site, api, web):
    api.update(web.stack, **example(TEMPLATE, cooldown=0))
    api.wait(web.stack)
    web.scale("out")
    eventually(lambda: len(web.balanced()) == 4)

    with web.traffic() as answers:
        web.scale("in")
        assert len(web.balanced()) == len(api.resources(web.group)) == 3

        # A slow request at each old server holds up its delete, so the kill finds the executor at work.
        old = web.balanced()
        with ExitStack() as slow_requests:
            for address in old:
                slow_requests.enter_context(connect(address))
            api.update(web.stack, **example(TEMPLATE, cooldown=0, release="2"))
            eventually(lambda: not all(map(is_listening, old)))
            site["executor-1"].kill()
        site.start()
        api.wait(web.stack, "UPDATE_COMPLETE")

    assert failures(answers) == []
    assert {answer.split()[1] for answer in answers} == {"1", "2"}
    assert web.balanced() == web.complete_members()
    assert [web.get().split()[1] for _ in range(3)] == ["2"] * 3
    assert any(event["kind"] == "executor_lost" for event in api.events(web.stack, nested_depth=2))
    print(f"{len(answers)} requests, none failed")
