"""Examples of the types that are a Swift container."""

from stoker_openstack.conformance import Example

TESTED_ON = "Swift"
SERVICES = ["swift"]
TESTED_OTHERWISE = {"OS::Heat::SwiftSignal": "Its own tests on Swift, with signals sent by curl."}


def _containers(cloud, _):
    return [each["name"] for each in cloud.object_store.get("", params={"format": "json"}).json()]


EXAMPLES = [
    Example(
        "OS::Swift::Container",
        {"name": "a b?{unique}", "X-Container-Meta": {"Old": 1}},
        updates={
            "X-Container-Read": ".r:*, .rlistings",
            "X-Container-Write": "other:*",
            "X-Container-Meta": {"Made-By": "Zoë"},
            "X-Account-Meta": {"Owner": "me"},
            "PurgeOnDelete": True,
        },
        local=["PurgeOnDelete"],
        listed=_containers,
    ),
    Example(
        "AWS::S3::Bucket",
        {
            "AccessControl": "PublicReadWrite",
            "WebsiteConfiguration": {"IndexDocument": "index.html"},
            "Tags": [{"Key": "team", "Value": "web"}],
        },
        listed=_containers,
    ),
    Example("OS::Heat::SwiftSignalHandle", listed=_containers),
]
