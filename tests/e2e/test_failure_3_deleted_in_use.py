"""Failure 3: an object that a nested stack replaces must stay until no dependent in the tree uses it."""

import json

import pytest

from tests.e2e.helpers import anonymous_post, example_request, ref, resources_by_path
from tests.support.client import template
from tests.support.waiting import eventually

SERVERS = {"solo": "single", "fleet-a": "fleet.a", "fleet-b": "fleet.b"}


class DeploymentStack:
    """The example's stack of deployments. The test acts as the agents of its three servers."""

    def __init__(self, api):
        self.api, self.handled = api, set()
        self.stack = api.create(**self.request())
        self.signal_success(self.wait_for_configs())
        api.wait(self.stack)
        self.config_id, self.ids = api.outputs(self.stack)["config_id"], self.deployment_ids()

    def request(self, **parameters):
        return example_request("deleted-in-use/stack.yaml", signal_transport="CFN_SIGNAL", **parameters)

    def update(self, **parameters):
        self.api.update(self.stack, **self.request(**parameters))

    def configs(self, server):
        """Return the configs that a server's agent would see."""
        return self.api.request_json("GET", f"/software_deployments/metadata/{server}")["metadata"]

    def wait_for_configs(self):
        """Wait for each server's next config, and return the configs with their inputs as keys."""

        def unhandled(server):
            return [each for each in self.configs(server) if each["id"] not in self.handled]

        found = {server: eventually(lambda server=server: unhandled(server))[0] for server in SERVERS}
        return [{**each, **{i["name"]: i["value"] for i in each["inputs"]}} for each in found.values()]

    def signal_success(self, pending):
        for config in pending:
            self.handled.add(config["id"])
            anonymous_post(config["deploy_signal_id"], {"deploy_status_code": 0}).raise_for_status()

    def deployment_ids(self):
        rows = resources_by_path(self.api, self.stack)
        return {rows[path]["physical_resource_id"] for path in SERVERS.values()}

    def has_first_config(self):
        return self.api.get(f"/software_configs/{self.config_id}").status_code == 200


@pytest.fixture
def deployments(api):
    deployments = DeploymentStack(api)
    yield deployments
    api.delete_stack(deployments.stack)
    api.wait(deployments.stack)
    assert [deployments.configs(server) for server in SERVERS] == [[], [], []]
    assert all(api.get(f"/software_configs/{each}").status_code == 404 for each in deployments.handled)


def test_an_update_that_changes_nothing_runs_nothing(api, deployments):
    deployments.update()
    api.wait(deployments.stack, "UPDATE_COMPLETE")
    assert {each["id"] for server in SERVERS for each in deployments.configs(server)} == deployments.handled
    assert deployments.has_first_config()


@pytest.mark.parametrize(
    ("change", "action"),
    [({}, "UPDATE"), ({"greeting": "goodbye"}, "UPDATE"), ({"disk": "/dev/vdc"}, "CREATE")],
    ids=["no input changes", "an input changes", "a replace_on_change input changes"],
)
def test_a_replaced_config_outlives_the_last_deployment_that_uses_it(api, deployments, change, action):
    deployments.update(release="2", **change)
    *others, last = pending = deployments.wait_for_configs()
    for config in pending:
        assert "release 2" in config["config"]
        assert config["deploy_action"] == action
        assert change.items() <= config.items()

    deployments.signal_success(others)
    api.wait_resource(deployments.stack, "single", f"{action}_COMPLETE")
    assert api.resources(deployments.stack)["software"]["resource_status"] == "UPDATE_COMPLETE"
    assert deployments.has_first_config()

    deployments.signal_success([last])
    api.wait(deployments.stack, "UPDATE_COMPLETE")
    assert not deployments.has_first_config()
    assert len(deployments.deployment_ids() & deployments.ids) == (0 if action == "CREATE" else 3)
    assert [len(deployments.configs(server)) for server in SERVERS] == [1, 1, 1]


def test_a_late_signal_completes_no_later_action(api, deployments):
    deployments.update(greeting="first")
    earlier = deployments.wait_for_configs()
    deployments.signal_success(earlier)
    api.wait(deployments.stack)
    deployments.update(greeting="second")
    pending = deployments.wait_for_configs()

    for config in earlier:
        anonymous_post(config["deploy_signal_id"], {"deploy_status_code": 1})
    deployments.signal_success(pending)

    api.wait(deployments.stack, "UPDATE_COMPLETE")


def shared_disk_request(provider, image, cleanup, fail=False):
    """Return a tree in which the parent and a sibling stack depend on a nested disk, and update slowly."""
    disk = {**provider.resource(image={"get_param": "image"}), "update_policy": {"cleanup": cleanup}}
    owner = template(
        {"disk": disk}, parameters={"image": {"type": "string"}}, outputs={"id": {"value": ref("disk")}}
    )
    dependent = provider.resource(uses=[{"get_param": "disk"}], seconds=0.3)
    sibling = template({"sibling": dependent}, parameters={"disk": {"type": "string"}})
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
def test_a_nested_resource_is_kept_until_its_dependents_in_parent_and_sibling_are_updated(
    api, provider, cleanup, fail, status, image
):
    stack = api.create(**shared_disk_request(provider, "v1", cleanup))
    api.wait(stack)

    api.update(stack, **shared_disk_request(provider, "v2", cleanup, fail), disable_rollback=False)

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


def test_an_update_corrects_a_deployment_whose_server_never_answers(api, deployments):
    deployments.update(greeting="hangs")
    deployments.handled |= {config["id"] for config in deployments.wait_for_configs()}

    deployments.update(greeting="works")
    pending = deployments.wait_for_configs()
    deployments.signal_success(pending)

    api.wait(deployments.stack, "UPDATE_COMPLETE")
    assert [config["greeting"] for config in pending] == ["works"] * 3
