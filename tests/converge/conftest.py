import pytest

from tests.converge.world import World


@pytest.fixture(params=[False, True], ids=["one planner", "a new planner for each step"])
def world(request):
    world = World(reload_every_step=request.param)
    yield world
    assert [event.sequence for event in world.events] == list(range(1, len(world.events) + 1))
