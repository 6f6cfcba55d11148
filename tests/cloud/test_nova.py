"""Servers, key pairs and flavors on real Nova."""

from base64 import b64decode

import pytest

from stoker_resources.contract import ActionFailed, Gone
from tests.cloud.rig import seed
from tests.cloud.test_neutron import converge, drift

SERVER = "OS::Nova::Server"
SMALL = {"flavor": "m1.tiny", "image": "cirros"}
ON_LAN = {**SMALL, "networks": [{"network": "lan"}]}


def user_data(server):
    """Return the user data that Nova holds for a server."""
    return b64decode(seed.connect().compute.get_server(server.id).user_data).decode()


async def test_a_server_reports_its_addresses_floating_ones_included(stack, project, lan, router):
    group = await stack.add("OS::Nova::ServerGroup", policies=["soft-affinity"])
    await stack.add("OS::Neutron::SecurityGroup", name="web")
    server = await stack.add(
        SERVER, **SMALL, networks=[{"uuid": lan[0].id, "fixed_ip": "10.0.0.7"}], security_groups=["web"],
        scheduler_hints={"group": group.id}, metadata={"n": [1]}, tags=["a"],
    )  # fmt: skip
    address = await stack.add("OS::Nova::FloatingIP")
    await stack.add("OS::Nova::FloatingIPAssociation", floating_ip=address.id, server_id=server.id)

    assert await drift(server) == {}
    both = ["10.0.0.7", address.attributes["ip"]]
    assert server.attributes["networks"] == {"lan": both, lan[0].id: both}
    assert (server.attributes["first_address"], server.attributes["tags"]) == ("10.0.0.7", ["a"])
    assert project.compute.get_server(server.id).metadata == {"n": "[1]"}
    assert project.compute.get_server_group(group.id).member_ids == [server.id]
    assert (await server.find(), await group.find()) == ([server.id], [group.id])


async def test_a_server_is_resized_and_rebuilt_in_place(stack, project, lan):
    server = await stack.add(SERVER, **ON_LAN, user_data_format="RAW", user_data_update_policy="REBUILD")
    await server.run("update", name="db", flavor="m1.small", image="cirros-next", user_data="second")

    real = project.compute.get_server(server.id)
    assert (real.name, real.status, real.flavor.original_name) == ("db", "ACTIVE", "m1.small")
    assert real.image.id == project.sdk.image.find_image("cirros-next").id
    assert user_data(server) == "second"
    assert await drift(server) == {}


async def test_a_servers_drift_is_undone(stack, project, lan):
    server = await stack.add(SERVER, **ON_LAN, name="db", metadata={"a": "1"})
    project.compute.update_server(server.id, name="other")
    project.compute.set_server_metadata(server.id, b="2")
    assert await drift(server) == {"name": "other", "metadata": {"a": "1", "b": "2"}}
    await converge(server)
    assert await drift(server) == {}


async def test_a_servers_interfaces_change_in_place_and_its_own_ports_go_with_it(stack, project, lan):
    port = await stack.add("OS::Neutron::Port", network="lan")
    kept = {"subnet": "lan-v4", "fixed_ip": "10.0.0.20"}
    server = await stack.add(SERVER, **SMALL, networks=[kept, {"network": "lan"}, {"subnet": "lan-v4"}])
    first = server.attributes["addresses"]["lan"][0]["port"]

    pairs = {"allowed_address_pairs": [{"ip_address": "10.0.0.99"}]}
    await server.run("update", networks=[kept | {"port_extra_properties": pairs}, {"port": port.id}])
    assert {each["port"] for each in server.attributes["addresses"]["lan"]} == {first, port.id}
    assert project.network.get_port(first).allowed_address_pairs[0]["ip_address"] == "10.0.0.99"

    await server.run("delete")
    assert project.objects()["ports"] == [port.id]
    with pytest.raises(Gone):
        await server.run("read")


async def test_a_server_hands_its_port_to_its_replacement_and_takes_it_back(stack, project, lan):
    port = await stack.add("OS::Neutron::Port", network="lan")
    networks = [{"port": port.id}, {"subnet": "lan-v4", "fixed_ip": "10.0.0.30"}]
    old = await stack.add(SERVER, **SMALL, networks=networks)
    await old.run("prepare_replace")
    new = await stack.add(SERVER, **SMALL, networks=networks)

    await new.run("prepare_replace")
    await old.run("undo_prepare")
    await new.run("delete")

    assert project.network.get_port(port.id).device_id == old.id
    assert "10.0.0.30" in old.attributes["networks"]["lan"]
    assert project.counts()["ports"] == 2


async def test_a_server_over_quota_fails_at_once_and_leaves_no_port(stack, project, lan):
    project.set_server_quota(0)
    with pytest.raises(ActionFailed, match="Quota exceeded") as failure:
        await stack.add(SERVER, **SMALL, networks=[{"subnet": "lan-v4"}])
    assert not failure.value.retry
    assert project.counts() == {"networks": 1, "subnets": 1}


async def test_a_server_that_no_host_takes_fails_with_novas_reason(stack, lan):
    seed.connect().compute.create_flavor(name=(huge := f"huge-{stack.id}"), ram=64, vcpus=1, disk=10**9)
    with pytest.raises(ActionFailed, match="status ERROR: No valid host") as failure:
        await stack.add(SERVER, **ON_LAN | {"flavor": huge})
    assert failure.value.physical_id


async def test_a_server_boots_from_volumes(stack, project, lan):
    data = await stack.add("OS::Cinder::Volume", size=1)
    root = {"image": "cirros", "volume_size": 1, "delete_on_termination": True}
    disks = [root, {"volume_id": data.id, "boot_index": -1}]
    server = await stack.add(
        SERVER, flavor="m1.tiny", networks=[{"network": "lan"}], block_device_mapping_v2=disks
    )
    assert len(project.compute.get_server(server.id).attached_volumes) == 2
    assert await drift(server) == {}

    await server.run("delete")
    await data.run("delete")
    assert project.counts() == {"networks": 1, "subnets": 1}


async def test_user_data_may_name_a_software_config(stack, lan):
    config = await stack.add("OS::Heat::SoftwareConfig", config="#!/bin/sh\necho hello\n")
    server = await stack.add(SERVER, **ON_LAN, user_data=config.id, user_data_format="SOFTWARE_CONFIG")
    assert "echo hello" in user_data(server)
    assert server.attributes["os_collect_config"]["request"]["metadata_url"] in user_data(server)


async def test_a_server_is_suspended_resumed_and_snapshotted(stack, project, lan):
    server = await stack.add(SERVER, **ON_LAN)
    await server.run("suspend")
    assert project.compute.get_server(server.id).status == "SUSPENDED"
    await server.run("resume")
    assert project.compute.get_server(server.id).status == "ACTIVE"

    await server.start("snapshot")
    (image,) = project.sdk.image.images(owner=project.id)
    project.sdk.image.update_image(image, disk_format="raw", container_format="bare")
    raw = {"Content-Type": "application/octet-stream"}  # the fake hypervisor uploads nothing
    project.sdk.image.put(f"/images/{image.id}/file", data=bytes(1024), headers=raw)
    server.call.previous = (await server.finish()).observed
    assert server.call.previous == {"image": image.id}

    server.call.verb = "delete_snapshot"
    await server.retry()
    assert list(project.sdk.image.images(owner=project.id)) == []


async def test_a_server_whose_port_was_deleted_can_still_be_replaced(stack, project, lan):
    port = await stack.add("OS::Neutron::Port", network="lan", name="door")
    server = await stack.add(SERVER, **SMALL, networks=[{"port": "door"}])
    seed.connect().network.delete_port(port.id)
    assert (await server.run("prepare_replace")).physical_id == server.id


async def test_lists_are_read_to_their_last_page(stack, project, lan):
    """The test cloud returns five objects a page."""
    volume = stack.define("OS::Cinder::Volume", size=1)
    created = {(await volume.start("create")).physical_id}
    for _ in range(6):
        created.add(
            project.sdk.block_storage.create_volume(size=1, metadata={"stoker_token": volume.call.token}).id
        )
    assert set(await volume.find()) == created


async def test_a_key_pair_survives_the_delete_of_the_one_it_replaced(stack, project):
    old = await stack.add("OS::Nova::KeyPair", name="key", save_private_key=True)
    assert "PRIVATE KEY" in old.attributes["private_key"]
    with pytest.raises(ActionFailed, match="exists already"):
        await stack.add("OS::Nova::KeyPair", name="key")

    await old.run("prepare_replace")
    new = await stack.add("OS::Nova::KeyPair", name="key")
    assert new.attributes["private_key"] == ""
    await new.run("prepare_replace")
    await old.run("undo_prepare")
    await new.run("delete")

    assert project.compute.get_keypair("key").public_key == old.attributes["public_key"]
    await old.run("delete")
    assert project.objects() == {}


@pytest.mark.parametrize("role", ["admin"])
async def test_a_private_flavor_is_shared_with_its_project(stack, project):
    flavor = await stack.add("OS::Nova::Flavor", ram=64, vcpus=1, is_public=False, extra_specs={"a": 1})
    assert await flavor.find() == [flavor.id]
    assert [each["tenant_id"] for each in project.compute.get_flavor_access(flavor.id)] == [project.id]

    await flavor.run("update", extra_specs={"b": "2"}, tenants=["demo"])
    assert flavor.attributes["extra_specs"] == {"b": "2"}
    assert project.id not in [each["tenant_id"] for each in project.compute.get_flavor_access(flavor.id)]
    await flavor.run("delete")
    assert project.compute.find_flavor(flavor.id) is None
