import pytest

from stoker_converge.model.commands import CheckStack, DeleteStack, UpdateStack
from tests.converge.world import ROOT, attr, param, ref, template, thing

POLICIES = ["deferred", "background", "eager", "delete_first"]


def service(image, cleanup, fail=False):
    return {
        "server": thing(image=image, cleanup=cleanup),
        "balancer": thing(uses=ref("server")),
        "unrelated": thing(value=image, fail=fail),
    }


@pytest.mark.parametrize(
    ("cleanup", "steps"),
    [
        ("deferred", ["create server", "update balancer"]),
        ("background", ["create server", "update balancer"]),
        ("eager", ["create server", "update balancer", "delete server"]),
        ("delete_first", ["delete server", "create server", "update balancer"]),
    ],
)
def test_each_policy_deletes_at_its_own_moment(world, cleanup, steps):
    world.apply(service(1, cleanup))
    world.take_log()
    world.blocked.add("unrelated")
    assert world.apply(service(2, cleanup)) == "UPDATE_IN_PROGRESS"
    assert world.take_log() == steps
    world.blocked = {"server"}
    assert world.settle() == ("UPDATE_IN_PROGRESS" if cleanup == "deferred" else "UPDATE_COMPLETE")
    world.blocked.clear()
    world.settle()
    assert len(world.objects) == len(world.rows) == 3


@pytest.mark.parametrize("cleanup", POLICIES)
def test_a_rollback_restores_what_is_not_yet_deleted_and_recreates_the_rest(world, cleanup):
    world.apply(service(1, cleanup))
    original = world.id("server")
    world.blocked.add("unrelated")
    world.apply(service(2, cleanup, fail=True), rollback=True)
    world.blocked.clear()
    assert world.settle() == "ROLLBACK_COMPLETE"
    assert (world.id("server") == original) == (cleanup in ("deferred", "background"))
    assert world.objects[world.id("balancer")]["uses"] == world.id("server")
    assert len(world.objects) == 3


def test_eager_waits_for_a_dependent_that_got_the_value_through_another(world):
    def chain(image):
        a = thing(image=image, cleanup="eager")
        return {"a": a, "relay": thing(uses=ref("a")), "end": thing(uses=attr("relay", "uses"))}

    world.apply(chain(1))
    assert world.apply(chain(2)) == "UPDATE_COMPLETE"
    assert not world.deleted_in_use


def test_a_replaced_dependent_is_deleted_before_what_it_used_through_a_resource_that_stays(world):
    def chain(image):
        return {
            "a": thing(image=image),
            "relay": thing(uses=ref("a")),
            "end": thing(image=attr("relay", "uses")),
        }

    world.apply(chain(1))
    world.apply(chain(2))
    assert world.take_log()[-2:] == ["delete end", "delete a"]


@pytest.mark.parametrize("key", ["uses", "image"])
def test_a_dependency_may_turn_around(world, key):
    world.apply({"hen": thing(), "egg": thing(**{key: ref("hen")}), "old": thing(uses=ref("egg"))})
    assert world.apply({"hen": thing(**{key: ref("egg")}), "egg": thing()}) == "UPDATE_COMPLETE"
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert not world.objects and not world.deleted_in_use


def test_a_delete_after_a_failed_reversal_finds_an_order(world):
    world.apply({"hen": thing(), "egg": thing(uses=ref("hen"))})
    assert world.apply({"hen": thing(uses=ref("egg"), fail=True), "egg": thing()}) == "UPDATE_FAILED"
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"


def test_delete_first_deletes_a_replaced_dependent_before_what_it_uses(world):
    def pair(image):
        return {
            "disk": thing(image=image, cleanup="delete_first"),
            "mount": thing(image=ref("disk"), cleanup="delete_first"),
        }

    world.apply(pair(1))
    world.take_log()
    assert world.preview(pair(2)).cycle is None
    assert world.apply(pair(2)) == "UPDATE_COMPLETE"
    assert world.take_log() == ["delete mount", "delete disk", "create disk", "create mount"]


def test_a_mix_that_cannot_be_ordered_is_shown_with_its_cycle(world):
    def pair(image):
        return {"disk": thing(image=image, cleanup="delete_first"), "mount": thing(image=ref("disk"))}

    world.apply(pair(1))
    assert world.preview(pair(2)).cycle == [
        "delete disk (delete_first)",
        "create the new disk",
        "create the new mount",
        "delete mount (deferred), which uses disk",
        "delete disk (delete_first)",
    ]


def test_delete_first_cannot_take_an_eager_dependent_that_a_remaining_resource_uses(world):
    disk, mount = thing(image=1, cleanup="delete_first"), thing(uses=ref("disk"), cleanup="eager")
    world.apply({"disk": disk, "mount": mount, "app": thing(uses=ref("mount"))})
    new_disk = {"disk": thing(image=2, cleanup="delete_first")}

    assert "delete mount (eager), which uses disk" in world.preview(new_disk | {"app": thing()}).cycle


def tree(image, cleanup, fail=False):
    files = {
        "maker.yaml": template({"config": thing(image=param("image"))}, {"id": ref("config")}, ["image"]),
        "user.yaml": template({"deployment": thing(image=param("id"))}, None, ["id"]),
    }
    resources = {
        "maker": thing("maker.yaml", cleanup, image=image),
        "sibling": thing("user.yaml", cleanup, id=attr("maker", "id")),
        "direct": thing(uses=attr("maker", "id")),
        "last": thing(value=image, fail=fail, after=["sibling", "direct"]),
    }
    return resources, None, files


@pytest.mark.parametrize("cleanup", POLICIES[:3])
@pytest.mark.parametrize("fail", [False, True])
def test_a_nested_resource_outlives_its_dependents_in_the_parent_and_in_siblings(world, cleanup, fail):
    world.apply(*tree("1", cleanup))
    assert world.apply(*tree("2", cleanup, fail), rollback=True) == (
        "ROLLBACK_COMPLETE" if fail else "UPDATE_COMPLETE"
    )
    assert len(world.objects) == 4
    assert world.do(DeleteStack()) == "DELETE_COMPLETE"
    assert not world.objects and not world.deleted_in_use
    assert all(stack.deleted_at for stack in world.stacks.values())


def test_a_nested_failure_is_named_by_its_path_at_each_level(world):
    files = {
        "outer.yaml": template({"inner": thing("inner.yaml")}),
        "inner.yaml": template({"x": thing(fail=True)}),
    }
    assert world.apply({"web": thing("outer.yaml")}, files=files) == "CREATE_FAILED"
    expected = "Resource CREATE failed: Error: resources.web.resources.inner.resources.x: it broke"
    assert world.reason == world.row("web").reason == expected
    assert {stack.status for stack in world.stacks.values()} == {"FAILED"}


def test_an_update_of_a_nested_stack_reaches_its_dependents_before_the_old_resource_goes(world):
    world.apply(*tree("1", None))
    nested = world.row("maker").nested_id
    revision = world.revise({"config": thing(image="other")}, {"id": ref("config")})
    world.do(UpdateStack(revision=revision), stack=nested)
    assert (world.stacks[nested].action, world.stacks[nested].status) == ("UPDATE", "COMPLETE")
    assert world.objects[world.id("direct")]["uses"] == world.id("maker.config")
    assert len(world.objects) == 4 and not world.deleted_in_use
    assert world.stacks[ROOT].action == "CREATE"


def test_a_deleted_nested_stack_comes_back_with_the_next_update(world):
    world.apply(*tree("1", None))
    nested = world.row("sibling").nested_id
    world.do(DeleteStack(), stack=nested)
    assert world.stacks[nested].deleted_at and len(world.objects) == 3
    assert world.apply(*tree("1", None)) == "UPDATE_COMPLETE"
    assert len(world.objects) == 4


def test_a_clean_up_in_the_background_goes_on_after_a_check(world):
    def pair(image):
        return {
            "a": thing(image=image, cleanup="background"),
            "b": thing(image=ref("a"), cleanup="background"),
        }

    world.apply(pair(1))
    world.send(pair(2))
    while world.status != "UPDATE_COMPLETE":
        world.step(outcomes=[world.act(world.tasks.pop(0))])
    assert world.do(CheckStack()) == "CHECK_COMPLETE"
    assert len(world.objects) == 2
