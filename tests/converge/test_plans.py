"""An applied plan does what it has shown, from the objects as it read them, and nothing graver."""

from stoker_converge.model.commands import CheckStack
from tests.converge.world import attr, ref, thing


def scaling_group(size, **member):
    resource = {"type": "Thing", "properties": member}
    rolling = {"max_batch_size": 1, "min_in_service": 0}
    return thing(
        "OS::Heat::AutoScalingGroup",
        min_size=0,
        max_size=9,
        desired_capacity=size,
        resource=resource,
        rolling_updates=rolling,
    )


def verdicts(shown):
    return {change.path: change.verdict for change in shown.changes if change.verdict != "unchanged"}


def test_a_plan_shows_the_stored_real_and_wanted_value_of_each_field(world):
    world.apply({"a": thing(value={"keep": 1, "list": [1, 2], "text": "one\ntwo\n"})})
    world.objects[world.id("a")]["value"] = {"keep": 1, "list": [1, 3], "text": "one\ntwo\n"}

    shown, _ = world.plan({"a": thing(value={"keep": 1, "list": [1, 4], "text": "one\n2\n"})})

    in_list, in_text = shown.changes[0].differences[0].fields
    assert (in_list.path, in_list.stored, in_list.real, in_list.template) == (["value", "list", 1], 2, 3, 4)
    assert (in_list.drifted, in_text.drifted, in_text.lines[2:4]) == (True, False, ["-two", "+2"])


def test_a_plan_shows_a_lost_object_and_applying_it_reads_nothing_again(world):
    resources = {"a": thing("Server"), "user": thing(uses=ref("a")), "later": thing()}
    world.apply(resources)
    del world.objects[world.id("a")]
    shown, apply = world.plan(resources)
    del world.objects[world.id("later")]
    world.take_log()

    assert apply() == "UPDATE_COMPLETE"

    assert verdicts(shown) == {"a": "replaced", "user": "updated"}
    assert (shown.changes[0].loss, shown.changes[0].loses_data) == ("gone", False)
    assert world.take_log() == ["create a", "update user", "delete a"]


def test_restarts_and_lost_data_are_called_out(world):
    world.apply({name: thing("Server") for name in "abcd"} | {"e": thing()})

    shown, _ = world.plan(
        {
            "a": thing("Server", value="restart"),
            "b": thing("Server", value="rebuild"),
            "c": thing("Server", image=1),
        }
    )

    notes = [(change.effects, change.loses_data) for change in shown.changes]
    assert notes == [(["restart"], False), (["rebuild"], True), ([], True), ([], True), ([], False)]


def test_an_update_that_turns_out_to_need_a_replacement_stops_and_rolls_back(world):
    world.apply({"a": thing(value=1), "b": thing(value=1, after=["a"])})
    _, apply = world.plan({"a": thing(value=2), "b": thing(value=2, after=["a"])})
    world.declining.add("b")
    world.take_log()

    assert apply(rollback=True) == "ROLLBACK_COMPLETE"

    assert any("b: The plan does not show a replacement" in event.reason for event in world.events)
    assert world.take_log() == ["update a", "update a"]


def test_a_rebuild_that_rests_on_an_unknown_value_stops_the_plan(world):
    world.apply({"source": thing(value="x"), "a": thing("Server", value=attr("source", "value"))})
    shown, apply = world.plan(
        {"source": thing(value="rebuild"), "a": thing("Server", value=attr("source", "value"))}
    )

    assert (shown.changes[0].effects, apply()) == ([], "UPDATE_FAILED")
    assert "does not show a rebuild" in world.reason


def test_new_members_get_the_names_that_the_plan_has_shown(world):
    world.apply({"group": scaling_group(1)})
    shown, apply = world.plan({"group": scaling_group(3)})
    world.do(CheckStack())

    assert apply() == "UPDATE_COMPLETE"

    added = {path for path, verdict in verdicts(shown).items() if verdict == "added"}
    assert len(added) == 2 and added <= {row.path for row in world.rows.values()}


def test_a_dependent_that_follows_a_rolling_update_and_is_then_removed_is_shown_as_deleted(world):
    world.apply({"group": scaling_group(2, image=1), "balancer": thing(uses=attr("group", "refs"))})

    shown, apply = world.plan({"group": scaling_group(2, image=2)})

    assert (verdicts(shown)["balancer"], apply()) == ("deleted", "UPDATE_COMPLETE")


def test_only_changes_move_the_serial(world):
    world.apply({"a": thing(value=1)})
    serial = world.root_state.serial
    world.objects[world.id("a")]["value"] = 2

    world.do(CheckStack())
    world.scan("report")
    assert world.root_state.serial == serial

    world.scan("repair")
    assert world.root_state.serial > serial
