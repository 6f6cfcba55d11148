"""Shrunk seeds that once broke a guarantee. Each is played under many timings of its faults."""

import pytest

from tests.proof.simulation.command import story_of
from tests.proof.simulation.model import Node
from tests.proof.simulation.script import Request, Script, Weather
from tests.proof.simulation.user import play

CALM = Weather()
FORGETFUL = Weather(reloads=1)
FAILING = Weather(lasting_errors=0.3)
GIVEN = ("given",)


def create(*nodes, **options):
    return Request("create", nodes, **options)


def update(*nodes, **options):
    return Request("update", nodes, **options)


def group(member, kind="group", size=1, name="group", **more):
    return Node(name, kind, children=(member,), size=size, **more)


def stack(*nodes, name="stack", **more):
    return Node(name, "stack", children=nodes, **more)


SCALED = group(Node("server"), "scaling", size=2, name="pool")
SCENARIOS = {
    "an update can empty a scaling group": (
        CALM,
        create(SCALED),
        update(group(Node("server"), "scaling", size=0, name="pool")),
    ),
    "an update that needs a replacement ends its attempt": (
        FAILING,
        create(Node("disk", "disk", value=1)),
        update(Node("disk", "disk", value=2)),
    ),
    "a new planner remembers that an update needs a replacement": (
        FORGETFUL,
        create(Node("disk", "disk", value=1)),
        update(Node("disk", "disk", value=2)),
    ),
    "a failed resource can be replaced when its next update asks for that": (
        FAILING,
        create(Node("disk", "disk")),
        update(Node("disk", "disk", value=1)),
        update(Node("disk", "disk", value=2)),
    ),
    "a new planner still replaces a reader that was deleted first": (
        FORGETFUL,
        create(
            SCALED, Node("config", base=("pool",), cleanup="delete_first"), Node("balancer", uses=("config",))
        ),
        Request("down"),
    ),
    "a new planner does not cancel the update of a removed reader": (
        FORGETFUL,
        create(SCALED, Node("balancer", uses=("pool",))),
        update(group(Node("server", image=1), "scaling", size=2, name="pool")),
    ),
    "a reader is not given an attribute that the new members lack": (
        CALM,
        create(group(stack(name="member"), batch=1), Node("balancer", uses=("group",))),
        update(group(Node("member"), batch=1), Node("balancer", uses=("group",))),
    ),
    "a nested stack's old outputs keep a removed resource while a group in it rolls": (
        CALM,
        create(
            stack(Node("disk"), SCALED, exports=("disk", "pool"), cleanup="eager"),
            Node("balancer", uses=("stack",)),
        ),
        update(
            stack(group(Node("server", image=1), "scaling", name="pool"), exports=("pool",), cleanup="eager"),
            Node("balancer", uses=("stack",)),
        ),
    ),
    "a scaling deletes the spare members of a group that follows it": (
        CALM,
        create(
            SCALED,
            group(Node("proxy", base=GIVEN), uses=("pool",), batch=1, in_service=2),
            Node("balancer", uses=("group",), base=("pool",)),
        ),
        Request("down"),
    ),
    "a scaling group keeps its size when it follows another": (
        CALM,
        create(SCALED, group(Node("proxy", uses=GIVEN), "scaling", uses=("pool",))),
        Request("up", pick=1),
        Request("up"),
    ),
    "an eager delete waits for a user beyond a resource that was deleted first": (
        CALM,
        create(
            Node("disk", cleanup="eager"),
            Node("relay", uses=("disk",), cleanup="delete_first"),
            Node("user", uses=("relay*",)),
        ),
        update(Node("relay", image=1, cleanup="delete_first"), Node("user", uses=("relay*",))),
    ),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_guarantee_holds(name):
    weather, *requests = SCENARIOS[name]
    for seed in range(1 if weather == CALM else 25):
        script = Script(tuple(requests), weather, seed)
        assert play(script).violation is None, story_of(script)
