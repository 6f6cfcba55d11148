"""`max_resources`, as the planner enforces it on sizes that validation could not see."""

import pytest

from stoker_converge.model.commands import ApplyScalingPolicy, DeleteStack
from stoker_hot.diagnostics.limits import Limits
from stoker_hot.stack.template_set import TemplateSet
from tests.converge.test_groups import scaled
from tests.converge.world import World, attr, template, thing

LIMIT = "the limit is max_resources = 12"


class LimitedWorld(World):
    max_resources = 12

    def revise(self, *arguments, **options):
        number = super().revise(*arguments, **options)
        limits = Limits(max_resources=self.max_resources)
        self.templates[number] = TemplateSet(self.bundles[number], self.catalog, limits)
        return number


@pytest.fixture(params=[False, True], ids=["cached", "reloaded"])
def world(request):
    return LimitedWorld(reload_every_step=request.param)


def groups(member="Thing", **sizes):
    """Return a resource with the sizes, and a group of each size."""
    return {"sizes": thing(value=sizes)} | {
        name: thing(
            "OS::Heat::ResourceGroup", count=attr("sizes", "value", name), resource_def={"type": member}
        )
        for name in sizes
    }


@pytest.mark.parametrize(
    "resources", [groups(g=11), groups(g=10**9), groups(g=5, h=5), groups("pair.yaml", g=4)], ids=range(4)
)
def test_a_create_fails_past_the_limit_and_so_do_its_retries(world, resources):
    files = {"pair.yaml": template({"a": thing(), "b": thing()})}

    for status in ("CREATE_FAILED", "UPDATE_FAILED", "UPDATE_FAILED"):
        assert world.apply(resources, files=files) == status and LIMIT in world.reason

    assert (world.do(DeleteStack()), world.objects) == ("DELETE_COMPLETE", {})


def test_the_resources_that_an_update_removes_do_not_count(world):
    assert world.apply(groups(g=9, h=0)) == "CREATE_COMPLETE"

    assert (world.apply(groups(g=0, h=9)), len(world.rows)) == ("UPDATE_COMPLETE", 12)


@pytest.mark.parametrize("sizes", [{"g": 6, "h": 4}, {"g": 4, "h": 6}], ids=str)
def test_an_update_past_the_limit_is_rolled_back(world, sizes):
    world.apply(groups(g=4, h=4))

    assert (world.apply(groups(**sizes), rollback=True), len(world.rows)) == ("ROLLBACK_COMPLETE", 11)


def test_the_update_of_a_nested_stack_counts_the_rest_of_the_tree(world):
    world.apply(groups(g=6) | {"child": thing("child.yaml")}, files={"child.yaml": template({})})
    child = world.row("child").nested_id

    world.apply(groups(h=1), stack=child)
    assert world.stacks[child].status == "COMPLETE"
    world.apply(groups(h=2), stack=child)
    assert world.stacks[child].status == "FAILED" and LIMIT in world.stacks[child].reason


def test_a_tree_above_a_lowered_limit_can_be_updated_but_cannot_grow(world):
    world.max_resources = 100
    world.apply(groups(g=6, h=6))
    world.max_resources = 12

    assert world.apply(groups(g=6, h=5)) == "UPDATE_COMPLETE"
    assert world.apply(groups(g=6, h=6)) == "UPDATE_FAILED"


def test_a_scaling_signal_that_would_pass_the_limit_names_it(world):
    world.apply(scaled())
    world.max_resources = len(world.rows)
    world.apply(scaled())

    world.do(ApplyScalingPolicy(resource_id=world.row("up").id))

    assert "Dropped" in world.events[-1].reason and "max_resources" in world.events[-1].reason
