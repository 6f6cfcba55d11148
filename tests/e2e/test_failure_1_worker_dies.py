"""Failure 1: a service is killed while it works. The work must resume without an operator."""

import time
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from tests.e2e.helpers import example_request, kill_and_restart, ref
from tests.support.client import template
from tests.support.provider import Provider

PROMISED_SECONDS = 15
# For each moment at which the executor dies: the provider's method and phase at which the gate blocks.
WINDOWS = {
    "before the provider gets the call": lambda verb: (verb, "before"),
    "before the response is stored": lambda verb: (verb, "after"),
    "after the checkpoint": lambda verb: ("get", "before"),
}
CASES = [(verb, window) for verb in ("create", "update", "delete") for window in WINDOWS]


class InterruptedStack:
    """A stack with its own provider, which blocks the stack's action in one of the `WINDOWS`."""

    def __init__(self, api, provider, verb, window):
        self.api, self.provider, self.verb, self.window = api, provider, verb, window
        if verb != "create":
            self.stack = api.create(self.template("old"))

    def template(self, value):
        return template({"disk": self.provider.resource(value=value, seconds=0.3)})

    def start_action(self):
        """Set the gate, and request the create, update or delete that will reach it."""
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
        """Return the resource's events for the interrupted action."""
        return [
            event
            for event in self.api.events(self.stack)
            if event["resource_name"] == "disk" and event["resource_status"].startswith(self.verb.upper())
        ]


class KillResult(NamedTuple):
    stacks: dict
    executor_pid: int
    recovery_seconds: float


@pytest.fixture(scope="module")
def after_kill(_shared_cluster):
    """Kill one executor that holds the actions of all cases, and wait for another to finish them."""
    e2e_cluster = _shared_cluster
    e2e_cluster.start()
    with ExitStack() as cleanup:
        stacks = {
            case: InterruptedStack(e2e_cluster.api, cleanup.enter_context(Provider()), *case)
            for case in CASES
        }
        without_tokens = InterruptedStack(
            e2e_cluster.api, cleanup.enter_context(Provider()), "create", "before the response is stored"
        )
        without_tokens.provider.configure(honour_tokens=False)
        stacks["without tokens"] = without_tokens
        for case_stack in stacks.values():
            case_stack.start_action()
        for case_stack in stacks.values():
            case_stack.gate.wait()
        survivor = e2e_cluster.add("executor")
        e2e_cluster.start()
        pid, killed_at = e2e_cluster["executor-1"].pid, time.time()
        e2e_cluster["executor-1"].kill()
        for case_stack in stacks.values():
            case_stack.final_details = e2e_cluster.api.wait(case_stack.stack, "")
        seconds = max(case_stack.events()[-1]["time"] for case_stack in stacks.values()) - killed_at
        print(f"All {len(stacks)} interrupted actions were complete {seconds:.1f} s after the kill")
        e2e_cluster.services.pop(survivor.name).stop()
        yield KillResult(stacks, pid, seconds)


@pytest.mark.parametrize(("verb", "window"), CASES)
def test_an_action_completes_after_its_executor_is_killed(after_kill, verb, window):
    stacks, pid, _ = after_kill
    case_stack = stacks[verb, window]
    assert case_stack.final_details["stack_status"] == f"{verb.upper()}_COMPLETE"

    events = case_stack.events()
    steps = [event["resource_status"].partition("_")[2] for event in events]
    assert steps == ["IN_PROGRESS", "FAILED", "IN_PROGRESS", "COMPLETE"]
    assert str(pid) in events[1]["resource_status_reason"]
    stack_events = [event for event in case_stack.api.events(case_stack.stack) if event["kind"] == "stack"]
    assert not [event for event in stack_events if event["resource_status"].endswith("FAILED")]

    assert case_stack.provider.changes() == list(dict.fromkeys(["create disk", f"{verb} disk"]))
    assert [each["value"] for each in case_stack.provider.live()] == ([] if verb == "delete" else ["new"])
    assert case_stack.provider.violations == []


def test_default_settings_resume_the_work_within_the_promised_time(after_kill):
    assert after_kill.recovery_seconds <= PROMISED_SECONDS


def test_a_provider_that_ignores_create_tokens_gets_no_duplicate(after_kill):
    without_tokens = after_kill.stacks["without tokens"]
    assert without_tokens.final_details["stack_status"] == "CREATE_COMPLETE"
    assert without_tokens.provider.changes() == ["create disk"]


def test_an_update_with_the_same_template_also_completes_interrupted_work(e2e_cluster, api, provider):
    body = template({"disk": provider.resource(), "server": provider.resource(uses=[ref("disk")])})
    gate = provider.gate("create", "disk")
    stack = api.create(body)
    job = api.create(**example_request("worker-dies/stack.yaml", seconds=2))
    gate.wait()
    api.wait_resource(job, "job", "CREATE_IN_PROGRESS")

    kill_and_restart(e2e_cluster, "executor-1")
    api.update(stack, body)

    api.wait(stack, "UPDATE_COMPLETE")
    assert provider.changes() == ["create disk", "create server"]
    api.wait(job, "CREATE_COMPLETE")
    assert api.outputs(job) == {"starts": 1}


def test_killing_the_planner_and_the_api_loses_no_accepted_request(e2e_cluster, api, provider):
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

    e2e_cluster["planner-1"].kill()
    gate.open()
    created = api.create(chain("created"))
    api.update(updated, chain("updated", "new"))
    api.delete_stack(deleted)
    api.request_json("POST", f"{signalled}/resources/handle/signal", {"data": "heard"})
    kill_and_restart(e2e_cluster, "api-1")

    for stack in (midway, created, signalled):
        api.wait(stack, "CREATE_COMPLETE")
    api.wait(updated, "UPDATE_COMPLETE")
    api.wait(deleted, "DELETE_COMPLETE")
    labels = {f"{label}-{n}" for label in ("midway", "created", "updated") for n in (1, 2)}
    assert {each["label"] for each in provider.live()} == labels
    assert provider.live("updated-1")[0]["value"] == "new"
    assert provider.duplicated_tokens() == []
