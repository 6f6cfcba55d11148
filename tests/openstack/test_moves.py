"""An object whose name was generated is still found after its resource is renamed or moved."""

import pytest

from stoker_resources.naming import physical_name
from tests.resources.driver import StackDriver


def listing(key, objects):
    """Return an answer that lists the objects, filtered exactly by the query's `name` or `description`."""

    def answer(query):
        name, text = query.get("name"), query.get("description")
        return {
            key: [each for each in objects if name in (None, each["name"]) and text in (None, each["text"])]
        }

    return answer


@pytest.mark.parametrize(
    ("type", "properties", "path", "key"),
    [
        ("OS::Keystone::Role", {}, "identity/roles", "roles"),
        ("OS::Neutron::AddressScope", {}, "network/address-scopes", "address_scopes"),
        ("Stoker::OpenStack::RemoteStack", {"template": "{}"}, "orchestration/stacks", "stacks"),
    ],
)
async def test_an_object_is_found_by_the_suffix_of_its_name(cloud, type, properties, path, key):
    resource = StackDriver().define(type, **properties)
    names = {"mine": physical_name(resource.call), "other": "shop-it-000000000000"}
    common = {"ip_version": 4, "text": None}
    objects = [common | {"id": id, "name": name, "stack_name": name} for id, name in names.items()]
    cloud.answers[path] = listing(key, objects)

    resource.move()

    assert await resource.find() == ["mine"]


async def test_a_container_is_found_on_any_page(cloud):
    container = StackDriver().define("OS::Swift::Container")
    name = physical_name(container.call)
    pages = {None: [{"name": "a"}], "a": [{"name": name}], name: []}
    cloud.answers["object-store"] = lambda query: pages[query.get("marker")]
    cloud.answers[f"object-store/{name}"] = ([], {"x-container-meta-stoker-token": container.call.token})

    container.move()

    assert await container.find() == [name]
