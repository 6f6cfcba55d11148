"""The `OS::Swift::Container` and `AWS::S3::Bucket` types."""

from collections.abc import Iterator

from stoker_hot.values import UNKNOWN, Json, JsonMap
from stoker_openstack.apis import KEYSTONE
from stoker_openstack.schema_helpers import (
    attribute,
    immutable,
    live,
    map_items,
    map_of,
    mutable,
    one_of,
    schema,
)
from stoker_openstack.stages import StageContext
from stoker_openstack.swift.base import CONTAINER, SWIFT, SwiftContainer, encoded, head

_ACLS = ("X-Container-Read", "X-Container-Write")
_ADDRESS = {
    "DomainName": attribute("string", "The host of its URL."),
    "WebsiteURL": attribute("string", "Its URL."),
}


def _header_problems(place: str, headers: Json) -> Iterator[str]:
    """Yield a problem for each item of a map that cannot be sent as a header."""
    import re

    for key, value in headers.items() if isinstance(headers, dict) else ():
        if key is not UNKNOWN and not re.fullmatch(r"[\w.!#$%&'*+^`|~-]+", str(key), re.ASCII):
            yield f'a key in "{place}" has a character that a header cannot have in its name'
        elif isinstance(value, str) and re.search(r"[\x00-\x08\x0a-\x1f\x7f]", value):
            yield f'a value in "{place}" has a line break or another control character'


def _container_problems(values: JsonMap) -> Iterator[str]:
    for name in _ACLS:
        yield from _header_problems(name, {name: values.get(name)})
    for name in ("X-Container-Meta", "X-Account-Meta"):
        yield from _header_problems(name, values.get(name))


def _bucket_problems(values: JsonMap) -> Iterator[str]:
    yield from _header_problems("WebsiteConfiguration", values.get("WebsiteConfiguration"))
    yield from _header_problems(
        "Tags", {tag.get("Key"): tag.get("Value") for tag in map_items(values, "Tags")}
    )


def _metadata_headers(values: JsonMap, name: str) -> JsonMap:
    return {f"{name}-{key}".lower(): value for key, value in values.get(name, {}).items()}


def _container_headers(values: JsonMap) -> JsonMap:
    acls = {name.lower(): values[name] for name in _ACLS if name in values}
    return acls | _metadata_headers(values, "X-Container-Meta")


async def _address(context: StageContext) -> JsonMap:
    from urllib.parse import urlsplit

    root = await context.cloud.endpoint(SWIFT)
    return {
        "DomainName": urlsplit(root).hostname,
        "WebsiteURL": root + CONTAINER.object_path(context.physical_id),
    }


class Container(SwiftContainer):
    """A Swift container. An update removes a header by sending it empty."""

    schema = schema(
        "OS::Swift::Container",
        "A container for objects in Swift.",
        {
            "name": immutable(
                "string",
                "Its name; by default one is made from the stack's and the resource's.",
                {"allowed_pattern": r"(?!\.+$)[^/]*"},
            ),
            "X-Container-Read": mutable("string", "Who may read it, as a Swift access list such as `.r:*`."),
            "X-Container-Write": mutable("string", "Who may write to it, as a Swift access list."),
            "X-Container-Meta": mutable("map", "Its metadata.", default={}),
            "X-Account-Meta": mutable("map", "Metadata for the account, which a delete leaves.", default={}),
            "PurgeOnDelete": mutable(
                "boolean", "Whether a delete removes its objects. Otherwise they fail it.", default=False
            ),
        },
        {
            **_ADDRESS,
            "RootURL": attribute("string", "The URL of its account."),
            "ObjectCount": live("integer", "The number of its objects."),
            "BytesUsed": live("integer", "The total size of its objects."),
            "HeadContainer": live("map", "Its headers."),
        },
        check=_container_problems,
        holds_data="persistent",
    )

    async def create_body(self, context: StageContext) -> JsonMap:
        return _container_headers(context.desired)

    async def update_object(self, context: StageContext) -> None:
        if context.changed(*_ACLS, "X-Container-Meta"):
            headers = dict.fromkeys(_container_headers(context.previous), "") | _container_headers(
                context.desired
            )
            path = CONTAINER.object_path(context.physical_id)
            await context.cloud.send(SWIFT, "POST", path, headers=encoded(headers))

    async def configure(self, context: StageContext) -> None:
        old, new = (_metadata_headers(each, "X-Account-Meta") for each in (context.previous, context.desired))
        if old != new:
            await context.cloud.send(SWIFT, "POST", "", headers=encoded(dict.fromkeys(old, "") | new))

    async def objects_to_delete(self, context: StageContext, names: list[str]) -> list[str]:
        return names if context.desired["PurgeOnDelete"] else await super().objects_to_delete(context, names)

    async def observe_extra(self, context: StageContext, actual: JsonMap) -> JsonMap:
        desired = context.desired
        both = actual | (await head(context.cloud, "") if desired["X-Account-Meta"] else {})
        headers = {key.replace("_", "-"): text for key, text in both.items()}  # Some servers do the same.

        def seen(header: str, wanted: Json) -> Json:
            found = headers.get(header.lower().replace("_", "-"), "")
            return wanted if "".join(found.split()) == "".join(str(wanted).split()) else found

        observed = {name: seen(name, desired[name]) for name in _ACLS if name in desired}
        for name in ("X-Container-Meta", "X-Account-Meta"):
            observed[name] = {key: seen(f"{name}-{key}", value) for key, value in desired[name].items()}
        return observed

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return await _address(context) | {
            "RootURL": await context.cloud.endpoint(SWIFT),
            "ObjectCount": int(actual.get("x-container-object-count", 0)),
            "BytesUsed": int(actual.get("x-container-bytes-used", 0)),
            "HeadContainer": actual,
        }


class Bucket(SwiftContainer):
    """A Swift container with the properties of an S3 bucket."""

    schema = schema(
        "AWS::S3::Bucket",
        "A Swift container, in CloudFormation's spelling.",
        {
            "AccessControl": immutable(
                "string",
                "Who may read it and write to it, besides the project's operators.",
                one_of(
                    "Private", "PublicRead", "PublicReadWrite", "AuthenticatedRead", "BucketOwnerRead",
                    "BucketOwnerFullControl",
                ),
            ),
            "WebsiteConfiguration": immutable(
                "map",
                "The pages that Swift's static web server uses.",
                fields={
                    "IndexDocument": immutable("string", "The object that is served for a folder."),
                    "ErrorDocument": immutable("string", "The end of the names of the error pages."),
                },
            ),
            "Tags": immutable(
                "list",
                "Its tags, which become metadata.",
                item=map_of(
                    Key=immutable("string", "The tag's name.", required=True),
                    Value=immutable("string", "Its value.", required=True),
                ),
            ),
        },
        _ADDRESS,
        check=_bucket_problems,
        holds_data="persistent",
    )  # fmt: skip

    async def create_body(self, context: StageContext) -> JsonMap:
        """Return the headers. Swift has no access list for anonymous writes, so only reads can be public."""
        values, project = context.desired, await context.cloud.project_id()
        user = await context.cloud.connection.run(KEYSTONE, lambda region: region.get_session().get_user_id())
        readers = {"PublicRead": ".r:*", "PublicReadWrite": ".r:*", "AuthenticatedRead": f"{project}:*"}
        pages = values.get("WebsiteConfiguration", {})
        return {
            "X-Container-Read": readers.get(values.get("AccessControl", ""), f"{project}:{user}"),
            "X-Container-Write": f"{project}:{user}",
            **{f"X-Container-Meta-Web-{key.removesuffix('Document')}": page for key, page in pages.items()},
            **{f"X-Container-Meta-S3-Tag-{tag['Key']}": tag["Value"] for tag in values.get("Tags", ())},
        }

    async def derived_attributes(self, context: StageContext, actual: JsonMap) -> JsonMap:
        return await _address(context)
