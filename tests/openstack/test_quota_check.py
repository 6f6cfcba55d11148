"""The check of a plan against the project's quotas."""

import uuid

import pytest

from stoker_openstack.catalog import TYPES
from stoker_openstack.quota_check import demand
from stoker_resources.caller import TOKEN
from stoker_resources.plan_checks import PlannedObject, load_plan_checks

SERVER, VOLUME, GROUP = "OS::Nova::Server", "OS::Cinder::Volume", "OS::Neutron::SecurityGroup"
SMALL, LARGE = {"flavor": "small"}, {"flavor": "large"}
NEUTRON_PATH = "network/quotas/None/details"  # The stand-in's credentials have no project.


def planned(type, action="create", before=None, after=None):
    return PlannedObject(type, "it", action, before, None if action == "delete" else after or {})


def check(*objects, has_caller=True):
    reset = TOKEN.set(str(uuid.uuid4()) if has_caller else None)  # Connections are cached by token.
    try:
        return load_plan_checks()["openstack-quotas"](objects)
    finally:
        TOKEN.reset(reset)


@pytest.fixture(autouse=True)
def _limits(cloud):
    """A project with room for one small server, one volume of 5 GiB and no network."""
    nova = {"maxTotalInstances": 2, "maxTotalCores": 4, "maxTotalRAMSize": -1}
    nova |= {"totalInstancesUsed": 1, "totalCoresUsed": 2, "totalRAMUsed": 512}
    cinder = {"maxTotalVolumes": 2, "maxTotalVolumeGigabytes": 10}
    cinder |= {"totalVolumesUsed": 1, "totalGigabytesUsed": 5}
    flavors = [{"name": "small", "vcpus": 2, "ram": 512}, {"name": "large", "vcpus": 8, "ram": 4096}]
    cloud.answers = {
        "compute/limits": {"limits": {"absolute": nova}},
        "compute/flavors/detail": {"flavors": flavors},
        "block-storage/limits": {"limits": {"absolute": cinder}},
        NEUTRON_PATH: {"quota": {"network": {"limit": 2, "used": 1, "reserved": 1}}},
    }


def test_a_plan_that_just_fits_gives_no_warning():
    fitting = planned(SERVER, after=SMALL), planned(VOLUME, after={"size": 5}), planned("OS::Neutron::Trunk")
    assert check(*fitting) == []


def test_a_replacement_needs_room_beside_the_old_object_and_a_delete_frees_none():
    assert check(
        planned(SERVER, "delete", SMALL),
        planned(SERVER, "replace", SMALL, SMALL),
        planned(SERVER, after=SMALL),
    ) == [
        "The Nova quota of 2 instances would be exceeded: the project uses 1, and the plan needs 2 more "
        "at its peak.",
        "The Nova quota of 4 cores would be exceeded: the project uses 2, and the plan needs 4 more "
        "at its peak.",
    ]


def test_an_update_needs_its_growth_and_one_that_shrinks_frees_none():
    cores, gigabytes = check(
        planned(SERVER, "update", SMALL, LARGE),
        planned(SERVER, "update", LARGE, SMALL),
        planned(VOLUME, "update", {"size": 5}, {"size": 11}),
    )
    assert "4 cores" in cores and "needs 6 more" in cores
    assert "10 GiB" in gigabytes and "needs 6 more" in gigabytes


def test_a_server_whose_flavor_is_not_known_still_counts_as_an_instance():
    (warning,) = check(planned(SERVER), planned(SERVER, after={"flavor": "created-by-this-plan"}))
    assert "2 instances" in warning


def test_neutrons_reservations_count_as_usage():
    (warning,) = check(planned("OS::Neutron::Net"))
    assert "Neutron quota of 2 networks" in warning


@pytest.mark.parametrize("status", [403, 404])
def test_without_neutrons_details_the_needed_objects_are_counted(cloud, status):
    cloud.answers |= {
        NEUTRON_PATH: status,
        NEUTRON_PATH.removesuffix("/details"): {"quota": {"network": 1, "port": -1, "router": 1}},
        "network/networks": {"networks": [{"id": "n1"}]},
    }
    (warning,) = check(planned("OS::Neutron::Net"), planned("OS::Neutron::Port"))
    assert "1 networks would be exceeded: the project uses 1" in warning
    assert len(cloud.requests) == 3


def test_a_plan_that_needs_no_quota_or_has_no_caller_makes_no_call(cloud):
    assert not check(
        planned("OS::Heat::Value"),
        planned(SERVER, "delete", SMALL),
        planned(SERVER, "update", SMALL, SMALL | {"name": "new"}),
        planned(VOLUME, "update", {"snapshot_id": "s"}, {"snapshot_id": "s", "size": 100}),
        planned("OS::Neutron::Net", after={"tenant_id": "another"}),
    )
    assert not check(planned(SERVER, after=LARGE), has_caller=False)
    assert cloud.requests == []


def test_only_the_services_concerned_are_asked(cloud):
    check(planned(VOLUME), planned(VOLUME))
    assert cloud.requests == ["GET block-storage/limits"]


@pytest.mark.parametrize("answer", [401, 403, 404, 503, {"limits": {"absolute": {}}}, "a web page"])
def test_a_quota_that_cannot_be_read_gives_one_warning_and_the_others_are_checked(cloud, answer):
    cloud.answers["compute/limits"] = answer
    unread, exceeded = check(planned(SERVER), planned(SERVER), planned("OS::Neutron::Net"))
    assert unread.startswith("The Nova quota was not checked")
    assert "networks would be exceeded" in exceeded


def test_without_credentials_there_is_one_warning(monkeypatch):
    monkeypatch.setenv("OS_CLOUD", "missing")
    (warning,) = check(planned(SERVER), planned(VOLUME))
    assert warning.startswith("The project's quotas were not checked")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            planned(
                SERVER,
                after={
                    "networks": [{"network": "lan"}, {"port": "p"}, {}],
                    "block_device_mapping_v2": [
                        {"image": "i", "volume_size": 3},
                        {"volume_size": 4},
                        {"volume_id": "v", "volume_size": 9},
                        {"swap_size": 9},
                    ],
                },
            ),
            {"instances": 1, "port": 1, "volumes": 2, "gigabytes": 7},
        ),
        (
            planned(
                "AWS::EC2::Instance",
                after={"SubnetId": "s", "BlockDeviceMappings": [{"Ebs": {"VolumeSize": "3"}}]},
            ),
            {"instances": 1, "port": 1, "volumes": 1, "gigabytes": 3},
        ),
        (
            planned(GROUP, after={"rules": [{"protocol": "tcp"}]}),
            {"security_group": 1, "security_group_rule": 3},
        ),
        (
            planned(GROUP, "update", {"rules": [{"protocol": "tcp"}]}, {"rules": [{"protocol": "udp"}]}),
            {"security_group_rule": 1},
        ),
    ],
)
def test_an_object_counts_with_its_parts(change, expected):
    assert demand.peak_demand([change]).amounts == expected


def test_each_counted_type_exists():
    assert demand._USAGE.keys() <= TYPES.keys()
