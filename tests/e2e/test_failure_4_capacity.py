"""Failure 4: an exact rollback needs spare room. Four clean-up policies let a user choose."""

from pathlib import Path

import pytest

from tests.e2e.stories import example, ref
from tests.support.client import template
from tests.support.waiting import eventually

POLICIES = ["deferred", "background", "eager", "delete_first"]
N = 3


def servers(provider, image, cleanup, fail=False):
    """N servers with no edges between them; `fail` adds a resource that fails after them all."""
    resources = {}
    for n in range(N):
        resources[f"server{n}"] = {**provider.resource(image=image), "update_policy": {"cleanup": cleanup}}
    if fail:
        resources["last"] = {**provider.resource(fail=True, seconds=0.5), "depends_on": list(resources)}
    return template(resources)


def group(provider, image, cleanup):
    members = {
        "count": N,
        "resource_def": provider.resource(label="server%index%", image=image, seconds=0.05),
    }
    policy = {"rolling_update": {"max_batch_size": 1}, **({"cleanup": cleanup} if cleanup else {})}
    return template(
        {"servers": {"type": "OS::Heat::ResourceGroup", "properties": members, "update_policy": policy}}
    )


def images(provider):
    return [each["image"] for each in provider.live()]


@pytest.mark.parametrize("cleanup", POLICIES)
def test_a_rollback_works_under_each_policy_and_is_exact_where_the_policy_keeps_the_old(
    api, provider, cleanup
):
    stack = api.create(servers(provider, "v1", cleanup))
    api.wait(stack)
    originals = provider.live()

    api.update(stack, servers(provider, "v2", cleanup, fail=True), disable_rollback=False)

    api.wait(stack, "ROLLBACK_COMPLETE")
    eventually(lambda: images(provider) == ["v1"] * N, lambda: provider.changes())
    assert (provider.live() == originals) == (cleanup in ("deferred", "background"))


def test_a_deferred_update_with_no_spare_room_fails_and_loses_nothing(api, provider):
    provider.configure(quota=N + 1)
    stack = api.create(servers(provider, "v1", "deferred"))
    api.wait(stack)
    originals = provider.live()

    api.update(stack, servers(provider, "v2", "deferred"), disable_rollback=False)

    api.wait(stack, "ROLLBACK_COMPLETE")
    assert any("quota exceeded" in event["resource_status_reason"] for event in api.events(stack))
    assert provider.live() == originals


def test_delete_first_updates_and_rolls_back_with_no_spare_room(api, provider):
    provider.configure(quota=N)
    stack = api.create(servers(provider, "v1", "delete_first"))
    api.wait(stack)
    provider.fail("create", "server1")

    api.update(stack, servers(provider, "v2", "delete_first"), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert images(provider) == ["v1"] * N

    api.update(stack, servers(provider, "v2", "delete_first"))
    api.wait(stack, "UPDATE_COMPLETE")
    assert images(provider) == ["v2"] * N


def test_eager_frees_room_for_a_later_resource_once_the_users_have_moved(api, provider):
    def body(image):
        disk = {**provider.resource(image=image), "update_policy": {"cleanup": "eager"}}
        slow = provider.resource(value=image)
        return template({"disk": disk, "server": provider.resource(uses=[ref("disk")]), "slow": slow})

    stack = api.create(body("v1"))
    api.wait(stack)
    gate = provider.gate("update", "slow")

    api.update(stack, body("v2"))

    eventually(lambda: "delete disk v1" in provider.changes())
    assert api.show(stack)["stack_status"] == "UPDATE_IN_PROGRESS"
    gate.open()
    api.wait(stack)


def test_background_clean_up_does_not_hold_up_completion(api, provider):
    stack = api.create(servers(provider, "v1", "background"))
    api.wait(stack)
    gate = provider.gate("delete", when="before", times=N)

    api.update(stack, servers(provider, "v2", "background"))

    api.wait(stack, "UPDATE_COMPLETE")
    assert len(provider.live()) == 2 * N
    gate.open()
    eventually(lambda: images(provider) == ["v2"] * N)


@pytest.mark.parametrize("cleanup", POLICIES)
def test_a_preview_says_what_is_deleted_before_the_update_is_safe(api, provider, cleanup):
    stack = api.create(servers(provider, "v1", cleanup))
    api.wait(stack)

    changes = api.request_json("PUT", f"{stack}/preview", {"template": servers(provider, "v2", cleanup)})[
        "changes"
    ]

    early = cleanup in ("eager", "delete_first")
    assert [(each["verdict"], each["deleted_early"]) for each in changes] == [("replaced", early)] * N
    assert len(provider.changes()) == N


@pytest.mark.parametrize(("cleanup", "room"), [("eager", N + 1), (None, N + 1), ("delete_first", N)])
def test_a_rolling_update_and_its_rollback_fit_in_the_room_that_the_policy_needs(
    api, provider, cleanup, room
):
    provider.configure(quota=room)
    stack = api.create(group(provider, "v1", cleanup))
    api.wait(stack)

    api.update(stack, group(provider, "v2", cleanup))
    api.wait(stack, "UPDATE_COMPLETE")
    assert images(provider) == ["v2"] * N
    assert provider.peak == room

    doomed = group(provider, "v3", cleanup)
    doomed["resources"]["last"] = {"type": "OS::Heat::TestResource", "properties": {"fail": True}}
    doomed["resources"]["last"]["depends_on"] = "servers"
    api.update(stack, doomed, disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert images(provider) == ["v2"] * N


def test_the_example_runs_out_of_room_when_deferred_and_not_when_eager(api):
    stack = api.create(**example("capacity/stack.yaml"))
    api.wait(stack)
    rack = Path(api.outputs(stack)["rack"])

    api.update(
        stack, **example("capacity/stack.yaml", image="v2", cleanup="deferred"), disable_rollback=False
    )
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert [each.read_text() for each in rack.iterdir()] == ["v1"] * 3

    api.update(stack, **example("capacity/stack.yaml", image="v2"))
    api.wait(stack, "UPDATE_COMPLETE")
    assert [each.read_text() for each in rack.iterdir()] == ["v2"] * 3

    api.delete_stack(stack)
    api.wait(stack)
    assert not rack.exists()
