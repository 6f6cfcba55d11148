"""Tests that a change of state which is not in its table is refused, and that the manual shows the tables."""

import pytest

from scripts import states_page
from stoker_converge.model.transitions import IllegalTransition, ResourceTrigger, StackTrigger
from tests.converge.world import World, template, thing


@pytest.fixture
def tree():
    world = World()
    world.apply({"leaf": thing(), "nested": thing("child.yaml")}, files={"child.yaml": template({})})
    return world.load()


@pytest.mark.parametrize(
    ("name", "trigger", "status"),
    [
        ("leaf", ResourceTrigger.SUCCEEDED, "COMPLETE"),
        ("leaf", ResourceTrigger.RETRIED, "IN_PROGRESS"),
        ("leaf", ResourceTrigger.DISPATCHED, "FAILED"),
        ("leaf", ResourceTrigger.OPENED, "IN_PROGRESS"),
        ("nested", ResourceTrigger.DISPATCHED, "IN_PROGRESS"),
    ],
)
def test_a_resource_refuses_a_move_that_is_not_in_its_table(tree, name, trigger, status):
    row = tree.current(tree.root.id, name)

    with pytest.raises(IllegalTransition, match=f"from COMPLETE to {status} on {trigger.name}"):
        tree.set_status(row, trigger, "UPDATE", status, "")

    assert (row.action, row.status) == ("CREATE", "COMPLETE")


def test_a_root_stack_cannot_fail_without_an_operation(tree):
    with pytest.raises(IllegalTransition, match="root stack"):
        tree.set_stack_status(tree.root, StackTrigger.FAILED, "UPDATE", "FAILED", "")

    assert tree.root.status == "COMPLETE"


def test_the_manual_shows_the_current_tables():
    assert states_page.PAGE.read_text() == states_page.page(), "Run `uv run poe docs`"
