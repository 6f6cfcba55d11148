"""The flavors and availability zones that an operator offers for load balancers, and their profiles."""

from stoker_hot.schema import Attribute
from stoker_openstack import apis
from stoker_openstack.chosen_id import ChosenIdResource
from stoker_openstack.identity import MarkInText, NewMatch
from stoker_openstack.octavia.base import DESCRIPTION
from stoker_openstack.rest_resource import RestResource
from stoker_openstack.schema_helpers import IMMUTABLE_NAME, NAME, mutable, reference, schema

_ENABLED = mutable("boolean", "Whether new load balancers may use it.", default=True)
_PROVIDER = mutable("string", "The driver that the settings are for.")
_SETTINGS = mutable(
    "string", "The settings, as JSON text.", {"custom_constraint": "json_string"}, required=True
)


class FlavorProfile(RestResource):
    """The settings behind a flavor."""

    collection = apis.BALANCER_FLAVOR_PROFILE
    identity = NewMatch("name", "flavor_data", unique=False, filtered=False)
    schema = schema(
        "OS::Octavia::FlavorProfile",
        "A driver's settings for a load balancer flavor; for administrators.",
        {"name": NAME, "provider_name": _PROVIDER, "flavor_data": _SETTINGS},
        holds_data="none",
    )


class Flavor(RestResource):
    """A load balancer flavor."""

    collection = apis.BALANCER_FLAVOR
    identity = MarkInText(filtered=False)
    schema = schema(
        "OS::Octavia::Flavor",
        "A kind of load balancer that users can choose; for administrators.",
        {
            "name": NAME,
            "description": DESCRIPTION,
            "enabled": _ENABLED,
            "flavor_profile": reference(
                apis.BALANCER_FLAVOR_PROFILE, "Its profile", "flavor_profile_id", required=True
            ),
        },
        {"flavor_profile_id": Attribute("string", "Its profile.")},
        holds_data="none",
    )


class AvailabilityZoneProfile(RestResource):
    """The settings behind an availability zone."""

    collection = apis.BALANCER_ZONE_PROFILE
    identity = NewMatch("name", "availability_zone_data", unique=False, filtered=False)
    schema = schema(
        "OS::Octavia::AvailabilityZoneProfile",
        "A driver's settings for an availability zone of load balancers; for administrators.",
        {"name": NAME, "provider_name": _PROVIDER, "availability_zone_data": _SETTINGS},
        holds_data="none",
    )


class AvailabilityZone(ChosenIdResource):
    """An availability zone of load balancers. Its name is its id."""

    collection = apis.BALANCER_ZONE
    schema = schema(
        "OS::Octavia::AvailabilityZone",
        "A place for load balancers that users can choose; for administrators.",
        {
            "name": IMMUTABLE_NAME,
            "description": DESCRIPTION,
            "enabled": _ENABLED,
            "availability_zone_profile": reference(
                apis.BALANCER_ZONE_PROFILE, "Its profile", "availability_zone_profile_id", required=True
            ),
        },
        {"availability_zone_profile_id": Attribute("string", "Its profile.")},
        holds_data="none",
    )
