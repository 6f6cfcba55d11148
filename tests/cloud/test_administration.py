"""The types and constraints that need an administrator, on real Keystone, Glance and Nova."""

import pytest

from stoker_resources.contract import ActionFailed
from tests.cloud.examples.glance import RAW_IMAGE
from tests.support.servers import unique_name


@pytest.fixture
def role():
    return "admin"


async def test_a_name_may_say_which_domain_it_is_in(stack, project):
    domain = await stack.add("OS::Keystone::Domain", name=(name := unique_name()))
    twin = await stack.add("OS::Keystone::Project", name=project.name, domain=name)

    user = await stack.add("OS::Keystone::User", default_project=f"{project.name}{{{name}}}")
    assert user.attributes["default_project_id"] == twin.id != project.id
    for each in (user, twin, domain):
        await each.run("delete")


async def test_a_domain_is_not_deleted_with_projects_that_others_made(stack, project):
    domain = await stack.add("OS::Keystone::Domain")
    theirs = project.sdk.identity.create_project(name="theirs", domain_id=domain.id)

    with pytest.raises(ActionFailed, match="still has projects"):
        await domain.run("delete")
    assert project.sdk.identity.get_domain(domain.id).is_enabled
    project.sdk.identity.delete_project(theirs)
    await domain.run("delete")


async def test_a_user_with_a_misspelled_role_does_not_take_its_name(stack, project):
    with pytest.raises(ActionFailed, match='No role has the name or id "membre"'):
        await stack.add(
            "OS::Keystone::User",
            name=(name := unique_name()),
            roles=[{"role": "membre", "project": project.id}],
        )
    assert project.sdk.identity.find_user(name) is None


async def test_a_project_takes_its_default_security_group_with_it(stack, project):
    made = await stack.add("OS::Keystone::Project")
    (group,) = project.network.security_groups(project_id=made.id)

    await made.run("delete")
    assert project.network.get(f"/security-groups/{group.id}").status_code == 404


async def test_deleting_a_lost_region_spares_its_replacement(stack, project):
    old = await stack.add("OS::Keystone::Region", id=(name := unique_name()))
    project.sdk.identity.delete_region(name)
    new = await stack.add("OS::Keystone::Region", id=name)

    await old.run("delete")
    assert project.sdk.identity.get_region(name)
    await new.run("delete")


async def test_an_image_that_cannot_be_downloaded_fails_and_can_be_deleted(stack, project):
    image = stack.define(
        "OS::Glance::WebImage", **RAW_IMAGE | {"location": RAW_IMAGE["location"] + "/missing"}
    )
    with pytest.raises(ActionFailed, match="could not download"):
        await image.run("create")

    await image.run("delete")
    assert list(project.sdk.image.images(owner=project.id)) == []


async def test_an_aggregate_moves_to_another_zone_and_keeps_it_if_the_template_names_none(stack, project):
    aggregate = await stack.add(
        "OS::Nova::HostAggregate", name=unique_name(), availability_zone="a", metadata={"k": 1}
    )
    await aggregate.run("update", availability_zone="b", metadata={})
    await aggregate.run("update", availability_zone=None)

    assert project.compute.get_aggregate(aggregate.id).metadata == {"availability_zone": "b"}
    await aggregate.run("delete")
