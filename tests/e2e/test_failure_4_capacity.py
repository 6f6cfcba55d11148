"""Failure 4: an exact rollback needs spare capacity. The four clean-up policies offer the trade-offs."""

from pathlib import Path

import pytest

from tests.e2e.helpers import example_request, ref
from tests.support.client import template
from tests.support.waiting import eventually

POLICIES = ["deferred", "background", "eager", "delete_first"]
SERVER_COUNT = 3


def servers_template(provider, image, cleanup, fail=False):
    """Return a template of independent servers. `fail` adds a resource that fails after all of them."""
    resources = {}
    for n in range(SERVER_COUNT):
        resources[f"server{n}"] = {**provider.resource(image=image), "update_policy": {"cleanup": cleanup}}
    if fail:
        resources["last"] = {**provider.resource(fail=True, seconds=0.5), "depends_on": list(resources)}
    return template(resources)


def group_template(provider, image, cleanup):
    """Return a template with a group of servers, which an update replaces one at a time."""
    members = {
        "count": SERVER_COUNT,
        "resource_def": provider.resource(label="server%index%", image=image, seconds=0.05),
    }
    policy = {"rolling_update": {"max_batch_size": 1}, **({"cleanup": cleanup} if cleanup else {})}
    return template(
        {"servers": {"type": "OS::Heat::ResourceGroup", "properties": members, "update_policy": policy}}
    )


def live_images(provider):
    return [each["image"] for each in provider.live()]


@pytest.mark.parametrize("cleanup", POLICIES)
def test_a_rollback_works_under_each_policy_and_restores_objects_that_were_kept(api, provider, cleanup):
    stack = api.create(servers_template(provider, "v1", cleanup))
    api.wait(stack)
    originals = provider.live()

    api.update(stack, servers_template(provider, "v2", cleanup, fail=True), disable_rollback=False)

    api.wait(stack, "ROLLBACK_COMPLETE")
    eventually(lambda: live_images(provider) == ["v1"] * SERVER_COUNT, lambda: provider.changes())
    assert (provider.live() == originals) == (cleanup in ("deferred", "background"))


def test_a_deferred_update_without_spare_quota_fails_and_keeps_every_object(api, provider):
    provider.configure(quota=SERVER_COUNT + 1)
    stack = api.create(servers_template(provider, "v1", "deferred"))
    api.wait(stack)
    originals = provider.live()

    api.update(stack, servers_template(provider, "v2", "deferred"), disable_rollback=False)

    api.wait(stack, "ROLLBACK_COMPLETE")
    assert any("quota exceeded" in event["resource_status_reason"] for event in api.events(stack))
    assert provider.live() == originals


def test_delete_first_updates_and_rolls_back_without_spare_quota(api, provider):
    provider.configure(quota=SERVER_COUNT)
    stack = api.create(servers_template(provider, "v1", "delete_first"))
    api.wait(stack)
    provider.fail("create", "server1")

    api.update(stack, servers_template(provider, "v2", "delete_first"), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert live_images(provider) == ["v1"] * SERVER_COUNT

    api.update(stack, servers_template(provider, "v2", "delete_first"))
    api.wait(stack, "UPDATE_COMPLETE")
    assert live_images(provider) == ["v2"] * SERVER_COUNT


def test_eager_deletes_the_old_object_once_its_dependents_are_updated(api, provider):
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


def test_background_clean_up_does_not_delay_completion(api, provider):
    stack = api.create(servers_template(provider, "v1", "background"))
    api.wait(stack)
    gate = provider.gate("delete", when="before", times=SERVER_COUNT)

    api.update(stack, servers_template(provider, "v2", "background"))

    api.wait(stack, "UPDATE_COMPLETE")
    assert len(provider.live()) == 2 * SERVER_COUNT
    gate.open()
    eventually(lambda: live_images(provider) == ["v2"] * SERVER_COUNT)


@pytest.mark.parametrize("cleanup", POLICIES)
def test_a_preview_says_what_is_deleted_before_the_update_is_safe(api, provider, cleanup):
    stack = api.create(servers_template(provider, "v1", cleanup))
    api.wait(stack)

    changes = api.request_json(
        "PUT", f"{stack}/preview", {"template": servers_template(provider, "v2", cleanup)}
    )["changes"]

    early = cleanup in ("eager", "delete_first")
    assert [(each["verdict"], each["deleted_early"]) for each in changes] == [
        ("replaced", early)
    ] * SERVER_COUNT
    assert len(provider.changes()) == SERVER_COUNT


@pytest.mark.parametrize(
    ("cleanup", "quota"),
    [("eager", SERVER_COUNT + 1), (None, SERVER_COUNT + 1), ("delete_first", SERVER_COUNT)],
)
def test_a_rolling_update_and_its_rollback_fit_in_the_quota_that_the_policy_needs(
    api, provider, cleanup, quota
):
    provider.configure(quota=quota)
    stack = api.create(group_template(provider, "v1", cleanup))
    api.wait(stack)

    api.update(stack, group_template(provider, "v2", cleanup))
    api.wait(stack, "UPDATE_COMPLETE")
    assert live_images(provider) == ["v2"] * SERVER_COUNT
    assert provider.peak == quota

    failing = group_template(provider, "v3", cleanup)
    failing["resources"]["last"] = {"type": "OS::Heat::TestResource", "properties": {"fail": True}}
    failing["resources"]["last"]["depends_on"] = "servers"
    api.update(stack, failing, disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert live_images(provider) == ["v2"] * SERVER_COUNT


def test_the_example_exceeds_its_capacity_when_deferred_but_not_when_eager(api):
    stack = api.create(**example_request("capacity/stack.yaml"))
    api.wait(stack)
    rack = Path(api.outputs(stack)["rack"])

    api.update(
        stack,
        **example_request("capacity/stack.yaml", image="v2", cleanup="deferred"),
        disable_rollback=False,
    )
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert [each.read_text() for each in rack.iterdir()] == ["v1"] * 3

    api.update(stack, **example_request("capacity/stack.yaml", image="v2"))
    api.wait(stack, "UPDATE_COMPLETE")
    assert [each.read_text() for each in rack.iterdir()] == ["v2"] * 3

    api.delete_stack(stack)
    api.wait(stack)
    assert not rack.exists()
