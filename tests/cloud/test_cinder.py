"""Volumes and attachments on real Cinder and Nova."""

import pytest

from stoker_resources.contract import ActionFailed, Gone
from tests.cloud.test_neutron import drift
from tests.cloud.test_nova import ON_LAN, SERVER


async def test_a_volume_grows_but_does_not_shrink(stack, project):
    volume = await stack.add("OS::Cinder::Volume", size=1, metadata={"a": "1"}, read_only=True)
    await volume.run("update", size=2, name="data", metadata={"b": "2"})
    assert (volume.attributes["size"], volume.attributes["display_name"]) == ("2", "data")
    assert volume.attributes["metadata_values"] == {"b": "2", "readonly": "True"}
    assert await volume.find() == [volume.id]
    assert await drift(volume) == {}

    with pytest.raises(ActionFailed, match="cannot shrink"):
        await volume.run("update", size=1)
    await volume.run("delete")
    assert project.objects() == {}


async def test_an_attachment_moves_between_servers(stack, project, lan):
    def attached_servers():
        return [each["server_id"] for each in project.sdk.block_storage.get_volume(volume.id).attachments]

    volume = await stack.add("OS::Cinder::Volume", size=1)
    first, second = [await stack.add(SERVER, **ON_LAN) for _ in range(2)]
    link = await stack.add("OS::Cinder::VolumeAttachment", instance_uuid=first.id, volume_id=volume.id)
    assert attached_servers() == [first.id]

    await link.run("update", instance_uuid=second.id)
    assert attached_servers() == [second.id]
    await link.run("delete")
    assert attached_servers() == []
    with pytest.raises(Gone):
        await link.run("read")
