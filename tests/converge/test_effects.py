"""What a change in place does to an object: the preview says so, and a rollback keeps a one-way change."""

import pytest

from stoker_converge.model.commands import RollBack
from stoker_hot.schema import TypeSchema
from tests.converge.world import ATTRIBUTES, PROPERTIES, attr, ref, thing


def effects(old, new):
    grows = {"value": "one_way"} if new["value"] > old["value"] else {}
    return grows | {"uses": new.get("uses") or "restart"}


@pytest.fixture(autouse=True)
def _volume(world):
    options = {"effects": effects, "may_replace": ["uses"], "repairs": True}
    world.install(TypeSchema("Volume", "", PROPERTIES, ATTRIBUTES, **options))


def resources(size, label="old", fail=False, **more):
    return {
        "data": thing("Volume", value=size, **more),
        "app": thing("Disk", value=label, uses=attr("data", "value")),
        "last": thing(fail=fail, after=["app"]),
    }


def values(world):
    return [world.objects[world.id(name)]["value"] for name in ("data", "app")]


@pytest.mark.parametrize(
    ("effect", "verdicts", "shown"),
    [
        ("rebuild", ["updated", "unchanged"], ["one_way", "rebuild"]),
        ("replace", ["replaced", "updated"], [None] * 2),
    ],
)
def test_a_preview_gives_the_effect_of_each_change(world, effect, verdicts, shown):
    world.apply({"data": thing("Volume", value=1), "user": thing(uses=ref("data"))})

    changes = world.preview(
        {"data": thing("Volume", value=2, uses=effect), "user": thing(uses=ref("data"))}
    ).changes
    assert [change.verdict for change in changes] == verdicts
    assert [difference.effect for difference in changes[0].differences] == shown


def test_a_rollback_keeps_a_one_way_change_says_so_and_undoes_the_rest(world):
    world.apply(resources(1))

    assert world.apply(resources(2, "new", fail=True, uses="restart"), rollback=True) == "ROLLBACK_COMPLETE"
    assert (values(world), world.row("data").properties) == ([2, "old"], {"value": 2})
    assert world.reason == (
        "Stack ROLLBACK completed successfully. data keeps its value, because that change cannot be undone"
    )


def test_the_kept_value_stands_until_the_template_changes_that_property(world):
    world.apply(resources(1))
    world.apply(resources(2, fail=True), rollback=True)

    assert {change.verdict for change in world.preview(resources(1)).changes} == {"unchanged"}
    assert (world.apply(resources(1, "new")), values(world)) == ("UPDATE_COMPLETE", [2, "new"])
    world.apply(resources(3))
    assert [change.path for change in world.preview(resources(1)).changes if change.differences][-1] == "data"


def test_a_rollback_does_not_send_the_old_value_after_a_one_way_change_has_failed(world):
    world.apply(resources(1))
    world.failing.add(("update", "data"))
    world.apply(resources(2))
    world.failing.clear()

    world.command(RollBack())
    [task] = world.tasks
    assert task.previous == task.properties == {"value": 1}
    assert (world.settle(), world.reason) == ("ROLLBACK_COMPLETE", "Stack ROLLBACK completed successfully")
