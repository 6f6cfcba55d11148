"""`moved_from` and `adopt` change where a resource is, or who manages it, and never its object."""

import json
from random import Random

import pytest

from stoker_converge.model.commands import DeleteStack, MarkHealth, RestoreSnapshot, TakeSnapshot, UpdateStack
from stoker_hot.stack.template_set import TemplateSet
from stoker_hot.template.bundle import Bundle
from stoker_hot.template.request import bundle_from_request
from tests.converge.world import World, attr, param, ref, template, thing, with_policy

PLACES = [(), ("left",), ("right",), ("left", "deep")]
"""The stacks in which the generated trees put a resource."""


def moved(resource, path):
    return with_policy(resource, moved_from=path)


def test_a_rename_calls_nothing_and_keeps_the_dependents(world):
    world.apply(
        {"old": with_policy(thing("Server", cleanup="eager"), protect=True), "user": thing(uses=ref("old"))}
    )
    id, _ = world.id("old"), world.take_log()
    renamed = {"new": moved(thing("Server"), "old"), "user": thing(uses=ref("new"))}

    shown = world.preview(renamed)
    assert [(c.path, c.verdict, c.moved_from) for c in shown.changes] == [
        ("new", "unchanged", "old"),
        ("user", "unchanged", None),
    ]
    assert world.apply(renamed) == world.apply(renamed) == "UPDATE_COMPLETE"

    assert (world.id("new"), world.take_log()) == (id, [])
    assert sorted(row.path for row in world.rows.values()) == ["new", "user"]


def test_a_nested_stack_moves_with_all_that_is_inside_it(world):
    files = {"inner.yaml": template({"db": thing()})}
    world.apply({"old": thing("inner.yaml")}, files=files)
    id, _ = world.id("old.db"), world.take_log()
    files["outer.yaml"] = template({"new": moved(thing("inner.yaml"), "../old")})

    assert world.apply({"outer": thing("outer.yaml")}, files=files) == "UPDATE_COMPLETE"

    stack = world.stacks[world.row("outer.new").nested_id]
    assert (world.id("outer.new.db"), world.take_log()) == (id, [])
    assert (stack.path, stack.depth, stack.parent_id) == ("outer.new", 2, world.row("outer").nested_id)


def test_a_return_to_an_earlier_revision_moves_the_resource_back(world):
    world.apply({"a": thing()})
    world.apply({"b": moved(thing(), "a")})
    world.apply({"c": moved(thing(), "b")})
    world.take_log()

    assert world.do(UpdateStack(revision=world.revise({"a": thing()}, copy_of=1))) == "UPDATE_COMPLETE"

    assert ([row.path for row in world.rows.values()], world.take_log()) == (["a"], [])


@pytest.mark.parametrize("target_is_nested", [False, True])
def test_a_source_that_is_still_defined_is_refused(world, target_is_nested):
    files = {
        "child.yaml": template({"a": thing()}),
        "taker.yaml": template({"b": moved(thing(), "/child.a")}),
    }
    world.apply({"child": thing("child.yaml")}, files=files)
    taker = thing("taker.yaml", after=["child"]) if target_is_nested else moved(thing(), "child.a")

    (refusal,) = world.preview({"child": thing("child.yaml"), "taker": taker}, files=files).refusals

    assert "still defines it" in refusal.cause


def test_a_missing_source_makes_a_new_resource_and_the_preview_says_why(world):
    world.apply({"a": thing()})

    added, deleted = world.preview({"b": moved(thing(), "typo")}).changes[::-1]

    assert (added.verdict, deleted.verdict) == ("added", "deleted")
    assert "no resource at its moved_from, typo" in added.reason


def test_an_update_takes_an_object_over_and_only_its_rollback_leaves_it(world):
    world.apply({"a": thing()})
    world.objects["mine"] = {"type": "Thing", "path": "by hand"}
    adopting = {"a": thing(), "b": with_policy(thing(), adopt="mine")}

    assert (
        world.apply(adopting | {"bad": thing(fail=True, after=["b"])}, rollback=True) == "ROLLBACK_COMPLETE"
    )
    assert "mine" in world.objects

    assert world.apply(adopting) == "UPDATE_COMPLETE"
    assert (world.id("b"), len(world.objects)) == ("mine", 2)
    world.apply({"b": with_policy(thing(image=2), adopt="mine")})
    assert list(world.objects) == [world.id("b")] != ["mine"]


@pytest.mark.parametrize("cleanup", [None, "delete_first"])
def test_adopt_applies_after_a_failed_adopt_and_never_after_a_failed_replacement(world, cleanup):
    def adopting(image):
        return {"a": with_policy(thing("Disk", cleanup=cleanup, image=image), adopt="mine")}

    assert world.apply(adopting(1)) == "CREATE_FAILED"
    world.objects["mine"] = {"type": "Disk", "path": "by hand"}
    (shown,) = world.preview(adopting(1)).changes
    assert (shown.kind(), shown.physical_id) == ("adopted", "mine")
    assert (world.apply(adopting(1)), world.id("a")) == ("UPDATE_COMPLETE", "mine")

    world.failing.add(("create", "a"))
    assert world.apply(adopting(2)) == "UPDATE_FAILED"
    world.failing.clear()

    assert world.apply(adopting(2)) == "UPDATE_COMPLETE"
    assert list(world.objects) == [world.id("a")] != ["mine"]


def test_a_move_takes_the_place_of_a_create_that_has_failed(world):
    world.apply({"old": thing("Disk")})
    id = world.id("old")
    world.failing.add(("create", "new"))
    assert world.apply({"new": thing("Disk")}) == "UPDATE_FAILED"

    shown, apply = world.plan({"new": moved(thing("Disk"), "old")})

    assert [(c.path, c.kind()) for c in shown.changes] == [("new", "moved")]
    assert apply() == "UPDATE_COMPLETE"
    assert ([row.physical_id for row in world.rows.values()], list(world.objects)) == ([id], [id])


def leaving_a_replaced_stack(cleanup):
    files = {"taker.yaml": template({"db": moved(thing("Disk"), "/child.db")})}
    return {"child": thing(cleanup=cleanup), "taker": thing("taker.yaml", after=["child"])}, None, files


def test_a_replaced_stack_is_not_deleted_eagerly_before_its_resource_has_moved(world):
    world.apply(
        {"child": thing("c.yaml", cleanup="eager")}, files={"c.yaml": template({"db": thing("Disk")})}
    )
    id = world.id("child.db")

    assert world.apply(*leaving_a_replaced_stack("eager")) == "UPDATE_COMPLETE"

    assert world.id("taker.db") == id
    assert id in world.objects


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        (leaving_a_replaced_stack("delete_first"), "its own stack is deleted first"),
        (({"child": moved(thing("Disk"), "child.db")},), "that name is in use"),
        (({name: moved(thing("Disk"), "child.db") for name in "ab"},), "it moves to a"),
    ],
)
def test_a_move_that_would_not_happen_is_refused(world, update, cause):
    world.apply({"child": thing("c.yaml")}, files={"c.yaml": template({"db": thing("Disk")})})

    (refusal,) = world.preview(*update).refusals

    assert (refusal.path, cause in refusal.cause) == ("child.db", True)


def test_a_return_to_a_name_that_is_in_use_again_is_refused(world):
    world.apply({"a": thing()})
    world.apply({"b": moved(thing(), "a")})
    world.apply({"a": thing(), "b": thing()})

    assert world.do(UpdateStack(revision=world.revise({"a": thing()}, copy_of=1))) == "UPDATE_FAILED"

    assert "cannot move back" in world.reason
    assert len(world.objects) == 2


def chain(places, names, before=None, fails=False):
    """Return a tree in which each resource uses the one before it, through parameters and outputs.

    `places` never returns to a stack that it has left, so the stacks form no cycle.
    """
    files = {}

    def build(stack):
        resources, last = {}, param("given") if stack else "none"
        for index, place in enumerate(places):
            if place == stack:
                resources[names[index]] = thing(
                    cleanup="eager" if index % 2 else None, uses=last, value=index
                )
                if before and before[index] != ".".join((*place, names[index])):
                    resources[names[index]] = moved(resources[names[index]], f"/{before[index]}")
                last = ref(names[index])
            elif place[: len(stack)] == stack and (child := place[len(stack)]) not in resources:
                inner, output = build((*stack, child))
                files[f"{child}.yaml"] = template(inner, {"last": output}, ["given"])
                resources[child], last = thing(f"{child}.yaml", given=last), attr(child, "last")
        return resources, last

    resources, last = build(())
    return {"resources": resources | ({"bad": thing(fail=True, uses=last)} if fails else {}), "files": files}


def random_layout(random, like=None, count=4):
    """Return places, names and paths. With `like`, only one resource has another place than in that list."""
    while True:
        places = list(like or (random.choice(PLACES) for _ in range(count)))
        places[random.randrange(count)] = random.choice(PLACES)
        spans = [[i for i, place in enumerate(places) if place[: len(s)] == s] for s in PLACES[1:]]
        if all(span == list(range(span[0], span[-1] + 1)) for span in spans if span):
            names = [f"{random.choice('xy')}{index}" for index in range(count)]
            return (
                places,
                names,
                [".".join((*place, name)) for place, name in zip(places, names, strict=True)],
            )


@pytest.mark.parametrize("ending", ["completes", "rolls back", "stops halfway"])
def test_random_moves_never_touch_an_object_and_keep_the_order_of_deletes(ending):
    for seed in range(60):
        random, world = Random(seed), World(reload_every_step=seed % 2)
        *old, old_paths = random_layout(random)
        # Several moves can reverse the order of two stacks, which then have a cycle until the update ends.
        *new, new_paths = random_layout(random, like=old[0] if ending == "stops halfway" else None)
        assert world.apply(**chain(*old)) == "CREATE_COMPLETE"
        ids, _ = [world.id(path) for path in old_paths], world.take_log()
        update = chain(*new, before=old_paths, fails=ending == "rolls back")
        if ending == "stops halfway":  # A resource of the root fails before the pass reaches it.
            update["resources"][random.choice(list(update["resources"]))]["depends_on"] = ["bad"]
            update["resources"]["bad"] = thing(fail=True)

        status = world.apply(**update, rollback=ending == "rolls back")

        assert [line for line in world.take_log() if not line.endswith("bad")] == [], seed
        if ending != "stops halfway":
            paths = new_paths if ending == "completes" else old_paths
            assert status.endswith("COMPLETE"), (seed, world.reason)
            assert [world.id(path) for path in paths] == ids, seed
        assert world.do(DeleteStack()) == "DELETE_COMPLETE", (seed, world.reason)
        assert (world.objects, world.deleted_in_use) == ({}, []), seed


def test_a_patch_keeps_the_moves_of_the_revision_that_it_changes(world):
    number = world.revise({"b": moved(thing(), "a")}, copy_of=7)
    previous = Bundle.from_json(world.bundles[number].to_json())

    def patched(body):
        bundle = bundle_from_request(body, world.templates[number].limits, previous=previous)
        stored = TemplateSet(bundle, world.catalog).stored_bundle()
        return stored.moved_from, stored.copy_of

    assert patched({}) == (["a"], 7)
    assert patched({"files": {"c.yaml": json.dumps(template({"d": moved(thing(), "c")}))}}) == (
        ["a", "c"],
        None,
    )


def test_an_object_that_the_tree_manages_is_not_adopted_again(world):
    world.objects["mine"] = {"type": "Disk", "path": "by hand"}
    disk = with_policy(thing("Disk"), adopt="mine")
    files = {"child.yaml": template({"disk": disk})}
    world.apply({"child": thing("child.yaml")}, files=files)

    assert world.apply({"renamed": disk}) == "UPDATE_FAILED"
    assert "Use moved_from instead" in world.reason

    world.do(MarkHealth(resource_id=world.row("child").id, unhealthy=True))
    assert world.apply({"child": thing("child.yaml")}, files=files) == "UPDATE_COMPLETE"
    assert list(world.objects) == [world.id("child.disk")]


def test_a_move_that_a_restore_has_undone_does_not_stop_a_later_rollback(world):
    world.apply({"a": thing()})
    world.do(TakeSnapshot(snapshot_id="first"))
    world.apply({"b": moved(thing(), "a")})
    world.do(RestoreSnapshot(revision=1, entries=world.snapshots[-1].entries))
    both = {"a": thing(), "b": thing()}
    assert world.apply(both) == "UPDATE_COMPLETE"
    id = world.id("a")

    assert world.apply(both | {"bad": thing(fail=True)}, rollback=True) == "ROLLBACK_COMPLETE"

    assert world.id("a") == id


def test_a_key_that_stays_in_the_template_leaves_a_new_resource_of_the_old_name_alone(world):
    def renamed(image):
        return {"b": moved(thing(cleanup="delete_first", image=image), "a")}

    world.apply({"a": thing(image=1)})
    world.apply(renamed(1))
    world.apply(renamed(1) | {"a": thing()})
    other = world.id("a")
    assert world.preview(renamed(1)).refusals == []
    world.failing.add(("create", "b"))
    world.apply(renamed(2) | {"a": thing()})
    world.failing.clear()

    assert world.apply(renamed(2) | {"a": thing()}) == "UPDATE_COMPLETE"

    assert world.id("a") == other
