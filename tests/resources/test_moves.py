"""The built-in types keep their objects and attributes when a resource is renamed or moved."""

import pytest

from tests.resources.test_local_programs import QUICK, SLEEP

CASES = {
    "AWS::CloudFormation::WaitConditionHandle": {},
    "AWS::IAM::AccessKey": {"UserName": "user"},
    "OS::Heat::DeployedServer": {},
    "OS::Heat::RandomString": {},
    "OS::Heat::SoftwareConfig": {"config": "text"},
    "OS::Heat::SoftwareDeployment": {"server": "server", "signal_transport": "NO_SIGNAL"},
    "OS::Heat::TestResource": {},
    "OS::Heat::Value": {"value": 1},
    "OS::Heat::WaitConditionHandle": {},
    "Stoker::Local::Command": {"create": ["true"]},
    "Stoker::Local::Directory": {"path": "folder"},
    "Stoker::Local::File": {"path": "file", "content": "text"},
    "Stoker::Local::Process": {"command": SLEEP, "ready": QUICK},
}


@pytest.mark.parametrize("type", CASES)
async def test_a_move_changes_nothing(stack, type):
    resource = await stack.add(type, **CASES[type])
    before = resource.id, resource.attributes, await resource.find()

    resource.move()

    assert await resource.drift() == {}
    await resource.run("read")
    await resource.run("update")
    assert (resource.id, resource.attributes, await resource.find()) == before
    await resource.run("delete")
    assert (await resource.find(), stack.host.records) == ([], {})
