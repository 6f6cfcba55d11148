"""Failure 3: what a nested stack replaces outlives every use of it in the whole tree."""

import json

import pytest

from tests.e2e.stories import by_path, example, post, ref
from tests.support.client import template
from tests.support.waiting import eventually

SERVERS = {"solo": "single", "fleet-a": "fleet.a", "fleet-b": "fleet.b"}


class Fleet:
    """The example's stack, with the test in the place of the three servers' agents."""

    def __init__(self, api):
        self.api, self.answered = api, set()
        self.stack = api.create(**self.request())
        self.answer(self.work())
        api.wait(self.stack)
        self.config_id, self.ids = api.outputs(self.stack)["config_id"], self.deployment_ids()

    def request(self, **parameters):
        return example("deleted-in-use/stack.yaml", signal_transport="CFN_SIGNAL", **parameters)

    def update(self, **parameters):
        self.api.update(self.stack, **self.request(**parameters))

    def configs(self, server):
        return self.api.request_json("GET", f"/software_deployments/metadata/{server}")["metadata"]

    def work(self):
        """Each server's next config, once it has one, with its inputs by name."""

        def fresh(server):
            return [each for each in self.configs(server) if each["id"] not in self.answered]

        found = {server: eventually(lambda server=server: fresh(server))[0] for server in SERVERS}
        return [{**each, **{i["name"]: i["value"] for i in each["inputs"]}} for each in found.values()]

    def answer(self, work):
        for config in work:
            self.answered.add(config["id"])
            post(config["deploy_signal_id"], {"deploy_status_code": 0}).raise_for_status()

    def deployment_ids(self):
        rows = by_path(self.api, self.stack)
        return {rows[path]["physical_resource_id"] for path in SERVERS.values()}

    def has_first_config(self):
        return self.api.get(f"/software_configs/{self.config_id}").status_code == 200


@pytest.fixture
def fleet(api):
    fleet = Fleet(api)
    yield fleet
    api.delete_stack(fleet.stack)
    api.wait(fleet.stack)
    assert [fleet.configs(server) for server in SERVERS] == [[], [], []]
    assert all(api.get(f"/software_configs/{each}").status_code == 404 for each in fleet.answered)


def test_an_update_that_changes_nothing_runs_nothing(api, fleet):
    fleet.update()
    api.wait(fleet.stack, "UPDATE_COMPLETE")
    assert {each["id"] for server in SERVERS for each in fleet.configs(server)} == fleet.answered
    assert fleet.has_first_config()


@pytest.mark.parametrize(
    ("change", "action"),
    [({}, "UPDATE"), ({"greeting": "goodbye"}, "UPDATE"), ({"disk": "/dev/vdc"}, "CREATE")],
    ids=["no input changes", "an input changes", "a replace_on_change input changes"],
)
def test_a_replaced_config_outlives_the_last_deployment_that_uses_it(api, fleet, change, action):
    fleet.update(release="2", **change)
    *others, last = work = fleet.work()
    for config in work:
        assert "release 2" in config["config"]
        assert config["deploy_action"] == action
        assert change.items() <= config.items()

    fleet.answer(others)
    api.wait_resource(fleet.stack, "single", f"{action}_COMPLETE")
    assert api.resources(fleet.stack)["software"]["resource_status"] == "UPDATE_COMPLETE"
    assert fleet.has_first_config()

    fleet.answer([last])
    api.wait(fleet.stack, "UPDATE_COMPLETE")
    assert not fleet.has_first_config()
    assert len(fleet.deployment_ids() & fleet.ids) == (0 if action == "CREATE" else 3)
    assert [len(fleet.configs(server)) for server in SERVERS] == [1, 1, 1]


def test_a_late_signal_completes_no_later_action(api, fleet):
    fleet.update(greeting="first")
    earlier = fleet.work()
    fleet.answer(earlier)
    api.wait(fleet.stack)
    fleet.update(greeting="second")
    work = fleet.work()

    for config in earlier:
        post(config["deploy_signal_id"], {"deploy_status_code": 1})
    fleet.answer(work)

    api.wait(fleet.stack, "UPDATE_COMPLETE")


def shared_disk(provider, image, cleanup, fail=False):
    """A nested stack's disk, used by its parent and by a sibling stack, each of which is slow to move."""
    disk = {**provider.resource(image={"get_param": "image"}), "update_policy": {"cleanup": cleanup}}
    owner = template(
        {"disk": disk}, parameters={"image": {"type": "string"}}, outputs={"id": {"value": ref("disk")}}
    )
    user = provider.resource(uses=[{"get_param": "disk"}], seconds=0.3)
    sibling = template({"sibling": user}, parameters={"disk": {"type": "string"}})
    disk_id = {"get_attr": ["owner", "id"]}
    resources = {
        "owner": {"type": "owner.yaml", "properties": {"image": image}},
        "neighbour": {"type": "sibling.yaml", "properties": {"disk": disk_id}},
        "parent": provider.resource(uses=[disk_id], seconds=0.15),
    }
    if fail:
        resources["last"] = {**provider.resource(fail=True), "depends_on": ["neighbour", "parent"]}
    files = {"owner.yaml": json.dumps(owner), "sibling.yaml": json.dumps(sibling)}
    return {"template": template(resources), "files": files}


@pytest.mark.parametrize("cleanup", ["deferred", "eager"])
@pytest.mark.parametrize(("fail", "status", "image"), [(False, "UPDATE", "v2"), (True, "ROLLBACK", "v1")])
def test_a_nested_resource_outlives_its_users_in_parent_and_sibling(
    api, provider, cleanup, fail, status, image
):
    stack = api.create(**shared_disk(provider, "v1", cleanup))
    api.wait(stack)

    api.update(stack, **shared_disk(provider, "v2", cleanup, fail), disable_rollback=False)

    api.wait(stack, f"{status}_COMPLETE")
    (disk,) = provider.live("disk")
    assert disk["image"] == image
    assert {each["label"]: each["uses"] for each in provider.live()} == {
        "disk": [],
        "parent": [disk["id"]],
        "sibling": [disk["id"]],
    }
    assert provider.changes().count("update sibling") == provider.changes().count("update parent") == 1 + fail
    assert provider.violations == []


def test_an_update_corrects_a_deployment_whose_server_never_answers(api, fleet):
    fleet.update(greeting="hangs")
    fleet.answered |= {config["id"] for config in fleet.work()}

    fleet.update(greeting="works")
    work = fleet.work()
    fleet.answer(work)

    api.wait(fleet.stack, "UPDATE_COMPLETE")
    assert [config["greeting"] for config in work] == ["works"] * 3
