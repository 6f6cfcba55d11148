"""Regression tests: shrunk scenarios that once violated a guarantee. One with faults runs under 25 seeds."""

import pytest

from tests.proof.simulation.command import trace_of
from tests.proof.simulation.run import run_scenario
from tests.proof.simulation.scenario import FaultProfile, Request, Scenario
from tests.proof.simulation.tree_model import FROM_PARENT, Node

NO_FAULTS = FaultProfile()
RELOAD_AFTER_EVERY_STEP = FaultProfile(reloads=1)
PERMANENT_ERRORS = FaultProfile(permanent_errors=0.3)


def create(*nodes, **options):
    return Request("create", nodes, **options)


def update(*nodes, **options):
    return Request("update", nodes, **options)


def group(member, kind="group", size=1, name="group", **fields):
    return Node(name, kind, children=(member,), size=size, **fields)


def stack(*nodes, name="stack", **fields):
    return Node(name, "stack", children=nodes, **fields)


SCALING_GROUP = group(Node("server"), "scaling", size=2, name="pool")
SCENARIOS = {
    "an update can empty a scaling group": (
        NO_FAULTS,
        create(SCALING_GROUP),
        update(group(Node("server"), "scaling", size=0, name="pool")),
    ),
    "an update that needs a replacement ends its attempt": (
        PERMANENT_ERRORS,
        create(Node("disk", "disk", value=1)),
        update(Node("disk", "disk", value=2)),
    ),
    "a new planner remembers that an update needs a replacement": (
        RELOAD_AFTER_EVERY_STEP,
        create(Node("disk", "disk", value=1)),
        update(Node("disk", "disk", value=2)),
    ),
    "a failed resource can be replaced when its next update asks for that": (
        PERMANENT_ERRORS,
        create(Node("disk", "disk")),
        update(Node("disk", "disk", value=1)),
        update(Node("disk", "disk", value=2)),
    ),
    "a new planner still replaces a dependent that was deleted first": (
        RELOAD_AFTER_EVERY_STEP,
        create(
            SCALING_GROUP,
            Node("config", base=("pool",), cleanup="delete_first"),
            Node("balancer", uses=("config",)),
        ),
        Request("down"),
    ),
    "a new planner does not cancel the update of a removed dependent": (
        RELOAD_AFTER_EVERY_STEP,
        create(SCALING_GROUP, Node("balancer", uses=("pool",))),
        update(group(Node("server", image=1), "scaling", size=2, name="pool")),
    ),
    "a dependent is not given an attribute that the new members lack": (
        NO_FAULTS,
        create(group(stack(name="member"), batch=1), Node("balancer", uses=("group",))),
        update(group(Node("member"), batch=1), Node("balancer", uses=("group",))),
    ),
    "a nested stack's old outputs keep a removed resource during a rolling update in that stack": (
        NO_FAULTS,
        create(
            stack(Node("disk"), SCALING_GROUP, exports=("disk", "pool"), cleanup="eager"),
            Node("balancer", uses=("stack",)),
        ),
        update(
            stack(group(Node("server", image=1), "scaling", name="pool"), exports=("pool",), cleanup="eager"),
            Node("balancer", uses=("stack",)),
        ),
    ),
    "a scaling deletes the spare members of a dependent group": (
        NO_FAULTS,
        create(
            SCALING_GROUP,
            group(Node("proxy", base=(FROM_PARENT,)), uses=("pool",), batch=1, in_service=2),
            Node("balancer", uses=("group",), base=("pool",)),
        ),
        Request("down"),
    ),
    "a scaling group keeps its size when a group that it depends on scales": (
        NO_FAULTS,
        create(SCALING_GROUP, group(Node("proxy", uses=(FROM_PARENT,)), "scaling", uses=("pool",))),
        Request("up", target_index=1),
        Request("up"),
    ),
    "an eager delete waits for a dependent beyond a resource that was deleted first": (
        NO_FAULTS,
        create(
            Node("disk", cleanup="eager"),
            Node("relay", uses=("disk",), cleanup="delete_first"),
            Node("dependent", uses=("relay*",)),
        ),
        update(Node("relay", image=1, cleanup="delete_first"), Node("dependent", uses=("relay*",))),
    ),
    "a Retain covers the members of a group that an unfinished update puts in its place": (
        FaultProfile(action_seconds=8),
        create(Node("pool", deletion_policy="Retain")),
        update(SCALING_GROUP),
        Request("delete", delay=2),
    ),
    "a scaling keeps the data of a restored disk that depends on the group": (
        NO_FAULTS,
        create(SCALING_GROUP, Node("disk", "disk", uses=("pool",)), Node("copy", "disk", base=("pool",))),
        Request("snapshot"),
        Request("restore"),
        Request("down"),
    ),
    "a refresh skips a dependent of a resource that was deleted first and has another type now": (
        FaultProfile(action_seconds=0.5),
        create(
            stack(cleanup="delete_first"),
            group(Node("server"), batch=1),
            Node("dependent", uses=("stack",), depends_on=("group",)),
        ),
        update(
            Node("stack", "disk", cleanup="delete_first"),
            group(Node("server", value=1), batch=1),
            Node("dependent", uses=("stack",), depends_on=("group",)),
        ),
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_guarantee_holds_in_the_scenario(name):
    faults, *requests = SCENARIOS[name]
    for seed in range(1 if faults == NO_FAULTS else 25):
        scenario = Scenario(tuple(requests), faults, seed)
        assert run_scenario(scenario).violation is None, trace_of(scenario)
