"""An `OS::Heat::Stack` in another region, and with another project's credentials from Barbican."""

import json

import pytest

from tests.cloud.project import Project
from tests.cloud.rig import cloud, seed
from tests.support.client import Client, template
from tests.support.servers import unique_name

CHILD = template(
    {"net": {"type": "OS::Neutron::Net", "properties": {"name": {"get_file": "name.txt"}}}},
    outputs={"name": {"value": {"get_attr": ["net", "name"]}}},
)


@pytest.fixture(scope="module")
def region(keystone_cluster):
    """A second region, whose orchestration service is the same cluster."""
    identity, name = seed.connect().identity, unique_name()
    identity.create_region(id=name)
    service = identity.create_service(name=name, type="orchestration")
    url = f"{keystone_cluster.root_url}/v1/%(project_id)s"
    identity.create_endpoint(service_id=service.id, interface="public", url=url, region_id=name)
    yield name
    identity.delete_service(service)


def definition(name, child=CHILD, **context):
    stack = {"type": "OS::Heat::Stack", "properties": {"template": json.dumps(child), "context": context}}
    outputs = {"name": {"value": {"get_attr": ["far", "outputs", "name"]}}}
    return {"template": template({"far": stack}, outputs=outputs), "files": {"name.txt": name}}


def root_count(api):
    return len(api.request_json("GET", "/stacks")["stacks"])


def test_a_stack_in_another_region_is_created_updated_rolled_back_and_deleted(api, project, region):
    api.wait(stack := api.create(**definition("one", region_name=region)))
    assert (api.outputs(stack), root_count(api)) == ({"name": "one"}, 2)

    api.update(stack, **definition("two", region_name=region))
    api.wait(stack)
    assert api.outputs(stack) == {"name": "two"}

    broken = {"type": "OS::Heat::TestResource", "properties": {"fail": True}, "depends_on": "net"}
    failing = CHILD | {"resources": CHILD["resources"] | {"broken": broken}}
    api.update(stack, **definition("three", failing, region_name=region), disable_rollback=False)
    api.wait(stack, "ROLLBACK_COMPLETE")
    assert [net.name for net in project.network.networks(project_id=project.id)] == ["two"]

    for action in ("suspend", "resume", "check"):
        api.run_action(stack, action)
        api.wait(stack)
    api.delete_stack(stack)
    api.wait(stack)
    assert (project.counts(), root_count(api)) == ({}, 0)


async def test_a_remote_stack_is_found_after_a_crash(stack, api, region):
    far = stack.define(
        "Stoker::OpenStack::RemoteStack", template=json.dumps(template()), context={"region_name": region}
    )
    assert await far.find() == []
    await far.run("create")
    created, far.call.physical_id, far.call.attempt = far.id, None, 2

    assert await far.find() == [created]
    await far.run("create")
    assert (far.id, root_count(api)) == (created, 1)


def test_a_stack_in_another_cloud_uses_the_secrets_credentials(
    keystone_cluster, api, project, region, tmp_path
):
    cloud.add("barbican")
    other = Project(tmp_path)

    def create(**changes):
        auth = seed.login(other.name, other.name)["auth"] | changes
        payload = json.dumps({"auth_type": "v3password", "auth": auth})
        secret = seed.connect(project.name, project.name).key_manager.create_secret(
            payload=payload, payload_content_type="text/plain"
        )
        return api.create(**definition("one", region_name=region, credential_secret_id=secret.secret_id))

    refused = create(auth_url=f"{keystone_cluster.root_url}/v3")
    assert "STOKER_REMOTE_CLOUDS" in api.wait(refused, "CREATE_FAILED")["stack_status_reason"]

    api.wait(stack := create())
    assert (project.counts(), other.counts()) == ({}, {"networks": 1})
    assert root_count(Client(f"{keystone_cluster.root_url}/v1/{other.id}", other.sdk.auth_token)) == 1
    for each in (stack, refused):
        api.delete_stack(each)
        api.wait(each)
    assert other.counts() == {}


@pytest.mark.parametrize(
    "refused",
    [
        definition("one", region_name="Nowhere")["template"]["resources"]["far"],
        {"type": "OS::Keystone::Role", "properties": {"name": "mine"}},
    ],
    ids=["no such service", "no permission"],
)
def test_a_stack_that_the_cloud_could_not_serve_can_be_deleted(api, refused):
    api.wait(stack := api.create(template({"it": refused}), files={"name.txt": ""}), "CREATE_FAILED")
    api.delete_stack(stack)
    api.wait(stack, "DELETE_COMPLETE")
