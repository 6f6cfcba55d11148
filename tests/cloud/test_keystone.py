"""Keystone tokens, trusts and parameter constraints, through Stoker's API."""

import pytest

from tests.cloud.project import Project
from tests.cloud.rig import seed
from tests.support.client import Client, template

NET = {"type": "OS::Neutron::Net"}


def client(keystone_cluster, project, token):
    return Client(f"{keystone_cluster.root_url}/v1/{project.id}", token)


def test_a_token_reaches_only_its_own_project(keystone_cluster, api, project, tmp_path):
    stack = api.create(template())
    other = Project(tmp_path)
    assert client(keystone_cluster, project, other.sdk.auth_token).get(stack).status_code == 403
    assert client(keystone_cluster, other, other.sdk.auth_token).get(stack).status_code == 404
    assert client(keystone_cluster, project, "made-up").get(stack).status_code == 401


@pytest.mark.parametrize("role", ["reader"])
def test_a_reader_may_look_but_not_create(api):
    assert api.request_json("GET", "/stacks") == {"stacks": []}
    assert api.post("/stacks", json={"stack_name": "one", "template": template()}).status_code == 403


def test_work_outlives_the_users_token_and_the_executor(keystone_cluster, api, project):
    keystone_cluster["executor-1"].stop()
    try:
        stack = api.create(template({"net": NET}))
        revoked = seed.connect().identity.delete("/auth/tokens", headers={"X-Subject-Token": api.token})
        assert revoked.status_code == 204
    finally:
        keystone_cluster["executor-1"].start()

    project.sdk.session.invalidate()
    client(keystone_cluster, project, project.sdk.auth_token).wait(stack)
    assert project.counts() == {"networks": 1}


def test_one_trust_serves_all_of_a_users_stacks(api, project):
    for _ in range(2):
        api.wait(api.create(template()))
    assert len(list(project.sdk.identity.trusts(trustor_user_id=project.sdk.current_user_id))) == 1


def test_a_stack_made_with_stokers_own_token_never_borrows_stokers_credentials(keystone_cluster):
    stack = keystone_cluster.api.create(template({"net": NET}))
    assert (
        "update it with a Keystone token"
        in keystone_cluster.api.wait(stack, "CREATE_FAILED")["stack_status_reason"]
    )
    keystone_cluster.api.delete_stack(stack)
    keystone_cluster.api.wait(stack, "DELETE_COMPLETE")


@pytest.mark.parametrize(
    ("constraint", "good"),
    [
        ("nova.flavor", "m1.tiny"),
        ("glance.image", "cirros"),
        ("neutron.network", "own"),
        ("nova.keypair", "own"),
    ],
)
def test_a_parameter_must_name_something_that_the_caller_can_see(api, project, constraint, good):
    project.network.create_network(name="own")
    project.compute.post("/os-keypairs", json={"keypair": {"name": "own"}}, microversion="2.2")
    parameter = {"type": "string", "constraints": [{"custom_constraint": constraint}]}
    request = {"stack_name": "one", "template": template(parameters={"it": parameter})}

    refused = api.post("/stacks", json=request | {"parameters": {"it": "nonesuch"}})
    assert refused.status_code == 400
    assert "nonesuch" in refused.json()["error"]["message"]
    assert api.post("/stacks", json=request | {"parameters": {"it": good}}).status_code == 201
