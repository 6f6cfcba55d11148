"""Failure 1: a process is killed while it works, and nobody comes to help."""

import time
from contextlib import ExitStack

import pytest

from tests.e2e.stories import crash, example, ref
from tests.support.client import template
from tests.support.provider import Provider

PROMISED_SECONDS = 15
WINDOWS = {
    "before the provider hears": lambda verb: (verb, "before"),
    "before its answer is stored": lambda verb: (verb, "after"),
    "after the checkpoint": lambda verb: ("get", "before"),
}
CASES = [(verb, window) for verb in ("create", "update", "delete") for window in WINDOWS]


class Victim:
    """A stack with a provider of its own, whose action is held in one window."""

    def __init__(self, api, provider, verb, window):
        self.api, self.provider, self.verb, self.window = api, provider, verb, window
        if verb != "create":
            self.stack = api.create(self.template("old"))

    def template(self, value):
        return template({"disk": self.provider.resource(value=value, seconds=0.3)})

    def hold(self):
        if self.verb != "create":
            self.api.wait(self.stack)
        method, when = WINDOWS[self.window](self.verb)
        self.gate = self.provider.gate(method, when=when)
        if self.verb == "create":
            self.stack = self.api.create(self.template("new"))
        elif self.verb == "update":
            self.api.update(self.stack, self.template("new"))
        else:
            self.api.delete_stack(self.stack)

    def events(self):
        return [
            event
            for event in self.api.events(self.stack)
            if event["resource_name"] == "disk" and event["resource_status"].startswith(self.verb.upper())
        ]


@pytest.fixture(scope="module")
def aftermath(_site):
    """One SIGKILL strikes an executor that has all the cases in hand, while another executor runs."""
    site = _site
    site.start()
    with ExitStack() as undo:
        victims = {case: Victim(site.api, undo.enter_context(Provider()), *case) for case in CASES}
        careless = Victim(site.api, undo.enter_context(Provider()), "create", "before its answer is stored")
        careless.provider.configure(honour_tokens=False)
        victims["careless"] = careless
        for victim in victims.values():
            victim.hold()
        for victim in victims.values():
            victim.gate.wait()
        survivor = site.add("executor")
        site.start()
        pid, killed_at = site["executor-1"].pid, time.time()
        site["executor-1"].kill()
        for victim in victims.values():
            victim.ended = site.api.wait(victim.stack, "")
        seconds = max(victim.events()[-1]["time"] for victim in victims.values()) - killed_at
        print(f"All {len(victims)} orphaned actions were complete {seconds:.1f} s after the kill")
        site.services.pop(survivor.name).stop()
        yield victims, pid, seconds


@pytest.mark.parametrize(("verb", "window"), CASES)
def test_an_action_outlives_its_executor(aftermath, verb, window):
    victims, pid, _ = aftermath
    victim = victims[verb, window]
    assert victim.ended["stack_status"] == f"{verb.upper()}_COMPLETE"

    events = victim.events()
    steps = [event["resource_status"].partition("_")[2] for event in events]
    assert steps == ["IN_PROGRESS", "FAILED", "IN_PROGRESS", "COMPLETE"]
    assert str(pid) in events[1]["resource_status_reason"]
    of_the_stack = [event for event in victim.api.events(victim.stack) if event["kind"] == "stack"]
    assert not [event for event in of_the_stack if event["resource_status"].endswith("FAILED")]

    assert victim.provider.changes() == list(dict.fromkeys(["create disk", f"{verb} disk"]))
    assert [each["value"] for each in victim.provider.live()] == ([] if verb == "delete" else ["new"])
    assert victim.provider.violations == []


def test_default_settings_resume_the_work_within_the_promised_time(aftermath):
    assert aftermath[2] <= PROMISED_SECONDS


def test_a_provider_that_ignores_tokens_makes_nothing_twice(aftermath):
    careless = aftermath[0]["careless"]
    assert careless.ended["stack_status"] == "CREATE_COMPLETE"
    assert careless.provider.changes() == ["create disk"]


def test_an_update_with_the_same_template_completes_orphaned_work_too(site, api, provider):
    body = template({"disk": provider.resource(), "server": provider.resource(uses=[ref("disk")])})
    gate = provider.gate("create", "disk")
    stack = api.create(body)
    job = api.create(**example("worker-dies/stack.yaml", seconds=2))
    gate.wait()
    api.wait_resource(job, "job", "CREATE_IN_PROGRESS")

    crash(site, "executor-1")
    api.update(stack, body)

    api.wait(stack, "UPDATE_COMPLETE")
    assert provider.changes() == ["create disk", "create server"]
    api.wait(job, "CREATE_COMPLETE")
    assert api.outputs(job) == {"starts": 1}


def test_a_killed_planner_and_api_lose_nothing_that_was_answered(site, api, provider):
    def chain(label, value=None):
        first = provider.resource(label=f"{label}-1", value=value)
        return template(
            {"first": first, "second": provider.resource(label=f"{label}-2", uses=[ref("first")])}
        )

    updated, deleted = api.create(chain("updated")), api.create(chain("deleted"))
    handle = {"type": "OS::Heat::WaitConditionHandle"}
    wait = {"type": "OS::Heat::WaitCondition", "properties": {"handle": ref("handle"), "timeout": 600}}
    signalled = api.create(template({"handle": handle, "wait": wait}))
    gate = provider.gate("create", "midway-1")
    midway = api.create(chain("midway"))
    gate.wait()
    api.wait(updated)
    api.wait(deleted)
    api.wait_resource(signalled, "wait", "CREATE_IN_PROGRESS")

    site["planner-1"].kill()
    gate.open()
    created = api.create(chain("created"))
    api.update(updated, chain("updated", "new"))
    api.delete_stack(deleted)
    api.request_json("POST", f"{signalled}/resources/handle/signal", {"data": "heard"})
    crash(site, "api-1")

    for stack in (midway, created, signalled):
        api.wait(stack, "CREATE_COMPLETE")
    api.wait(updated, "UPDATE_COMPLETE")
    api.wait(deleted, "DELETE_COMPLETE")
    labels = {f"{label}-{n}" for label in ("midway", "created", "updated") for n in (1, 2)}
    assert {each["label"] for each in provider.live()} == labels
    assert provider.live("updated-1")[0]["value"] == "new"
    assert provider.duplicated_tokens() == []
