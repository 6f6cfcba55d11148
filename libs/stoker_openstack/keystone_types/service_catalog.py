"""The entries of Keystone's catalog: regions, services and endpoints."""

from stoker_openstack import apis
from stoker_openstack.chosen_id import ChosenIdResource
from stoker_openstack.identity import NewMatch
from stoker_openstack.keystone_types.accounts import ENABLED
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import DESCRIPTION, NAME, immutable, mutable, one_of, reference, schema


class Region(ChosenIdResource):
    """A Keystone region."""

    collection = apis.REGION
    schema = schema(
        "OS::Keystone::Region",
        "A part of a cloud that has its own endpoints; for administrators.",
        {
            "id": immutable("string", "Its id, which is also its name; by default a new UUID."),
            "parent_region": mutable(
                "string", "The id of the region above it.", field="parent_region_id", reset=None
            ),
            "description": DESCRIPTION,
            "enabled": ENABLED,
        },
        holds_data="none",
    )


class Service(RestResource):
    """A service in the catalog."""

    collection = apis.CATALOG_SERVICE
    identity = NewMatch("name", "type", unique=False)
    schema = schema(
        "OS::Keystone::Service",
        "A service in the cloud's catalog; for administrators.",
        {
            "name": NAME,
            "type": mutable("string", "The kind of service, such as `compute`.", required=True),
            "description": DESCRIPTION,
            "enabled": ENABLED,
        },
        holds_data="none",
    )


class Endpoint(RestResource):
    """An endpoint in the catalog."""

    collection = apis.KEYSTONE.collection("endpoints")
    identity = NewMatch("name", "service_id", "interface", "url", unique=False, filtered=False)
    schema = schema(
        "OS::Keystone::Endpoint",
        "A URL of a service in the cloud's catalog; for administrators.",
        {
            "name": NAME,
            "service": reference(
                apis.CATALOG_SERVICE, "Its service", "service_id", required=True, on_change="in_place"
            ),
            "interface": mutable(
                "string", "Who it is for.", one_of("public", "internal", "admin"), required=True
            ),
            "url": mutable("string", "The URL.", required=True),
            "region": mutable("string", "The id of its region.", field="region_id", reset=None),
            "enabled": ENABLED,
        },
        holds_data="none",
    )
