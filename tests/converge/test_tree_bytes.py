"""`max_tree_bytes`, as the planner enforces it on values that validation could not see."""

import pytest

from stoker_converge.model.commands import DeleteStack
from stoker_hot.diagnostics.limits import MIB, Limits
from stoker_hot.stack.template_set import TemplateSet
from tests.converge.world import World, attr, template, thing

LARGE = "x" * (MIB // 10)


class LimitedWorld(World):
    max_tree_bytes = MIB

    def revise(self, *arguments, **options):
        number = super().revise(*arguments, **options)
        limits = Limits(max_tree_bytes=self.max_tree_bytes)
        self.templates[number] = TemplateSet(self.bundles[number], self.catalog, limits)
        return number


def group_of(member, count):
    properties = {"count": attr("size", "value"), "resource_def": member}
    return {"size": thing(value=count), "g": {"type": "OS::Heat::ResourceGroup", "properties": properties}}


def member(value):
    return {"type": "Thing", "properties": {"value": value}}


@pytest.mark.parametrize("reload_every_step", [False, True])
@pytest.mark.parametrize(
    "definition",
    [
        member(LARGE),
        member(LARGE + "%index%"),
        member([[]] * 3000),
        {"type": "Thing", "metadata": {"text": LARGE}},
        {"type": "child.yaml"},
    ],
    ids=["text", "text for each member", "many items", "metadata", "a parameter's default"],
)
def test_a_tree_past_the_limit_fails_by_name_and_can_be_deleted(definition, reload_every_step):
    world = LimitedWorld(reload_every_step)
    child = template({"a": thing()}) | {"parameters": {"p": {"type": "string", "default": LARGE}}}

    assert world.apply(group_of(definition, 40), files={"child.yaml": child}) == "CREATE_FAILED"

    assert "max_tree_bytes = 1,048,576" in world.reason
    assert len(world.objects) < 12
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert not world.objects


def test_attributes_that_would_pass_the_limit_fail_their_resource_and_leak_nothing():
    world = LimitedWorld()
    world.generated = {"value": LARGE}
    act = world.act

    def generate(task):
        outcome = act(task)
        outcome.attributes = world.generated if task.verb == "create" else outcome.attributes
        return outcome

    world.act = generate

    assert world.apply({f"r{n}": thing() for n in range(20)}) == "CREATE_FAILED"

    assert "max_tree_bytes" in world.reason
    assert sum(bool(row.attributes) for row in world.rows.values()) <= 10
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert not world.objects


def test_a_stored_tree_over_the_limit_can_change_and_shrink_but_not_grow():
    world = LimitedWorld()
    world.max_tree_bytes = 100 * MIB
    assert world.apply(group_of(member(LARGE), 10)) == "CREATE_COMPLETE"
    world.max_tree_bytes, world.engine = MIB, None

    assert world.apply(group_of(member(LARGE.upper()), 10)) == "UPDATE_COMPLETE"
    assert world.apply(group_of(member(LARGE.upper()), 11), rollback=True) == "ROLLBACK_COMPLETE"
    assert world.apply(group_of(member("small"), 10)) == "UPDATE_COMPLETE"
    assert world.apply(group_of(member("small"), 50)) == "UPDATE_COMPLETE"


def test_the_count_is_the_same_after_a_reload_and_ends_near_zero():
    world = LimitedWorld()
    world.apply(group_of(member("a" * 1000), 5))
    world.apply(group_of(member("b" * 2000), 3))
    assert world.engine.tree.memory.total == world.load().memory.total > 12_000
    world.do(DeleteStack())
    assert world.engine.tree.memory.total < 2000
